"""How long `why` takes on a large store, and what it does meanwhile to the proxy's latency.

One long session is recorded through the gateway, and then copied under other keys.
"""

import argparse
import asyncio
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

from benchmarks import chats, processes
from benchmarks.peers import REPLY
from benchmarks.watching import chat_alone, counted, fetching, report

_REQUESTS = 400
_SEARCHES = {
    "a text in one session": {"text": "A2001"},
    "the same, with the session named": {"text": "A2001", "session": "long"},
    "a text in every session": {"text": REPLY},
    "a text in none": {"text": "Z9999"},
    "a Chinese text in none": {"text": "订单号"},
}


async def _record(gateway: processes.Server) -> None:
    rng, messages = random.Random(1), [{"role": "user", "content": "The heron sat on crate A2001, or so they say."}]
    for _ in range(_REQUESTS):
        await gateway.chat({"messages": messages}, "long")
        messages += [{"role": "assistant", "content": chats.sentences(rng, 65)}, chats.new_turn(rng)]


def _copy(path: Path, copies: int) -> None:
    with closing(sqlite3.connect(path, timeout=30)) as store, store:
        (key,) = store.execute("SELECT key FROM sessions").fetchone()
        for table, owner in (("sessions", "key"), *((t, "session") for t in ("texts", "messages", "snapshots"))):
            names = [row[1] for row in store.execute(f"PRAGMA table_info({table})") if row[1] != "seq"]
            changed = {owner: ":copy", "session_id": ":copy", "text": "replace(text, 'A2001', 'B3002')"}
            changed |= {"id": "lower(hex(randomblob(8)))"} if table == "snapshots" else {}
            values = ", ".join(changed.get(name, name) for name in names)
            statement = f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {table} WHERE {owner} = :key"
            store.executemany(statement, ({"copy": f"copy{n}", "key": key} for n in range(copies)))


async def main(snapshots: int) -> None:
    async with processes.upstream() as upstream, processes.gateway(f"{upstream.url}/v1") as gateway:
        await _record(gateway)
        await asyncio.to_thread(_copy, gateway.store, snapshots // _REQUESTS - 1)
        await counted(gateway)
        print(f"{snapshots:,} snapshots in {gateway.store.stat().st_size // 2**20:,} MB.")
        alone = await chat_alone(gateway)
        for name, search in _SEARCHES.items():
            await report(gateway, alone, name, fetching(gateway, f"admin/why?{urlencode(search)}"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=100_000)
    asyncio.run(main(parser.parse_args().snapshots))
