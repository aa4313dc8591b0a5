"""The one writer. Writes that wait together share a transaction, and each sees its session as it stands, locked."""

import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace
from sqlalchemy import Insert, bindparam, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.core.identity import Identity
from gateway.store import tables
from gateway.store.database import Database, StoreError
from gateway.store.prepared import ByKeys, PreparedWrite
from gateway.store.queries import snapshots_among
from gateway.store.quotes import blotted, deleted_since
from gateway.store.rows import Row, Rows, decoded, encoded
from gateway.store.state import SessionState
from gateway.store.tables import deletions

_sessions = tables.sessions
CREATION_LOCK = 0x63747865
"""On PostgreSQL a deletion takes this to wait for the sessions that are being created, or that quote others."""


class Write(Struct, frozen=True):
    identity: Identity
    epoch: str
    """Of the session as the request found it. If it has been deleted since, nothing is written."""
    at: float
    rows: Rows = field(default_factory=Rows)
    change: Callable[[SessionState, Rows], SessionState] | None = None
    """Gives the session's next state, and may add rows that depend on the current one. It may be run twice."""
    requests: int = 0
    since: float | None = None
    """When its request arrived. One that found no session must not bring back one that was deleted after that."""
    after: str = ""
    """The session's `last_snapshot` when the rows were made. They build on what was stored by then."""
    then: Callable[[AsyncConnection, SessionState], Awaitable[None]] | None = None
    """Further work in the same transaction, on the session as this write leaves it."""


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        locked = (
            select(*_sessions.c["key", "requests", "updated_at", "state"]).order_by(_sessions.c.key).with_for_update()
        )
        self._lock = ByKeys(lambda keys: locked.where(_sessions.c.key.in_(keys)))
        self._deletions = select(deletions.c.key, deletions.c.at).where(
            deletions.c.key.in_(bindparam("keys", expanding=True))
        )
        self._create = database.insert(_sessions).on_conflict_do_nothing()
        self._update = PreparedWrite(_sessions.update().where(_sessions.c.key == bindparam("the_key")))
        inserts: dict[str, Insert] = {
            "prompts": database.insert(tables.prompts).on_conflict_do_nothing(),
            "texts": database.insert(tables.texts).on_conflict_do_nothing(),
            "messages": database.insert(tables.messages).on_conflict_do_nothing(),
            "checkpoints": database.upsert(tables.checkpoints),
            "snapshots": database.upsert(tables.snapshots, "id"),
            "model_calls": tables.model_calls.insert(),
            "links": database.upsert(tables.links),
            "provider_ids": database.upsert(tables.provider_ids),
            "owners": database.insert(tables.owners).on_conflict_do_nothing(),
            "quotes": database.insert(tables.quotes).on_conflict_do_nothing(),
            "profiles": database.upsert(tables.profiles),
        }
        self._inserts = {table: PreparedWrite(statement.inline()) for table, statement in inserts.items()}

    async def commit(self, writes: list[Write]) -> Sequence[SessionState | Exception | None]:
        """Each write's session as it left it, or None where the session, or what the write builds on, is gone."""
        committing = False
        try:
            async with self._database.writing() as connection:
                states = await self._apply(connection, writes)
                committing = True
            return states
        except StoreError as error:
            # A commit that failed may yet have happened, and a second try would double its turns.
            if committing or len(writes) == 1:
                return [error] * len(writes)
        # One bad row, or a deadlock with another replica, must not fail the writes that merely shared its batch.
        return [(await self.commit([write]))[0] for write in writes]

    async def _apply(self, connection: AsyncConnection, writes: list[Write]) -> list[SessionState | None]:
        keys = [write.identity.key for write in writes]
        void = await self._overtaken(connection, writes)
        if new := {keys[n]: write for n, write in enumerate(writes) if not write.epoch and n not in void}:
            await connection.execute(self._create, [_new_session(new[key]) for key in sorted(new)])
        # On PostgreSQL this also begins the transaction, which a `PreparedWrite` would not.
        found = await self._lock.run(connection, list(set(keys)))
        states = {key: decoded(state, SessionState) for key, _, _, state in found}
        updates = {key: {"requests": requests, "updated_at": at} for key, requests, at, _ in found}

        if passed := {
            w.after
            for key, w in zip(keys, writes, strict=True)
            if key in states and w.after != states[key].last_snapshot
        } - {""}:
            lost = passed.difference(await connection.scalars(snapshots_among(passed)))
            void |= {n for n, write in enumerate(writes) if write.after in lost}

        results: list[SessionState | None] = []
        added: defaultdict[str, dict[object, Row]] = defaultdict(dict)
        for n, (key, write) in enumerate(zip(keys, writes, strict=True)):
            if n in void or key not in states or write.epoch not in ("", states[key].epoch):
                results.append(None)
                continue
            if write.change:
                states[key] = write.change(states[key], write.rows)
            if write.requests:
                updates[key] = {"requests": updates[key]["requests"] + write.requests, "updated_at": write.at}
                if write.rows.snapshots:
                    states[key] = replace(states[key], last_snapshot=write.rows.snapshots[-1]["id"])
            if write.rows.quotes:
                for id, places in (await deleted_since(connection, write.rows.quotes, write.since or 0)).items():
                    write.rows.texts[id] = blotted(write.rows.texts[id], places)
            if write.then:
                await write.then(connection, states[key])
            _collect(added, key, write.rows)
            results.append(states[key])

        for table, statement in self._inserts.items():
            if rows := added.get(table):
                # Replicas share prompts, and taking them in one order keeps them from deadlocking.
                await statement.run(
                    connection, [rows[k] for k in (sorted(rows, key=str) if table == "prompts" else rows)]
                )
        if states:
            changed = [
                {"the_key": key, "head": state.head.form or None, "state": encoded(state), **updates[key]}
                for key, state in states.items()
            ]
            await self._update.run(connection, changed)
        return results

    async def _overtaken(self, connection: AsyncConnection, writes: list[Write]) -> set[int]:
        """Which of the writes that would create their session, or give it an owner, were overtaken by a deletion."""
        first = {
            n: (
                write.since,
                [key for who in (write.identity, *write.rows.owners.values()) for key in who.deletion_keys],
            )
            for n, write in enumerate(writes)
            if write.since is not None and (write.rows.owners or not write.epoch)
        }
        if not self._database.is_sqlite and (first or any(write.rows.quotes for write in writes)):
            await connection.execute(select(func.pg_advisory_xact_lock_shared(CREATION_LOCK)))
        if not first:
            return set()
        wanted = list({key for _, keys in first.values() for key in keys})
        deleted = (await connection.execute(self._deletions, {"keys": wanted})).all()
        return {n for n, (since, keys) in first.items() if any(row.key in keys and since < row.at for row in deleted)}


