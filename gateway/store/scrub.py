"""Takes what has been deleted out of SQLite's files.

`secure_delete` overwrites a row where it stands. That leaves its earlier versions in the write-ahead log, and the
stale copies that SQLite leaves in a page when it moves rows to a neighbour, which only VACUUM removes.
"""

import asyncio
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from gateway.store.database import Database, StoreError, store_errors

QUICK_TO_REWRITE = 32 * 2**20
"""Up to this size, VACUUM keeps writers waiting for a fraction of a second."""
_TRIES, _WAIT_SECONDS = 10, 0.1
_IN_LOG = "Something is still reading the store, so the text stays in its files until that ends."


async def scrub(database: Database) -> str:
    """As much as can be done without holding requests up. Returns what may remain, or nothing."""
    if database.path is None:
        return ""
    try:
        if database.path.stat().st_size <= QUICK_TO_REWRITE:
            # Without room to rewrite the file, the log can still be emptied.
            with suppress(StoreError):
                return await compact(database)
        problem = "Fragments may remain in unused parts of the file." if await empty_log(database) else _IN_LOG
    except StoreError as error:
        problem = f"The files could not be cleaned: {error}."
    return f"{problem} `ctxmode compact` rewrites them."


async def compact(database: Database) -> str:
    """Rewrites the file. Writers wait meanwhile. Returns what may remain, or nothing."""
    async with database.reading() as connection:
        await connection.exec_driver_sql("VACUUM")
    return "" if await empty_log(database) else _IN_LOG


async def empty_log(database: Database) -> bool:
    """Whether it could: a reader of an earlier state keeps the log in use."""
    for _ in range(_TRIES):
        if database.path is None or await asyncio.to_thread(_truncate, database.path):
            return True
        await asyncio.sleep(_WAIT_SECONDS)
    return False


def _truncate(path: Path) -> bool:
    """Writers wait while this waits for readers, so it has an impatient connection of its own."""
    with store_errors(), closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as connection:
        busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not busy
