"""CPU for a request and for a streamed chunk, beside a bare relay and, with `--litellm PROGRAM`, LiteLLM's proxy."""

import argparse
import asyncio
import random
import statistics
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from benchmarks import chats, processes
from benchmarks.peers import ITEM, REPLY
from benchmarks.processes import Server
from policies.text.jsontext import Json

_CHATS = 16
_REPEATS = 7


async def _cpu(server: Server, play: Callable[[int], Awaitable[object]]) -> float:
    before = server.cpu_seconds
    await asyncio.gather(*map(play, range(_CHATS)))
    await asyncio.sleep(0.5)
    return server.cpu_seconds - before


def _body(path: str, model: str, messages: list[Json]) -> Json:
    return {"model": model, "input" if path == "responses" else "messages": messages}


async def per_request(
    server: Server, name: str, messages: int, turns: int, path: str = "chat/completions", model: str = "gpt-4o"
) -> float:
    """Milliseconds, for chats that each resend a growing history and ask on every other turn, from the second on."""
    rng = random.Random(name)
    threads = [chats.history(rng, messages) for _ in range(_CHATS)]

    async def play(chat: int, turns: int) -> None:
        for _ in range(turns):
            threads[chat].append(chats.new_turn(rng, asks=len(threads[chat]) % 4 == 0))
            await server.chat(_body(path, model, threads[chat]), f"{name}-{chat}", path)
            threads[chat].append(ITEM if path == "responses" else {"role": "assistant", "content": REPLY})

    await _cpu(server, lambda chat: play(chat, 1))
    return 1000 * await _cpu(server, lambda chat: play(chat, turns)) / (_CHATS * turns)


async def per_chunk(
    server: Server, name: str, chunks: int = 1000, path: str = "chat/completions", model: str = "gpt-4o"
) -> float:
    """Milliseconds. The chunks are 5 ms apart, so each is relayed on its own, as a real model's are."""
    body = _body(path, model, [{"role": "user", "content": "Go on."}]) | {
        "stream": True,
        "max_tokens": chunks,
        "seed": 5,
    }
    return 1000 * await _cpu(server, lambda chat: server.chat(body, f"{name}-{chat}", path)) / (_CHATS * chunks)


def spread(ratios: list[float]) -> str:
    """Each is taken within one round, since a machine's speed drifts from one to the next."""
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


async def main(litellm: str | None) -> None:
    measures: dict[str, Callable[[Server, str], Awaitable[float]]] = {
        "a request of 200 messages": lambda server, name: per_request(server, name, 200, 30),
        "a request of 2,000 messages": lambda server, name: per_request(server, name, 2000, 6),
        "a streamed chunk": per_chunk,
    }
    async with AsyncExitStack() as stack:
        url = (await stack.enter_async_context(processes.upstream())).url + "/v1"
        starting = {"relay": processes.relay(url), "gateway": processes.gateway(url)}
        starting |= {"LiteLLM": processes.litellm(litellm, url)} if litellm else {}
        servers = {name: await stack.enter_async_context(start) for name, start in starting.items()}
        for name, server in servers.items():
            print(f"{name}: starts in {server.start_seconds:.2f} s, idles at {server.megabytes:.0f} MB")
        print(f"CPU milliseconds, the median of {_REPEATS} rounds in which the servers take turns:")
        for number, (what, measure) in enumerate(measures.items()):
            if measure is per_chunk:
                servers.pop("LiteLLM", None)
            rounds = [{name: await measure(s, f"{number}-{n}") for name, s in servers.items()} for n in range(_REPEATS)]
            ms = {name: statistics.median(taken[name] for taken in rounds) for name in servers}
            pairs = [pair for pair in (("gateway", "relay"), ("LiteLLM", "gateway")) if pair[0] in servers]
            ratios = [f"{a}/{b} {spread([taken[a] / taken[b] for taken in rounds])}" for a, b in pairs]
            print(f"  {what}: {', '.join(f'{name} {value:.3f}' for name, value in ms.items())}; {', '.join(ratios)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", metavar="PROGRAM", help="the `litellm` of an environment with litellm[proxy]")
    asyncio.run(main(parser.parse_args().litellm))
