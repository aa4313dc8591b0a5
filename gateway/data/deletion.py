"""Deletes sessions in short transactions, with everything that hangs on them.

A session that is too long for one transaction is emptied first: it gets a new epoch, so that nothing in flight writes
to it, and no head, so that nothing reads it. Its row goes last. If the work is cut off, any gateway finishes it.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from msgspec import Struct
from sqlalchemy import ColumnElement, exists, select, text, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.config.providers import Providers
from gateway.core.identity import deletion_key
from gateway.data import reserve
from gateway.data.layout import session_tables
from gateway.data.scope import Scope, pages_of_keys, with_copies
from gateway.memory.forgetting import settle_removals
from gateway.stats.ledger import count_now, forget_tenant
from gateway.store.database import Database, StoreError
from gateway.store.postings import unindex
from gateway.store.quotes import blot
from gateway.store.rows import encoded
from gateway.store.scrub import empty_log, scrub
from gateway.store.state import SessionState
from gateway.store.tables import deletions, memories, pins, profiles, prompts, sessions, snapshots
from gateway.store.writer import hold_writers

T = TypeVar("T")

ROWS_A_STEP = 1000
_ROWS_IN_TURN = (ROWS_A_STEP, 200, 40, 8)
_SESSIONS_A_STEP = 10
_PROMPTS_A_STATEMENT = 500
_LOCK = 0x63747864


class Deleted(Struct, frozen=True):
    sessions: int
    pins: int
    remains: str
    """What may still be found in the store's files, and the remedy. Empty if nothing."""


async def delete(database: Database, scope: Scope, providers: Providers) -> Deleted:
    """`providers` gives the prices at which the sessions' last requests are counted before they go."""
    with suppress(StoreError):
        await count_now(database, providers)
    await _even_on_a_full_disk(database, partial(_refuse_new_sessions, database, scope))
    erased = unpinned = 0
    # Copies go before their sources, so a deletion that is cut off finds them when it is run again.
    for part in reversed(await with_copies(database, scope)):
        if part != scope:
            await _even_on_a_full_disk(database, partial(_refuse_new_sessions, database, part))
        unpinned += await _even_on_a_full_disk(database, partial(_unpin, database, part))
        erased += await erase(database, *part.within(sessions))
    if (tenant := scope.tenant) and scope == Scope(tenant):
        await _even_on_a_full_disk(database, lambda _: forget_tenant(database, tenant))
    return Deleted(erased, unpinned, await scrub(database))


async def _refuse_new_sessions(database: Database, scope: Scope, _: int) -> None:
    """After this, a request that arrived earlier can no longer create a session within the scope."""
    key = scope.key or deletion_key(scope.tenant, scope.user, scope.session)
    async with rearranging(database) as connection:
        await hold_writers(connection)
        await connection.execute(deletions.insert(), {"key": key, "at": time.time(), "finished": True})


async def _unpin(database: Database, scope: Scope, _: int) -> int:
    async with database.writing() as connection:
        return (await connection.execute(pins.delete().where(*scope.within(pins)))).rowcount


async def erase(database: Database, *conditions: ColumnElement[bool]) -> int:
    """Deletes the sessions that meet the conditions at the moment that they are locked. Returns how many."""
    erased = 0
    async for keys in pages_of_keys(database, *conditions):
        await _even_on_a_full_disk(database, partial(_settle, database, keys))
        while keys:
            some, keys = keys[:_SESSIONS_A_STEP], keys[_SESSIONS_A_STEP:]
            begun, unfinished, untouched = await _even_on_a_full_disk(
                database, partial(_step, database, some, conditions)
            )
            erased, keys = erased + begun, untouched + keys
            while unfinished:
                step = partial(_step, database, [unfinished], [being_deleted()])
                _, unfinished, _ = await _even_on_a_full_disk(database, step)
    return erased


async def _settle(database: Database, keys: list[str], _: int) -> None:
    await settle_removals(database, keys)


async def _even_on_a_full_disk(database: Database, step: Callable[[int], Awaitable[T]]) -> T:
    """`step` is given how many rows it may remove. Fewer need less room in the log."""
    for rows in _ROWS_IN_TURN:
        try:
            return await step(rows)
        except StoreError as error:
            if database.path is None or error.kind != "no_room":
                raise
            reserve.release(database.path)
            with suppress(StoreError):
                await empty_log(database)
    return await step(1)


