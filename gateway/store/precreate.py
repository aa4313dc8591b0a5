"""Makes a new SQLite store in a process of its own, while the gateway is still importing: Alembic is slow to load.

It saves an eighth of a first start, and is only a head start.
Whatever goes wrong here, the gateway meets again when it opens the store, and reports.
"""

import asyncio
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def created_meanwhile(url: str) -> Iterator[None]:
    if not url.startswith("sqlite:///") or Path(url.removeprefix("sqlite:///")).exists():
        yield
        return
    with subprocess.Popen([sys.executable, "-P", "-m", __name__, url], stderr=subprocess.DEVNULL):
        yield


async def _create(url: str) -> None:
    from gateway.store.database import Database
    from gateway.store.upgrade import upgrade

    database = Database(url)
    try:
        database.create_file()
        await upgrade(database)
    finally:
        await database.close()


if __name__ == "__main__":
    asyncio.run(_create(sys.argv[1]))
