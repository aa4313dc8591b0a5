"""Which rows belong to a session, worked out from the tables themselves so that a new table is never missed."""

from sqlalchemy import Table

from gateway.core.identity import Identity
from gateway.store.rows import Row
from gateway.store.tables import metadata

OWNER_COLUMNS = ("tenant", "user_id", "session_id")


def session_tables() -> list[Table]:
    return [table for table in metadata.sorted_tables if "session" in table.c]


def pin_scope(pin: Row) -> str:
    return Identity(*(pin[name] for name in OWNER_COLUMNS)).pin_scopes[-1]
