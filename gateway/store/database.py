"""Connections to the store. Whatever goes wrong with it comes out as `StoreError`."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Executable, Row, Table, event, make_url
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError, SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from gateway.failure import Failure

_BUSY_SECONDS = 30
_CONNECT_SECONDS = 5


class StoreError(Failure):
    """Says what is wrong, and never quotes a row or a password."""


class Database:
    def __init__(self, url: str) -> None:
        self.is_sqlite = url.startswith("sqlite:///")
        self.path = Path(url.removeprefix("sqlite:///")) if self.is_sqlite else None
        with self._failures():
            self.name = str(self.path) if self.path else make_url(url).set(query={}).render_as_string()
            self._readers = self._engine(url, pool_size=4, max_overflow=8, isolation_level="AUTOCOMMIT")
            self._writer = self._engine(url, pool_size=1, max_overflow=0 if self.is_sqlite else 4)
        self._insert: Any = sqlite.insert
        if not self.is_sqlite:
            from sqlalchemy.dialects.postgresql import insert

            self._insert = insert

    def create_file(self) -> None:
        """SQLite gives its journals the mode of the file, so it is made here, readable by its owner alone."""
        if self.path and not self.path.exists():
            with self._failures():
                self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))

    async def close(self) -> None:
        await self._readers.dispose()
        await self._writer.dispose()

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[AsyncConnection]:
        with self._failures():
            async with self._readers.connect() as connection:
                yield connection

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[AsyncConnection]:
        """One transaction. Keep it short: on SQLite every other write waits for it."""
        with self._failures():
            async with self._writer.begin() as connection:
                if self.is_sqlite:
                    # A transaction that began as a read could not wait for the write lock, only fail.
                    await connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    async def rows(self, query: Executable, parameters: dict[str, Any] | None = None) -> list[Row[*tuple[Any, ...]]]:
        async def fetch() -> list[Row[*tuple[Any, ...]]]:
            async with self.reading() as connection:
                return list((await connection.execute(query, parameters)).all())

        # A query that is cancelled half-way costs its connection, and clients hang up all the time.
        return await asyncio.shield(fetch())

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
        options |= {"hide_parameters": True, "skip_autocommit_rollback": True, "pool_reset_on_return": None}
        if self.path is None:
            # asyncpg reads the URL itself, so libpq's options, such as sslmode, work as they are written.
            arguments = {"dsn": url, "timeout": _CONNECT_SECONDS}
            try:
                return create_async_engine("postgresql+asyncpg://", connect_args=arguments, **options)
            except ImportError:
                raise StoreError('PostgreSQL needs the "postgres" extra: pip install ".[postgres]"') from None
        address = URL.create("sqlite+aiosqlite", database=str(self.path))
        engine = create_async_engine(
            address, connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None}, **options
        )
        event.listen(engine.sync_engine, "connect", _prepare_sqlite)
        return engine

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
            from_driver = type(cause).__module__.startswith("asyncpg")
            if not (from_driver or isinstance(error, SQLAlchemyError | sqlite3.Error | OSError)):
                raise
            raise StoreError((str(cause).splitlines() or [type(cause).__name__])[0][:200]) from error


def _prepare_sqlite(connection: Any, _: object) -> None:
    cursor = connection.cursor()
    cursor.execute("PRAGMA synchronous = FULL")
    cursor.execute("PRAGMA secure_delete = ON")
    cursor.close()
