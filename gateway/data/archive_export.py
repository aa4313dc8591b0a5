"""Writes sessions and pins to an export, each session as it stood at one moment, a few rows in memory at a time."""

from typing import IO, Any

from msgspec import Struct
from sqlalchemy import Select, Table, select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.core.credentials import tenant_for_credential
from gateway.data.archive import ArchiveWriter, Header
from gateway.data.deletion import being_deleted
from gateway.data.layout import session_tables
from gateway.data.scope import Scope, pages_of_keys
from gateway.store.queries import prompts_of
from gateway.store.store import Store
from gateway.store.tables import pins, prompts, sessions

_ROWS_A_FETCH = 50


class Exported(Struct, frozen=True):
    sessions: int
    pins: int


async def export(store: Store, scope: Scope, file: IO[bytes]) -> Exported:
    """Only an export of everything has the secret that names tenants: one user's may be handed to that user."""
    secret = store.tenant_secret.decode() if scope == Scope() else None
    archive, database, count = ArchiveWriter(file, Header.new(origin_of(store), secret)), store.database, 0
    async for keys in pages_of_keys(database, *scope.within(sessions)):
        for key in keys:
            async with database.frozen() as connection:
                count += await _add_session(archive, connection, key)
    async with database.frozen() as connection:
        pinned = await _add(archive, connection, pins, select(pins).where(*scope.within(pins)))
    archive.end()
    return Exported(count, pinned)


def origin_of(store: Store) -> str:
    """The tenant of a credential that no header can carry."""
    return tenant_for_credential("\0", store.tenant_secret)


async def _add_session(archive: ArchiveWriter, connection: AsyncConnection, key: str) -> int:
    if not await _add(archive, connection, sessions, select(sessions).where(sessions.c.key == key, ~being_deleted())):
        return 0
    for table in session_tables():
        query = select(table).where(table.c.session == key).order_by(*table.primary_key.columns)
        await _add(archive, connection, table, query)
    used = prompts_of(key)
    await _add(archive, connection, prompts, select(prompts).where(prompts.c.id.in_(used)).order_by(prompts.c.id))
    return 1


async def _add(
    archive: ArchiveWriter, connection: AsyncConnection, table: Table, query: Select[*tuple[Any, ...]]
) -> int:
    count = 0
    async with connection.stream(query.execution_options(yield_per=_ROWS_A_FETCH)) as result:
        async for rows in result.mappings().partitions():
            count += len(rows)
            for row in rows:
                archive.add(table, row)
    return count
