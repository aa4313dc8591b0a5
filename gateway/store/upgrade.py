"""Brings a store to the current format. One from a later version is refused before anything is written to it."""

import asyncio
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from gateway.store.database import Database, StoreError

VERSION_TABLE = "ctxmode_version"
_FOLDER = Path(__file__).with_name("migrations")
_VERSION = f"SELECT version_num FROM {VERSION_TABLE}"
_ANY_TEXT = ("UTF8", "SQL_ASCII")
_LOCK = 0x6374786D


def formats() -> list[str]:
    """Oldest first. Read from the files' names, since importing Alembic would slow every start and command."""
    return sorted(path.name[:4] for path in (_FOLDER / "versions").glob("[0-9]*.py"))


async def upgrade(database: Database) -> None:
    if database.path:
        _check_without_recovering(database.path)
    async with database.reading() as connection:
        found = await connection.run_sync(_format)
    if database.is_sqlite:
        await _use_write_ahead_log(database)
    elif not found and (encoding := (await database.rows(text("SHOW server_encoding")))[0][0]) not in _ANY_TEXT:
        raise StoreError(f"its encoding is {encoding}, which cannot hold every chat. Create it with ENCODING 'UTF8'")
    if found != formats()[-1]:
        async with database.writing() as connection:
            if not database.is_sqlite:
                await connection.execute(text(f"SELECT pg_advisory_xact_lock({_LOCK})"))
            await connection.run_sync(_migrate)


def _format(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return _known(connection.scalar(text(_VERSION)))


def _check_without_recovering(path: Path) -> None:
    """A connection that could write would, on closing, fold into the file a log that a crash has left."""
    if not Path(f"{path}-wal").exists():
        return
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as store:
        for (found,) in store.execute(_VERSION):
            _known(found)


def _known(found: str | None) -> str | None:
    if found is not None and found not in formats():
        raise StoreError(f"it was written by a newer version (format {found}). Upgrade context-mode-gateway")
    return found


async def _use_write_ahead_log(database: Database) -> None:
    """SQLite does not wait for the lock that this needs, so of two processes that start together, one must retry."""
    for remaining in reversed(range(50)):
        try:
            async with database.reading() as connection:
                await connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except StoreError as error:
            if not remaining or error.kind != "busy":
                raise
            await asyncio.sleep(0.1)


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    # Another process may have been first, and may be newer.
    _format(connection)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")
