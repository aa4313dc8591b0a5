"""Times other work on a gateway, and the chats that are sent to it meanwhile."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from statistics import median

from benchmarks.processes import Server

Work = Callable[[], Awaitable[object]]


def stored(gateway: Server, query: str) -> str:
    with closing(sqlite3.connect(gateway.store)) as store:
        return str(store.execute(query).fetchone()[0])


def fetching(gateway: Server, *paths: str) -> Work:
    headers = {"authorization": "Bearer " + stored(gateway, "SELECT value FROM secrets WHERE name = 'admin'")}

    async def fetch() -> None:
        for path in paths:
            async with gateway.http.get(f"{gateway.url}/{path}", headers=headers) as response:
                response.raise_for_status()
                await response.read()

    return fetch


async def counted(gateway: Server) -> None:
    """Waits until the gateway has added every snapshot to its statistics."""
    last = stored(gateway, "SELECT max(seq) FROM snapshots")
    while True:
        if stored(gateway, f"SELECT snapshots >= {last} FROM tallied") == "1":
            return
        await asyncio.sleep(0.2)


async def chat_alone(gateway: Server) -> float:
    """Prints the head of the table, and returns a chat's median seconds."""
    _, alone = await _measure(gateway, partial(asyncio.sleep, 1), 3)
    print(f"A chat alone: median {1000 * median(alone):.0f} ms, longest {1000 * max(alone):.0f} ms.")
    print(f"{'':34}{'seconds':>8}   a chat meanwhile: median ÷ alone, longest")
    return median(alone)


async def report(gateway: Server, alone: float, name: str, work: Work, repeats: int = 3) -> None:
    seconds, chatted = await _measure(gateway, work, repeats)
    print(f"{name:34}{seconds:8.2f}   {median(chatted) / alone:5.1f} {1000 * max(chatted):6.0f} ms")


async def _measure(gateway: Server, work: Work, repeats: int) -> tuple[float, list[float]]:
    """The work's median seconds, and those of each chat that was sent while it ran."""
    took, chatted = [], []

    async def repeat() -> None:
        for _ in range(repeats):
            began = time.perf_counter()
            await work()
            took.append(time.perf_counter() - began)

    running = asyncio.create_task(repeat())
    while not running.done():
        began = time.perf_counter()
        await gateway.chat({"messages": [{"role": "user", "content": "Hello."}]}, "")
        chatted.append(time.perf_counter() - began)
        await asyncio.wait([running], timeout=0.02)
    await running
    return median(took), chatted
