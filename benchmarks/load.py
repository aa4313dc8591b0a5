"""How the gateway bears a huge history, many streams at once, and very many sessions."""

import argparse
import asyncio
import itertools
import json
import random
import resource
import statistics
import time

from benchmarks import chats, processes
from benchmarks.processes import Server
from gateway.core.bundled import load_counter


async def huge_history(server: Server) -> None:
    rng, count = random.Random(0), load_counter()
    messages = [*chats.history(rng, 10_400), {"role": "user", "content": chats.sentences(rng, 12, "?")}]
    tokens = sum(count(message["content"]) for message in messages)
    data, numbers = json.dumps({"model": "gpt-4o", "messages": messages}).encode(), itertools.count()

    async def small() -> float:
        started = time.perf_counter()
        await server.chat({"messages": [chats.new_turn(rng)]}, f"small-{next(numbers)}")
        took = time.perf_counter() - started
        await asyncio.sleep(0.01)
        return 1000 * took

    # The first request that is cut compiles the rules, which is a cost of starting and not of this history.
    await server.chat({"messages": messages[-201:]}, "warm-up")
    quiet = [await small() for _ in range(100)]
    started, huge, beside = time.perf_counter(), asyncio.create_task(server.chat(data, "huge")), []
    while not huge.done():
        beside.append(await small())
    await huge
    print(
        f"A first-seen history of {tokens:,} tokens took {time.perf_counter() - started:.1f} s. Small requests, in ms:"
    )
    for name, taken in (("before", quiet), ("meanwhile", beside)):
        print(f"  {name}: median {statistics.median(taken):.0f}, slowest {max(taken):.0f}, of {len(taken)}")


async def many_streams(server: Server, streams: int = 1000) -> None:
    body = {"messages": [{"role": "user", "content": "Go on."}], "stream": True, "max_tokens": 100, "seed": 100}
    started = time.perf_counter()
    replies = await asyncio.gather(*(server.chat(body, f"stream-{n}") for n in range(streams)))
    whole = sum(reply.count(b" word") == 100 and reply.endswith(b"[DONE]\n\n") for reply in replies)
    took = time.perf_counter() - started
    print(
        f"{whole:,} of {streams:,} concurrent streams of 10 s completed, in {took:.1f} s, at {server.megabytes:.0f} MB"
    )


async def many_sessions(server: Server, sessions: int = 50_000) -> None:
    rng, step, sizes = random.Random(0), sessions // 5, []

    async def client(numbers: range) -> None:
        for n in numbers:
            await server.chat({"messages": [*chats.history(rng, 4), chats.new_turn(rng)]}, f"session-{n}")

    for start in range(0, sessions, step):
        await asyncio.gather(*(client(range(start + n, start + step, 32)) for n in range(32)))
        sizes.append(f"{server.megabytes:.0f}")
    print(f"MB after each {step:,} of {sessions:,} sessions: {', '.join(sizes)}")


async def main(names: list[str]) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    async with processes.upstream() as upstream:
        for measure in (huge_history, many_streams, many_sessions):
            if not names or measure.__name__ in names:
                async with processes.gateway(f"{upstream.url}/v1") as server:
                    await measure(server)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="huge_history, many_streams or many_sessions; default: all")
    asyncio.run(main(parser.parse_args().names))
