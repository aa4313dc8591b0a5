"""Brings a store to the current format. One from a later version is refused before anything is written to it."""

import asyncio
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from gateway.store.database import Database, StoreError

VERSION_TABLE = "ctxmode_version"
_FOLDER = Path(__file__).with_name("migrations")
_LOCK = 0x6374786D


def formats() -> list[str]:
    """Oldest first. Read from the files' names, since importing Alembic would slow every start and command."""
    return sorted(path.name[:4] for path in (_FOLDER / "versions").glob("[0-9]*.py"))


async def upgrade(database: Database) -> None:
    async with database.reading() as connection:
        found = await connection.run_sync(_format)
    if database.is_sqlite:
        await _use_write_ahead_log(database)
    if found != formats()[-1]:
        async with database.writing() as connection:
            if not database.is_sqlite:
                await connection.execute(text(f"SELECT pg_advisory_xact_lock({_LOCK})"))
            await connection.run_sync(_migrate)


def _format(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    found: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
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
            if not remaining or "locked" not in str(error):
                raise
            await asyncio.sleep(0.1)


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")
