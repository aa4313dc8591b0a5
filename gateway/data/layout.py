"""Which rows belong to a session, worked out from the tables themselves so that a new table is never missed."""

from importlib import import_module
from pkgutil import iter_modules

from sqlalchemy import MetaData, Table

from gateway import store
from gateway.core.identity import Identity
from gateway.store.rows import Row
from gateway.store.tables import metadata

OWNER_COLUMNS = ("tenant", "user_id", "session_id")


def all_tables() -> MetaData:
    for module in iter_modules(store.__path__):
        if module.name.endswith("_tables"):
            import_module(f"{store.__name__}.{module.name}")
    return metadata


def session_tables() -> list[Table]:
    return [table for table in all_tables().sorted_tables if "session" in table.c]


def pin_scope(pin: Row) -> str:
    return Identity(*(pin[name] for name in OWNER_COLUMNS)).pin_scopes[-1]
