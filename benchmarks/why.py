"""How long `why` takes on a large store, and what it does meanwhile to the proxy's latency.

One long session is recorded through the gateway, and then copied under other keys.
"""

import argparse
import asyncio
import random
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

from benchmarks import chats, processes
from benchmarks.peers import REPLY
from policies.jsontext import Json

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


def _copy(path: Path, copies: int) -> str:
    """Returns the admin token."""
    with closing(sqlite3.connect(path, timeout=30)) as store, store:
        (key,) = store.execute("SELECT key FROM sessions").fetchone()
        for table, owner in (("sessions", "key"), *((t, "session") for t in ("texts", "messages", "snapshots"))):
            names = [row[1] for row in store.execute(f"PRAGMA table_info({table})") if row[1] != "seq"]
            changed = {owner: ":copy", "session_id": ":copy", "text": "replace(text, 'A2001', 'B3002')"}
            changed |= {"id": "lower(hex(randomblob(8)))"} if table == "snapshots" else {}
            values = ", ".join(changed.get(name, name) for name in names)
            statement = f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {table} WHERE {owner} = :key"
            store.executemany(statement, ({"copy": f"copy{n}", "key": key} for n in range(copies)))
        return str(store.execute("SELECT value FROM secrets WHERE name = 'admin'").fetchone()[0])


async def _latencies(gateway: processes.Server, during: asyncio.Task[object]) -> list[float]:
    taken = []
    while not during.done():
        started = time.perf_counter()
        await gateway.chat({"messages": [{"role": "user", "content": "Hello."}]}, "")
        taken.append(time.perf_counter() - started)
        await asyncio.sleep(0.02)
    await during
    return taken


async def _settled(gateway: processes.Server) -> None:
    """The gateway adds the copies to its statistics, which is no part of what is measured."""
    before = 0.0
    while (spent := gateway.cpu_seconds) - before > 0.1:
        before = spent
        await asyncio.sleep(3)


async def main(snapshots: int) -> None:
    async with processes.upstream() as upstream, processes.gateway(f"{upstream.url}/v1") as gateway:
        await _record(gateway)
        path = Path(next(word for word in gateway.process.cmdline() if word.endswith(".yaml"))).with_name("store.db")
        token = await asyncio.to_thread(_copy, path, snapshots // _REQUESTS - 1)

        async def why(search: Json) -> None:
            headers = {"authorization": f"Bearer {token}"}
            async with gateway.http.get(f"{gateway.url}/admin/why", params=search, headers=headers) as response:
                response.raise_for_status()
                await response.read()

        megabytes = await asyncio.to_thread(lambda: sum(f.stat().st_size for f in path.parent.glob("*.db")) // 2**20)
        await _settled(gateway)
        idle = await _latencies(gateway, asyncio.create_task(asyncio.sleep(2)))
        print(
            f"{snapshots:,} snapshots in {megabytes:,} MB. Alone, a chat takes {1000 * statistics.median(idle):.0f} ms."
        )
        for name, search in _SEARCHES.items():
            before = gateway.cpu_seconds
            await why(search)
            cpu, started = gateway.cpu_seconds - before, time.perf_counter()
            taken = await _latencies(gateway, asyncio.create_task(why(search)))
            ratio = statistics.median(taken) / statistics.median(idle)
            chats_took = f"a chat meanwhile: median {ratio:.1f} times that, longest {1000 * max(taken):.0f} ms"
            print(f"{name:34}{time.perf_counter() - started:6.2f} s, {cpu:.2f} s of CPU; {chats_took}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=100_000)
    asyncio.run(main(parser.parse_args().snapshots))
