"""Whether the CPU that a request takes, and what it adds to the store, stay the same at ten times the usual size."""

import argparse
import asyncio
import base64
import random
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

from benchmarks import chats, processes
from benchmarks.peers import CALL, REPLY
from benchmarks.processes import Server
from policies.text.jsontext import Json, dumps

Requests = Iterator[tuple[str, list[Json]]]
"""Each with its session id."""

_ANSWER = {"role": "assistant", "content": REPLY}
_TASK = {"role": "user", "content": "Audit the modules."}


def chats_without_an_id(rng: random.Random) -> Requests:
    while True:
        yield "", (history := [{"role": "user", "content": "Hi"}])
        yield "", [*history, _ANSWER, chats.new_turn(rng)]


def _last(kept: int, turn: Callable[[], Json]) -> Requests:
    history: list[Json] = []
    while True:
        yield "s", (history := [*history, turn()][-kept:])
        history = [*history, _ANSWER]


def _said(rng: random.Random) -> Json:
    return {"role": "user", "content": chats.sentences(rng, 130, rng.choice(".?"))}


def _screenshot(rng: random.Random) -> Json:
    image = {"url": "data:image/png;base64," + base64.b64encode(rng.randbytes(300_000)).decode()}
    return {
        "role": "user",
        "content": [{"type": "text", "text": "And now?"}, {"type": "image_url", "image_url": image}],
    }


def last_41_messages(rng: random.Random) -> Requests:
    return _last(41, lambda: _said(rng))


def last_101_messages(rng: random.Random) -> Requests:
    return _last(101, lambda: _said(rng))


def last_15_with_screenshots(rng: random.Random) -> Requests:
    return _last(15, lambda: _screenshot(rng))


def held_screenshots(rng: random.Random) -> Requests:
    return _last(1, lambda: _screenshot(rng))


def _result(rng: random.Random) -> Json:
    """About 20 KB."""
    return {"role": "tool", "tool_call_id": CALL["id"], "content": chats.sentences(rng, 4200)}


def held_agent_run(rng: random.Random) -> Requests:
    yield "agent", [_TASK]
    while True:
        yield "agent", [_result(rng)]


def resent_agent_run(rng: random.Random) -> Requests:
    steps = [_TASK]
    while True:
        yield "agent", steps
        steps = [*steps, {"role": "assistant", "content": None, "tool_calls": [CALL]}, _result(rng)]


CLIENTS = {
    chats_without_an_id: 170,
    last_41_messages: 100,
    last_101_messages: 150,
    last_15_with_screenshots: 40,
    held_screenshots: 60,
    held_agent_run: 200,
    resent_agent_run: 200,
}
"""Each with its usual number of requests."""


def _stored(server: Server) -> int:
    with closing(sqlite3.connect(server.store)) as store:
        return int(
            store.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        )


async def _play(server: Server, requests: Requests, number: int, relay: Server | None = None) -> tuple[float, float]:
    """The milliseconds of CPU that each took, in the gateway and in the relay."""
    before = server.cpu_seconds, relay.cpu_seconds if relay else 0
    for session, messages in islice(requests, number):
        body = dumps({"model": "gpt-4o", "messages": messages, **({"user": session} if session else {})})
        for peer in filter(None, (server, relay)):
            await peer.chat(body, session)
    after = server.cpu_seconds, relay.cpu_seconds if relay else 0
    return 1000 * (after[0] - before[0]) / number, 1000 * (after[1] - before[1]) / number


async def measure(client: Callable[[random.Random], Requests], base_url: str) -> None:
    usual, requests, found = CLIENTS[client], client(random.Random(0)), []
    settings: Json = {"server": {"cache": "32MB"}} if "screenshots" in client.__name__ else {}
    if "agent" in client.__name__:
        settings = {"policies": {"agent": {"summary": {"method": "rules"}}}, "default_policy": "agent"}
    async with processes.gateway(base_url, **settings) as server, processes.relay(base_url) as relay:
        empty, sample = _stored(server), usual // 2
        for start, end in ((0, usual), (usual, 10 * usual)):
            await _play(server, requests, end - start - sample)
            cpu, relayed = await _play(server, requests, sample, relay)
            found.append((cpu, relayed, (_stored(server) - empty) / end / 1000, server.megabytes))
    names = ("CPU, ms", "the relay's", "stored a request, kB", "memory, MB")
    print(f"{client.__name__}, at {usual:,} and {10 * usual:,} requests")
    for name, small, large in zip(names, *found, strict=True):
        print(f"  {name:22} {small:8.1f} {large:8.1f}   x{large / max(small, 0.01):.2f}", flush=True)


async def main(names: list[str]) -> None:
    async with processes.upstream() as upstream:
        for client in CLIENTS:
            if not names or client.__name__ in names:
                await measure(client, f"{upstream.url}/v1")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"{', '.join(client.__name__ for client in CLIENTS)}; default: all")
    asyncio.run(main(parser.parse_args().names))
