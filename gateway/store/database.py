"""Connections to the store. Whatever goes wrong with it comes out as `StoreError`."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Literal
from weakref import WeakSet

from sqlalchemy import URL, Executable, Row, Table, event, make_url
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError, DisconnectionError, SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from gateway.core.errors import OperatorError

_BUSY_SECONDS = 30
_CONNECT_SECONDS = 5
_RECYCLE_SECONDS = 240
"""Firewalls drop an idle connection without a word, some after five minutes."""
_ABANDONED_SECONDS = 20
"""After this, PostgreSQL frees the locks of a replica that was cut off in the middle of a transaction."""
SILENT = "it does not answer"
# A quota that is used up shows as an I/O error.
_KINDS: dict[int, Literal["busy", "no_room", "other"]] = {
    sqlite3.SQLITE_BUSY: "busy",
    sqlite3.SQLITE_LOCKED: "busy",
    sqlite3.SQLITE_FULL: "no_room",
    sqlite3.SQLITE_IOERR: "no_room",
}


class StoreError(OperatorError):
    """Says what is wrong, and never quotes a row or a password."""

    def __init__(self, message: str, kind: Literal["silent", "busy", "no_room", "other"] = "other") -> None:
        super().__init__(message)
        self.kind = kind


class Database:
    def __init__(self, url: str) -> None:
        self.is_sqlite = url.startswith("sqlite:///")
        self.path = Path(url.removeprefix("sqlite:///")) if self.is_sqlite else None
        self._connections: WeakSet[Any] = WeakSet()
        self._fetches: set[asyncio.Task[Any]] = set()
        self._given_up, self._times_given_up = False, 0
        with store_errors():
            self.name = str(self.path) if self.path else make_url(url).set(query={}).render_as_string()
            self._readers = self._engine(
                url, pool_size=4, max_overflow=8, isolation_level="AUTOCOMMIT", skip_autocommit_rollback=True
            )
            self._writer = self._engine(url, pool_size=1, max_overflow=0 if self.is_sqlite else 4)
        self._insert: Any = sqlite.insert
        if not self.is_sqlite:
            from sqlalchemy.dialects.postgresql import insert

            event.listen(self._writer.sync_engine, "connect", _limit_idle_transactions)
            self._insert = insert

    def create_file(self) -> None:
        """SQLite gives its journals the mode of the file, so it is made here, readable by its owner alone."""
        if self.path and not self.path.exists():
            with store_errors():
                self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))

    def check_exists(self) -> None:
        if self.path and not self.path.exists():
            raise StoreError("there is none yet. `ctxmode serve` makes it, or name another with --config or --store")

    def give_up(self) -> None:
        """Fails all that is waiting for a store that has gone silent, and all that is asked until `resume`."""
        self._given_up, self._times_given_up = True, self._times_given_up + 1
        for connection in list(self._connections):
            connection.terminate()

    async def resume(self) -> None:
        """Raises if the store still cannot be reached."""
        if self._given_up:
            with store_errors():
                async with self._readers.connect():
                    self._given_up = False

    async def close(self) -> None:
        if self._fetches and (await asyncio.wait(self._fetches, timeout=_CONNECT_SECONDS))[1]:
            self.give_up()
        await self._readers.dispose()
        await self._writer.dispose()

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[AsyncConnection]:
        self._check_wanted(self._times_given_up)
        with store_errors():
            async with self._readers.connect() as connection:
                yield connection

    @asynccontextmanager
    async def frozen(self) -> AsyncIterator[AsyncConnection]:
        """Reads that all see the store as it stood at one moment. No writer waits for them."""
        async with self.reading() as connection:
            if self.is_sqlite:
                await connection.exec_driver_sql("BEGIN")
            else:
                await connection.execution_options(isolation_level="REPEATABLE READ")
            try:
                yield connection
            finally:
                if self.is_sqlite and not connection.invalidated:
                    await connection.exec_driver_sql("ROLLBACK")

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[AsyncConnection]:
        """One transaction. Keep it short: on SQLite every other write waits for it."""
        self._check_wanted(began := self._times_given_up)
        with store_errors():
            async with self._writer.begin() as connection:
                if self.is_sqlite:
                    # A transaction that began as a read could not wait for the write lock, only fail.
                    await driver_of(connection).execute_fetchall("BEGIN IMMEDIATE")
                yield connection
                # Its caller has been told that it failed, and may have had it done elsewhere since.
                self._check_wanted(began)

    async def rows(self, query: Executable, parameters: dict[str, Any] | None = None) -> list[Row[*tuple[Any, ...]]]:
        async def fetch() -> list[Row[*tuple[Any, ...]]]:
            async with self.reading() as connection:
                return list((await connection.execute(query, parameters)).all())

        # A query that is cancelled half-way costs its connection, and clients hang up all the time.
        task = asyncio.create_task(fetch())
        self._fetches.add(task)
        task.add_done_callback(self._fetched)
        return await asyncio.shield(task)

    def insert(self, table: Table) -> sqlite.Insert:
        """An insert with `on_conflict_do_nothing` and `on_conflict_do_update`, which both databases spell alike."""
        statement: sqlite.Insert = self._insert(table)
        return statement

    def upsert(self, table: Table, *keys: str) -> sqlite.Insert:
        statement, keys = self.insert(table), keys or tuple(table.primary_key.columns.keys())
        changed = {
            c.name: statement.excluded[c.name] for c in table.columns if not c.primary_key and c.name not in keys
        }
        return statement.on_conflict_do_update(index_elements=keys, set_=changed)

    def _engine(self, url: str, **options: Any) -> AsyncEngine:
        options |= {"hide_parameters": True, "pool_reset_on_return": None}
        if self.path is None:
            # asyncpg reads the URL itself, so libpq's options, such as sslmode, work as they are written.
            arguments = {"dsn": url, "timeout": _CONNECT_SECONDS}
            try:
                engine = create_async_engine(
                    "postgresql+asyncpg://", connect_args=arguments, pool_recycle=_RECYCLE_SECONDS, **options
                )
            except ImportError:
                raise StoreError('PostgreSQL needs the "postgres" extra: pip install ".[postgres]"') from None
            event.listen(engine.sync_engine, "connect", lambda new, _: self._connections.add(new.driver_connection))
            event.listen(engine.sync_engine, "checkout", _replace_if_closed)
            return engine
        address = URL.create("sqlite+aiosqlite", database=str(self.path))
        engine = create_async_engine(
            address, connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None}, **options
        )
        event.listen(engine.sync_engine, "connect", _prepare_sqlite)
        return engine

    def _fetched(self, task: asyncio.Task[Any]) -> None:
        self._fetches.discard(task)
        if not task.cancelled():
            # If its caller has gone, asyncio would report the failure as one that nobody saw.
            task.exception()

    def _check_wanted(self, times_given_up: int) -> None:
        if self._given_up or times_given_up != self._times_given_up:
            raise StoreError(SILENT, "silent")


def driver_of(connection: AsyncConnection) -> Any:
    """The connection of aiosqlite or asyncpg itself."""
    return connection.sync_connection.connection.driver_connection if connection.sync_connection else None


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
        from_driver = type(cause).__module__.startswith("asyncpg")
        if not (from_driver or isinstance(error, SQLAlchemyError | sqlite3.Error | OSError)):
            raise
        if isinstance(cause, TimeoutError):
            raise StoreError(SILENT, "silent") from error
        problem = (str(cause).splitlines() or [type(cause).__name__])[0]
        kind = _KINDS.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF, "other")
        # The driver quotes an argument that it cannot encode.
        raise StoreError(problem.partition(" argument $")[0][:200], kind) from error


def _replace_if_closed(connection: Any, *_: object) -> None:
    """Costs no round trip: the event loop has already seen the server hang up."""
    if connection.driver_connection.is_closed():
        raise DisconnectionError


def _limit_idle_transactions(connection: Any, _: object) -> None:
    setting = f"SET idle_in_transaction_session_timeout = '{_ABANDONED_SECONDS}s'"
    connection.run_async(lambda driver: driver.execute(setting))


def _prepare_sqlite(connection: Any, _: object) -> None:
    cursor = connection.cursor()
    cursor.execute("PRAGMA synchronous = FULL")
    cursor.execute("PRAGMA secure_delete = ON")
    cursor.close()
