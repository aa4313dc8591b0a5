"""Expires idle sessions, with their pins and what they gave to a profile. A user's own pins do not expire."""

from sqlalchemy import ColumnElement, FromClause, exists

from gateway.data.deletion import erase
from gateway.data.layout import OWNER_COLUMNS
from gateway.store.database import Database
from gateway.store.scrub import scrub
from gateway.store.tables import pins, sessions


async def expire(database: Database, before: float) -> int:
    """Returns how many sessions went. One is idle only when the threads of all its agents are."""
    idle = sessions.c.updated_at < before, ~_active(sessions, before)
    erased = await erase(database, *idle)
    stale = pins.c.session_id != "", pins.c.created_at < before, ~_active(pins, before)
    unpinned = bool(await database.rows(pins.select().where(*stale).limit(1)))
    if unpinned:
        async with database.writing() as connection:
            await connection.execute(pins.delete().where(*stale))
    if erased or unpinned:
        await scrub(database)
    return erased


def _active(table: FromClause, since: float) -> ColumnElement[bool]:
    other = sessions.alias()
    same = (other.c[name] == table.c[name] for name in OWNER_COLUMNS)
    return exists().where(table.c.session_id != "", other.c.updated_at >= since, *same)
