"""Writes what a search derives from a session, unless the session has been deleted meanwhile."""

from collections.abc import Sequence

from sqlalchemy import Table, select

from gateway.store.database import Database
from gateway.store.rows import Row, decoded
from gateway.store.state import SessionState
from gateway.store.tables import sessions


async def keep(database: Database, session: str, epoch: str, table: Table, rows: Sequence[Row]) -> bool:
    """Returns whether the session is still there. Its row is locked first, as a deletion locks it."""
    async with database.writing() as connection:
        state = await connection.scalar(select(sessions.c.state).where(sessions.c.key == session).with_for_update())
        if state is None or decoded(state, SessionState).epoch != epoch:
            return False
        await connection.execute(database.upsert(table), [{"session": session, **row} for row in rows])
    return True
