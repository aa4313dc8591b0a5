"""Reads an export into a store. The whole file is checked first, and then each session goes in whole or not at all."""

import asyncio
import secrets
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import IO, Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Table, select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.core.identity import Identity
from gateway.data.archive import Header, damaged, read_header, read_rows
from gateway.data.archive_export import origin_of
from gateway.data.deletion import drop_unused_prompts, lock_prompts, lock_sessions, rearranging, remove_session
from gateway.data.layout import pin_scope
from gateway.store import tables
from gateway.store.database import Database
from gateway.store.queries import snapshots_among
from gateway.store.rows import Row, decoded, encoded
from gateway.store.state import SessionState
from gateway.store.store import FOLLOWING_SECONDS, Store
from gateway.store.tables import pins, prompts, sessions, snapshots
from policies.text.jsontext import digest

PASSED_THROUGH = "key-"
"""How the name of a tenant begins when it is made from a caller's own key."""
_ROWS_A_STATEMENT, _MOST_NAMED = 200, 20

TableRows = Iterable[tuple[Table, Row]]


class Imported(Struct, frozen=True):
    sessions: int
    skipped: int
    """Sessions that the store already had."""
    pins: int
    unreachable_tenants: list[str]
    """Some of those that another store named after passed-through keys. No key leads to them here."""


async def import_archive(store: Store, file: IO[bytes], *, replacing: bool = False) -> Imported:
    """`file` is read twice."""
    header, database = read_header(file), store.database
    named_after_keys = await asyncio.to_thread(_check, read_rows(file))
    if named_after_keys:
        await _adopt_secret(store, header)
    added = skipped = pinned = 0
    for key, rows in _by_session(read_rows(file)):
        if key is None:
            async with database.writing() as connection:
                pinned += await _insert(database, connection, rows)
        elif await _add_session(database, key, rows, replacing=replacing):
            added += 1
        else:
            skipped += 1
    return Imported(added, skipped, pinned, [] if header.origin == origin_of(store) else sorted(named_after_keys))


def renewed(session: Row, **changes: Any) -> Row:
    """With a new epoch, so that nothing that a worker remembers of an earlier life is believed, and no leases."""
    changes |= {"epoch": secrets.token_hex(6), "jobs": {}, "last_snapshot": ""}
    state = replace(decoded(session["state"], SessionState), **changes)
    return session | {"state": encoded(state)}


def _check(rows: TableRows) -> set[str]:
    """No row may reach into another session or tenant than the one that it stands under."""
    session: Row = {}
    named_after_keys: set[str] = set()
    for table, row in rows:
        try:
            if table is sessions:
                session, fits = renewed(row), Identity.of_row(row).key == row["key"]
            elif table is pins:
                session, fits = {}, pin_scope(row) == row["scope"]
            elif table is prompts:
                fits = digest(session["tenant"], row["json"]) == row["id"]
            else:
                fits = row["session"] == session["key"] and row.get("tenant", session["tenant"]) == session["tenant"]
        except (ValueError, LookupError, RecursionError):
            fits = False
        if not fits:
            raise damaged(f"a row of {table.name} does not fit its place")
        if row.get("tenant", "").startswith(PASSED_THROUGH) and len(named_after_keys) < _MOST_NAMED:
            named_after_keys.add(row["tenant"])
    return named_after_keys


async def _adopt_secret(store: Store, header: Header) -> None:
    """A store in which no key has a tenant yet can name them as the other did, so that callers notice nothing."""
    if header.tenant_secret in (None, store.tenant_secret.decode()):
        return
    async with rearranging(store.database) as connection:
        for table in (sessions, pins):
            if await connection.scalar(
                select(table.c.tenant).where(table.c.tenant.startswith(PASSED_THROUGH)).limit(1)
            ):
                return
        ours = tables.secrets.c.name == "tenant"
        await connection.execute(tables.secrets.update().where(ours).values(value=header.tenant_secret))
    store.tenant_secret = str(header.tenant_secret).encode()
    # A worker that had yet to notice would answer an imported session as a stranger's new one.
    await asyncio.sleep(2 * FOLLOWING_SECONDS)


def _by_session(rows: TableRows) -> Iterator[tuple[str | None, TableRows]]:
    """Pins come under None."""

    def numbered() -> Iterator[tuple[tuple[int, str | None], tuple[Table, Row]]]:
        number, key = 0, None
        for table, row in rows:
            if table is sessions:
                number, key = number + 1, row["key"]
            yield (number, None if table is pins else key), (table, renewed(row) if table is sessions else row)

    for (_, key), group in groupby(numbered(), itemgetter(0)):
        yield key, map(itemgetter(1), group)


async def _add_session(database: Database, key: str, rows: TableRows, *, replacing: bool) -> bool:
    used: set[str] = set()
    rows = iter(rows)
    async with rearranging(database) as connection:
        if replacing and await lock_sessions(connection, [key]):
            await remove_session(connection, key, used)
        create = database.insert(sessions).values(next(rows)[1]).on_conflict_do_nothing().returning(sessions.c.key)
        if not await connection.scalar(create):
            return False
        await _insert(database, connection, rows)
        await drop_unused_prompts(connection, used)
    return True


async def _insert(database: Database, connection: AsyncConnection, rows: TableRows) -> int:
    count = 0
    for table, group in groupby(rows, itemgetter(0)):
        if table is prompts:
            await lock_prompts(connection)
        # Other rows are named by their content or their session, so one that is already there is the same row.
        statement = table.insert() if table is snapshots else database.insert(table).on_conflict_do_nothing()
        while some := [row for _, row in islice(group, _ROWS_A_STATEMENT)]:
            # An export has no postings, so its memories are indexed again after their user's next turn.
            some = [row | {"is_indexed": False} for row in some] if table is tables.memories else some
            await connection.execute(statement, await _with_free_ids(connection, some) if table is snapshots else some)
            count += len(some)
    return count


async def _with_free_ids(connection: AsyncConnection, rows: list[Row]) -> list[Row]:
    """A session that was moved since the export still has these snapshots' ids, so the copies get new ones."""
    taken = set(await connection.scalars(snapshots_among([row["id"] for row in rows])))
    return [row | {"id": secrets.token_hex(8)} if row["id"] in taken else row for row in rows]
