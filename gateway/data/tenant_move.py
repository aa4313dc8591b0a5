"""Gives sessions and pins to another tenant, renaming all that is named by a hash of it. Each session moves whole."""

import time

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.core.errors import OperatorError
from gateway.core.identity import Identity, pin_id
from gateway.data.archive_import import renewed
from gateway.data.deletion import (
    being_deleted,
    drop_unused_prompts,
    lock_prompts,
    lock_sessions,
    rearranging,
    remove_session,
)
from gateway.data.layout import pin_scope, session_tables
from gateway.data.scope import Scope, pages_of_keys
from gateway.store.database import Database
from gateway.store.postings import unindex
from gateway.store.queries import prompts_of
from gateway.store.rows import decoded
from gateway.store.state import SessionState
from gateway.store.tables import deletions, memories, pins, prompts, quotes, sessions, snapshots
from policies.text.jsontext import digest

_PINS_A_STEP = 200


class Moved(Struct, frozen=True):
    sessions: int
    skipped: int
    """Sessions whose id the other tenant has used too."""
    pins: int


async def move(database: Database, scope: Scope, tenant: str, *, replacing: bool = False) -> Moved:
    if scope.tenant == tenant:
        raise OperatorError("Those sessions already belong to that tenant.")
    outcomes = [0, 0]
    async for keys in pages_of_keys(database, *scope.within(sessions)):
        for key in keys:
            async with rearranging(database) as connection:
                outcomes[await _move_session(database, connection, key, tenant, replacing=replacing)] += 1
    return Moved(outcomes[True], outcomes[False], await _move_pins(database, scope, tenant))


async def _move_session(
    database: Database, connection: AsyncConnection, old: str, tenant: str, *, replacing: bool
) -> bool:
    find = select(sessions).where(sessions.c.key == old, ~being_deleted())
    if (found := (await connection.execute(find)).mappings().first()) is None:
        return False
    new, used = replace(Identity.of_row(found), tenant=tenant).key, set[str]()
    if new in await lock_sessions(connection, [old, new]):
        if not replacing:
            return False
        await remove_session(connection, new, used)

    # A turn may have been added before the lock was taken.
    row = (await connection.execute(find)).one()._asdict()
    last_system = select(prompts.c.json).where(prompts.c.id == decoded(row["state"], SessionState).system)
    written = await connection.scalar(last_system)
    row = renewed(row, system=written and digest(tenant, written)) | {"key": new, "tenant": tenant}
    if not await connection.scalar(database.insert(sessions).values(row).on_conflict_do_nothing().returning(sessions)):
        return False
    await unindex(connection, memories.c.session == old)
    await connection.execute(quotes.update().where(quotes.c.source == old).values(source=new))
    for table in session_tables():
        changes = {"session": new} | ({"tenant": tenant} if "tenant" in table.c else {})
        await connection.execute(table.update().where(table.c.session == old).values(changes))
    await connection.execute(sessions.delete().where(sessions.c.key == old))
    await connection.execute(deletions.insert(), {"key": old, "at": time.time(), "finished": True})
    await drop_unused_prompts(connection, used | await _rename_prompts(database, connection, new, tenant))
    return True


async def _rename_prompts(database: Database, connection: AsyncConnection, key: str, tenant: str) -> set[str]:
    """Returns their old ids."""
    ours, columns = snapshots.c.session == key, snapshots.c["system", "tools"]
    ids = set(await connection.scalars(prompts_of(key)))
    await lock_prompts(connection)
    for id in ids:
        written = (await connection.execute(select(prompts.c.json).where(prompts.c.id == id))).scalar_one()
        renamed = digest(tenant, written)
        await connection.execute(database.insert(prompts).on_conflict_do_nothing(), {"id": renamed, "json": written})
        for column in columns:
            await connection.execute(snapshots.update().where(ours, column == id).values({column: renamed}))
    return ids


async def _move_pins(database: Database, scope: Scope, tenant: str) -> int:
    moved = 0
    while found := await database.rows(select(pins).where(*scope.within(pins)).limit(_PINS_A_STEP)):
        async with rearranging(database) as connection:
            for pin in found:
                removal = pins.delete().where(pins.c.scope == pin.scope, pins.c.id == pin.id)
                if (await connection.execute(removal)).rowcount:
                    row = pin._asdict() | {"tenant": tenant}
                    row |= {"scope": pin_scope(row), "id": pin_id(pin_scope(row), pin.text)}
                    await connection.execute(database.insert(pins).on_conflict_do_nothing(), row)
                    moved += 1
    return moved
