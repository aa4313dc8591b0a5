"""Whether a request's time grows with its user's past: at 50, 500 and 5,000 chats, warm and after a restart."""

import argparse
import asyncio
import random
import statistics
import tempfile
import time

from benchmarks import chats, processes
from benchmarks.processes import Server

_SIZES, _SAMPLE, _RESTARTS = (50, 500, 5000), 30, 3
_POLICY = {"extends": "hybrid", "past_chats": {}, "profile": {"method": "rules"}}


async def _chat(server: Server, rng: random.Random, user: str, messages: int) -> float:
    """A new chat's milliseconds. One with a history also gives an entry to the profile."""
    history = [*chats.history(rng, messages), chats.new_turn(rng)]
    if messages:
        history[0] = {"role": "user", "content": f"Remember that {chats.sentences(rng, 8)}"}
    headers, started = {"x-user-id": user, "x-session-id": str(rng.random())}, time.perf_counter()
    async with server.http.post(
        f"{server.url}/v1/chat/completions", json={"model": "gpt-4o", "messages": history}, headers=headers
    ) as reply:
        await reply.read()
        reply.raise_for_status()
    return 1000 * (time.perf_counter() - started)


async def main(store: str) -> None:
    """All three users are in one store, and take turns, so that they are timed under the same load."""
    rng, settings = random.Random(0), {"store": store, "default_policy": "p", "policies": {"p": _POLICY}}
    warm: dict[int, list[float]] = {size: [] for size in _SIZES}
    cold: dict[int, list[float]] = {size: [] for size in _SIZES}
    async with processes.upstream() as upstream:
        async with processes.gateway(f"{upstream.url}/v1", **settings) as server:
            for size in _SIZES:
                for _ in range(size):
                    await _chat(server, rng, str(size), 4)
            for size in _SIZES * _SAMPLE:
                await asyncio.sleep(0.1)
                warm[size].append(await _chat(server, rng, str(size), 0))
        for _ in range(_RESTARTS):
            async with processes.gateway(f"{upstream.url}/v1", **settings) as server:
                for _ in range(3):
                    await _chat(server, rng, "somebody else", 4)
                for size in _SIZES:
                    await asyncio.sleep(0.1)
                    cold[size].append(await _chat(server, rng, str(size), 0))
    for name, times in (("warm", warm), ("first after a restart", cold)):
        medians = {size: statistics.median(each) for size, each in times.items()}
        print(
            name, *(f"{n:,} chats: {ms:.0f} ms, x{ms / medians[_SIZES[0]]:.2f}" for n, ms in medians.items()), sep="   "
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="the URL of an empty store; default: SQLite in a temporary folder")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(parser.parse_args().store or f"sqlite:///{folder}/store.db"))