def being_deleted(before: float | None = None) -> ColumnElement[bool]:
    """`before`: only those that nobody has worked on since then."""
    unfinished = select(deletions.c.key).where(~deletions.c.finished)
    return sessions.c.key.in_(unfinished if before is None else unfinished.where(deletions.c.at < before))


@asynccontextmanager
async def rearranging(database: Database) -> AsyncIterator[AsyncConnection]:
    """A transaction that may remove sessions. One runs at a time, and requests get as long again before the next."""
    async with database.writing() as connection:
        if not database.is_sqlite:
            await connection.execute(text(f"SELECT pg_advisory_xact_lock({_LOCK})"))
        started = time.perf_counter()
        yield connection
    await asyncio.sleep(min(time.perf_counter() - started, 0.2))


async def remove_session(connection: AsyncConnection, key: str, used: set[str], most: int | None = None) -> int:
    """Returns how many rows went; if that is `most`, the session is left, empty. The caller has locked its row.

    The prompts that it referred to are added to `used`, for `drop_unused_prompts`.
    """
    # What other sessions read goes in the first step.
    await unindex(connection, memories.c.session == key)
    for given in (profiles, memories):
        await connection.execute(given.delete().where(given.c.session == key))
    removed = await blot(connection, key, most=most)
    for table in session_tables():
        if removed == most:
            break
        ours, identifier = table.c.session == key, table.primary_key.columns
        if most is not None:
            ours = tuple_(*identifier).in_(select(*identifier).where(ours).limit(most - removed))
        if table is snapshots:
            gone = (await connection.execute(table.delete().where(ours).returning(*table.c["system", "tools"]))).all()
            used.update(id for row in gone for id in row if id)
            removed += len(gone)
        else:
            removed += (await connection.execute(table.delete().where(ours))).rowcount
    if removed == most:
        empty = encoded(SessionState(epoch=secrets.token_hex(6)))
        await connection.execute(sessions.update().where(sessions.c.key == key).values(head=None, state=empty))
    else:
        await connection.execute(sessions.delete().where(sessions.c.key == key))
    await connection.execute(deletions.delete().where(~deletions.c.finished, deletions.c.key == key))
    await connection.execute(deletions.insert(), {"key": key, "at": time.time(), "finished": removed != most})
    return removed


async def lock_prompts(connection: AsyncConnection) -> None:
    """Before any change to them, and after locking sessions, which is the writer's order too."""
    if connection.dialect.name == "postgresql":
        # A writer that finds its prompt already there locks no row, but does hold the table until its snapshot shows.
        await connection.execute(text("LOCK TABLE prompts IN SHARE ROW EXCLUSIVE MODE"))


async def drop_unused_prompts(connection: AsyncConnection, ids: Collection[str]) -> None:
    if ids:
        await lock_prompts(connection)
    unused, listed = [~exists().where(snapshots.c[name] == prompts.c.id) for name in ("system", "tools")], list(ids)
    for start in range(0, len(listed), _PROMPTS_A_STATEMENT):
        some = prompts.c.id.in_(listed[start : start + _PROMPTS_A_STATEMENT])
        await connection.execute(prompts.delete().where(some, *unused))


async def lock_sessions(connection: AsyncConnection, keys: list[str], *conditions: ColumnElement[bool]) -> list[str]:
    """Those that exist, taken in the writer's order."""
    query = select(sessions.c.key).where(sessions.c.key.in_(keys), *conditions)
    return list(await connection.scalars(query.order_by(sessions.c.key).with_for_update()))


async def _step(
    database: Database, keys: list[str], conditions: Collection[ColumnElement[bool]], room: int
) -> tuple[int, str | None, list[str]]:
    """How many sessions it began on, the one that it could not finish, and those that it did not reach."""
    used: set[str] = set()
    begun = 0
    async with rearranging(database) as connection:
        await hold_writers(connection)
        locked = await lock_sessions(connection, keys, *conditions)
        while room and begun < len(locked):
            room -= await remove_session(connection, locked[begun], used, room)
            begun += 1
        await drop_unused_prompts(connection, used)
    return begun, None if room else locked[begun - 1], locked[begun:]
