"""An open store: its batched reads and writes, and whether it is working."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from sqlalchemy import select

from gateway.core.identity import Identity
from gateway.store import tables
from gateway.store.batcher import Batcher
from gateway.store.database import SILENT, Database, StoreError
from gateway.store.pin_index import PinIndex
from gateway.store.reader import Reader
from gateway.store.state import SessionState
from gateway.store.upgrade import upgrade
from gateway.store.writer import Write, Writer
from policies.candidates import Pin

log = logging.getLogger(__name__)
T = TypeVar("T")

_PATIENCE = {"read": 5, "write": 10}
"""Seconds that a request waits for the store before taking it to be down."""
FOLLOWING_SECONDS = 1
"""How often a worker looks for what other processes have deleted or imported."""
_SECRETS = ("tenant", "admin")


class Store:
    def __init__(self, database: Database, stored_secrets: dict[str, str]) -> None:
        self.database, self.reader = database, Reader(database)
        self.tenant_secret, self.admin_token = stored_secrets["tenant"].encode(), stored_secrets["admin"]
        self.faults: dict[str, str] = {}
        """Why `read` or `write` last failed, until one works again."""
        self.pinned = PinIndex(database)
        self._reads = Batcher(self.reader.sessions, _PATIENCE["read"], most=200)
        self._writes = Batcher(Writer(database).commit, _PATIENCE["write"])

    async def session(self, identity: Identity) -> tuple[SessionState, list[Pin]]:
        state, pins = await self._watched("read", self._reads.submit(identity))
        self.pinned.note(identity, pins)
        return state, pins

    async def linked(self, link: str) -> list[str]:
        return await self._timed("read", self.reader.linked(link))

    async def write(self, write: Write) -> SessionState | None:
        """Returns once it is on disk. It is written even if the caller is cancelled meanwhile."""
        return await self._watched("write", self._writes.submit(write))

    async def write_if_up(self, write: Write) -> None:
        """For what nobody waits on. A failure is logged, and shows in `faults`."""
        with suppress(StoreError):
            await self.write(write)

    async def check(self) -> None:
        """Notices a store that has gone away while no request was using it, and a secret that an import has set."""
        if not self.faults:
            query = select(tables.secrets.c.value).where(tables.secrets.c.name == "tenant")
            with suppress(StoreError):
                self.tenant_secret = (await self._timed("read", self.database.rows(query)))[0].value.encode()

    async def probe(self) -> None:
        """Finds out whether a store that has failed is back, without a user's request having to wait for it."""

        async def read() -> None:
            await self.database.resume()
            await self.database.rows(select(1))

        async def write() -> None:
            async with self.database.writing() as connection:
                await connection.execute(
                    self.database.upsert(tables.secrets), {"name": "probe", "value": str(time.time())}
                )

        with suppress(StoreError):
            await self._timed("read", read())
            await self._timed("write", write())

    async def flush(self) -> None:
        await self._reads.flush()
        await self._writes.flush()

    async def _timed(self, kind: str, work: Awaitable[T]) -> T:
        async def in_time() -> T:
            # On Python 3.11, `wait_for` loses a cancellation that comes just as the work ends.
            async with asyncio.timeout(_PATIENCE[kind]):
                return await work

        return await self._watched(kind, in_time())

    async def _watched(self, kind: str, work: Awaitable[T]) -> T:
        try:
            result = await work
        except (StoreError, TimeoutError) as error:
            problem = str(error) or SILENT
            if not isinstance(error, StoreError) or error.kind == "silent":
                self.database.give_up()
            if kind not in self.faults:
                log.error("the store has failed", extra={"operation": kind, "problem": problem})
            self.faults[kind] = problem
            raise StoreError(problem) from error
        if self.faults.pop(kind, None):
            log.info("the store is back", extra={"operation": kind})
        return result


@asynccontextmanager
async def open_store(url: str, *, create: bool = True) -> AsyncIterator[Store]:
    database = Database(url)
    try:
        try:
            if not create:
                database.check_exists()
            database.create_file()
            await upgrade(database)
            store = Store(database, await _secrets(database))
        except StoreError as error:
            raise StoreError(f"cannot open the store at {database.name}: {error}.") from error
        try:
            yield store
        finally:
            await store.flush()
    finally:
        await database.close()


async def _secrets(database: Database) -> dict[str, str]:
    """Made once for a store, so that all its replicas agree on them."""
    while True:
        found = {row.name: row.value for row in await database.rows(select(tables.secrets))}
        if found.keys() >= set(_SECRETS):
            return found
        async with database.writing() as connection:
            made = [{"name": name, "value": secrets.token_urlsafe(24)} for name in _SECRETS]
            await connection.execute(database.insert(tables.secrets).on_conflict_do_nothing(), made)
