"""How long each page's data, `logs` and `stats` take on a large store, and what they do to the proxy meanwhile.

A session of 300 turns and a thread of 5,000 messages are recorded through the gateway. The rest are copies of a short
session, spread over six days, five policies and three models, with sizes and timings drawn at random.
"""

import argparse
import asyncio
import random
import sqlite3
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import chats, processes

_SHORT, _REPEATS = 20, 3
_VARIED = {
    "id": "lower(hex(randomblob(8)))",
    "at": ":at + turn",
    "policy": ":policy",
    "model": ":model",
    "tokens_sent": "500 + abs(random() % 7500)",
    "tokens_history": "8000 + abs(random() % 50000)",
    "first_token_ms": "200 + abs(random() % 3000)",
}


async def _record(gateway: processes.Server) -> None:
    rng = random.Random(1)
    for session, turns in (("short", _SHORT), ("long", 300)):
        messages = []
        for _ in range(turns):
            messages.append(chats.new_turn(rng))
            await gateway.chat({"messages": messages}, session)
            messages.append({"role": "assistant", "content": chats.sentences(rng, 65)})
    await gateway.chat({"messages": [*chats.history(rng, 5000), chats.new_turn(rng)]}, "huge")


def _fill(path: Path, snapshots: int) -> None:
    rng, now = random.Random(2), time.time()
    with closing(sqlite3.connect(path, timeout=30)) as store, store:
        (original,) = store.execute("SELECT key FROM sessions WHERE session_id = 'short'").fetchone()
        count = snapshots // _SHORT
        copies = [
            {"original": original, "key": f"copy-{n}", "at": now - 6 * 86400 * (1 - n / count) - 60}
            | {"policy": f"policy-{rng.randrange(5)}", "model": rng.choice(("gpt-4o", "gpt-4o-mini", "gpt-4.1"))}
            for n in range(count)
        ]
        changes = {
            "sessions": {"key": ":key", "session_id": ":key", "updated_at": ":at"},
            "texts": {"session": ":key"},
            "messages": {"session": ":key"},
            "snapshots": {"session": ":key", "seq": "NULL", **_VARIED},
        }
        for table, changed in changes.items():
            values = ", ".join(changed.get(row[1], row[1]) for row in store.execute(f"PRAGMA table_info({table})"))
            owner = next(iter(changed))
            store.executemany(f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {owner} = :original", copies)


def _value(path: Path, query: str) -> str:
    with closing(sqlite3.connect(path)) as store:
        return str(store.execute(query).fetchone()[0])


async def _counted(path: Path) -> None:
    last = _value(path, "SELECT max(seq) FROM snapshots")
    while True:
        if _value(path, f"SELECT snapshots >= {last} FROM tallied") == "1":
            return
        await asyncio.sleep(0.2)


async def _command(config: Path, *words: str) -> None:
    command = (sys.executable, "-m", "gateway", *words, "--config", str(config))
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
    if await process.wait():
        raise RuntimeError(f"{words[0]} failed")


async def _measure(
    gateway: processes.Server, work: Callable[[], Awaitable[object]], repeats: int = _REPEATS
) -> tuple[float, list[float]]:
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


async def main(snapshots: int) -> None:
    async with processes.upstream() as upstream, processes.gateway(f"{upstream.url}/v1") as gateway:
        await _record(gateway)
        config = Path(next(word for word in gateway.process.cmdline() if word.endswith(".yaml")))
        store = config.with_name("store.db")
        headers = {"authorization": "Bearer " + _value(store, "SELECT value FROM secrets WHERE name = 'admin'")}
        key = _value(store, "SELECT key FROM sessions WHERE session_id = 'long'")
        long, huge = (
            "admin/inspector/requests/" + _value(store, f"SELECT id FROM snapshots ORDER BY seq DESC LIMIT {n}, 1")
            for n in (1, 0)
        )

        async def fetch(*paths: str) -> None:
            for path in paths:
                async with gateway.http.get(f"{gateway.url}/{path}", headers=headers) as response:
                    response.raise_for_status()
                    await response.read()

        _, alone = await _measure(gateway, partial(asyncio.sleep, 1))
        print(f"A chat alone: median {1000 * median(alone):.0f} ms, longest {1000 * max(alone):.0f} ms.")
        await asyncio.to_thread(_fill, store, snapshots)
        print(f"{int(_value(store, 'SELECT count(*) FROM snapshots')):,} snapshots.\n")
        notable, backlog = "admin/inspector/notable", "counting them all, once"
        works = {
            backlog: partial(_counted, store),
            **{f"overview, {p}": partial(fetch, f"admin/stats?since={p}", notable) for p in ("24h", "7d", "all")},
            "sessions": partial(fetch, "admin/inspector/sessions"),
            "sessions, searched": partial(fetch, "admin/inspector/sessions?q=copy-7&page=2"),
            "session of 300 turns": partial(fetch, f"admin/inspector/sessions/{key}"),
            "its last request": partial(fetch, long, f"{long}/messages?at=0,1,300,596,597,598"),
            "request of 5,000 messages": partial(fetch, huge, f"{huge}/messages?at=0,1,2500,4998,4999,5000"),
            "finding a text in it": partial(fetch, f"{huge}/find?q=A2001"),
            "/metrics": partial(fetch, "metrics"),
            **{
                f"ctxmode {line}": partial(_command, config, *line.split())
                for line in ("logs", "logs --session long", "logs --failed", "logs --sample 20", "stats")
            },
        }
        print(f"{'':30}{'seconds':>8}   a chat meanwhile: median ÷ alone, longest")
        for name, work in works.items():
            seconds, chatted = await _measure(gateway, work, 1 if name == backlog else _REPEATS)
            print(f"{name:30}{seconds:8.2f}   {median(chatted) / median(alone):5.1f} {1000 * max(chatted):6.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=100_000)
    asyncio.run(main(parser.parse_args().snapshots))