async def hold_writers(connection: AsyncConnection) -> None:
    """For a transaction that deletes. Call it before locking any session, which is the writer's order too."""
    if connection.dialect.name == "postgresql":
        await connection.execute(select(func.pg_advisory_xact_lock(CREATION_LOCK)))


def _collect(added: defaultdict[str, dict[object, Row]], session: str, rows: Rows) -> None:
    """By primary key, since PostgreSQL refuses to change one row twice in a statement."""
    for id, written in rows.prompts.items():
        added["prompts"][id] = {"id": id, "json": written}
    for id, text in rows.texts.items():
        added["texts"][session, id] = {"session": session, "id": id, "text": text}
    for form, row in rows.messages.items():
        added["messages"][session, form] = {**row, "session": session}
    for row in rows.snapshots:
        added["snapshots"][row["id"]] = {**row, "session": session}
    for row in rows.checkpoints:
        added["checkpoints"][session, row["shape"], row["anchor"]] = {**row, "session": session}
    for row in rows.model_calls:
        added["model_calls"][session, row["purpose"], row["at"]] = {**row, "session": session}
    for slot, link in enumerate(rows.links):
        added["links"][session, slot] = {"session": session, "slot": slot, "link": link}
    for row in rows.provider_ids:
        added["provider_ids"][session, row["id"]] = {**row, "session": session}
    for key, owner in rows.owners.items():
        row = {"user_id": owner.user, "session_id": owner.session, "opening": owner.opening}
        added["owners"][session, key] = {**row, "session": session}
    for id, found in rows.quotes.items():
        for source, places in found.items():
            row = {"text": id, "source": source, "places": encoded(places)}
            added["quotes"][session, id, source] = {**row, "session": session}
    for row in rows.profiles:
        added["profiles"][session, row["scope"]] = {**row, "session": session}


def _new_session(write: Write) -> Row:
    who = write.identity
    return {
        "key": who.key,
        "tenant": who.tenant,
        "user_id": who.user,
        "session_id": who.session,
        "agent_id": who.agent,
        "opening": who.opening,
        "created_at": write.at,
        "updated_at": write.at,
        "requests": 0,
        "state": encoded(SessionState(epoch=secrets.token_hex(6))),
    }
