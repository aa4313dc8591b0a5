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
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks import chats, processes
from benchmarks.watching import chat_alone, counted, fetching, report, stored

_SHORT = 20
_VARIED = {
    "id": "lower(hex(randomblob(8)))",
    "at": ":at + turn",
    "policy": ":policy",
    "model": ":model",
    "tokens_sent": "500 + draw(7500)",
    "tokens_history": "8000 + draw(50000)",
    "first_token_ms": "200 + draw(3000)",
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
        store.create_function("draw", 1, rng.randrange)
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


async def _command(config: Path, *words: str) -> None:
    command = (sys.executable, "-m", "gateway", *words, "--config", str(config))
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
    if await process.wait():
        raise RuntimeError(f"{words[0]} failed")


async def main(snapshots: int) -> None:
    async with processes.upstream() as upstream, processes.gateway(f"{upstream.url}/v1") as gateway:
        await _record(gateway)
        key = stored(gateway, "SELECT key FROM sessions WHERE session_id = 'long'")
        long, huge = (
            "admin/inspector/requests/" + stored(gateway, f"SELECT id FROM snapshots ORDER BY seq DESC LIMIT {n}, 1")
            for n in (1, 0)
        )

        alone = await chat_alone(gateway)
        await asyncio.to_thread(_fill, gateway.store, snapshots)
        await report(gateway, alone, f"counting {snapshots:,} snapshots, once", partial(counted, gateway), repeats=1)
        works = {
            **{f"overview, {p}": fetching(gateway, f"admin/stats?since={p}") for p in ("24h", "7d", "all")},
            "requests, none of which match": fetching(gateway, "admin/inspector/requests?since=all&only=timeout"),
            "sessions": fetching(gateway, "admin/inspector/sessions"),
            "sessions, searched": fetching(gateway, "admin/inspector/sessions?q=copy-7&page=2"),
            "session of 300 turns": fetching(gateway, f"admin/inspector/sessions/{key}"),
            "its last request": fetching(gateway, long, f"{long}/messages?at=0,1,300,596,597,598"),
            "request of 5,000 messages": fetching(gateway, huge, f"{huge}/messages?at=0,1,2500,4998,4999,5000"),
            "finding a text in it": fetching(gateway, f"{huge}/find?q=A2001"),
            "/metrics": fetching(gateway, "metrics"),
            **{
                f"ctxmode {line}": partial(_command, gateway.config, *line.split())
                for line in ("logs", "logs --session long", "logs --failed", "logs --sample 20", "stats")
            },
        }
        for name, work in works.items():
            await report(gateway, alone, name, work)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=100_000)
    asyncio.run(main(parser.parse_args().snapshots))
