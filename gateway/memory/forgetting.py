"""Takes something that one session gave to others away for good. The session's own history keeps it."""

import time
from collections.abc import Collection

from msgspec.structs import replace
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.store.database import Database
from gateway.store.postings import unindex
from gateway.store.quotes import blot, forgotten_key
from gateway.store.rows import decoded, encoded
from gateway.store.state import SessionState
from gateway.store.tables import deletions, memories, profiles, sessions
from gateway.store.writer import hold_writers
from policies.thread.checkpoint import Entry, key_of


async def forget(
    database: Database, session: str, *, keys: Collection[str] = (), turns: Collection[str] = (), reply: str = ""
) -> None:
    """`keys` name entries, `turns` name memories, and `reply` names a memory that loses only its reply.

    An entry takes with it the turn that it came from, and a turn takes its entries. All are noted as struck, so
    that a client which sends its history again does not bring them back.
    """
    async with database.writing() as connection:
        await hold_writers(connection)
        ours = sessions.c.key == session
        if (written := await connection.scalar(select(sessions.c.state).where(ours).with_for_update())) is None:
            return
        entries = await _without_entries(connection, session, keys, turns)
        messages = {*turns, *(entry.origin for entry in entries)}
        struck = [*keys, *(entry.key for entry in entries), *await _without_turns(connection, session, messages, reply)]
        state = decoded(written, SessionState)
        state = replace(state, struck=tuple(dict.fromkeys((*state.struck, *struck))))
        await connection.execute(sessions.update().where(ours).values(state=encoded(state)))
        if messages := messages | {reply} - {""}:
            await blot(connection, session, messages)
            notes = [{"key": forgotten_key(session, id), "at": time.time(), "finished": True} for id in messages]
            await connection.execute(deletions.insert(), notes)


async def settle_removals(database: Database, leaving: Collection[str]) -> None:
    """Before these sessions' parts of a profile go, strikes what they took back, so that it does not return."""
    removed: dict[tuple[str, str], set[str]] = {}
    for row in await database.rows(select(profiles).where(profiles.c.session.in_(leaving))):
        removed.setdefault((row.tenant, row.scope), set()).update(entry.removes for entry in _entries(row.entries))
    for (tenant, scope), keys in removed.items():
        if keys := keys - {""}:
            await _settle(database, tenant, scope, keys, leaving)


async def _settle(database: Database, tenant: str, scope: str, keys: set[str], leaving: Collection[str]) -> None:
    """What the user has said again since is left alone."""
    rows = await database.rows(select(profiles).where(profiles.c.tenant == tenant, profiles.c.scope == scope))
    dated = [(row.session, entry, entry.said_at or row.updated_at) for row in rows for entry in _entries(row.entries)]
    taken_back = {e.removes: at for session, e, at in sorted(dated, key=lambda d: d[2]) if session in leaving}
    for session, entry, at in dated:
        if entry.key in keys and session not in leaving and at <= taken_back.get(entry.key, 0):
            await forget(database, session, keys=[entry.key])


async def _without_entries(
    connection: AsyncConnection, session: str, keys: Collection[str], turns: Collection[str]
) -> list[Entry]:
    gone: list[Entry] = []
    for row in (await connection.execute(select(profiles).where(profiles.c.session == session))).all():
        entries = _entries(row.entries)
        gone += (hit := [entry for entry in entries if entry.text and (entry.key in keys or entry.origin in turns)])
        if hit:
            part = profiles.update().where(profiles.c.session == session, profiles.c.scope == row.scope)
            await connection.execute(part.values(entries=encoded([entry for entry in entries if entry not in hit])))
    return gone


async def _without_turns(connection: AsyncConnection, session: str, turns: Collection[str], reply: str) -> list[str]:
    """Returns the keys of the texts that went."""
    ours, whole, half = memories.c.session == session, memories.c.id.in_(turns), memories.c.id == reply
    await unindex(connection, ours, whole | half)
    replies = (await connection.execute(select(memories).where(ours, half))).all()
    bare = {"reply": "", "reply_tokens": 0, "space": "", "vectors": None}
    await connection.execute(memories.update().where(ours, half).values(bare))
    gone = (await connection.execute(memories.delete().where(ours, whole).returning(memories))).all()
    rows = {key_of(row.reply): row for row in replies} | {key_of(row.question or row.reply): row for row in gone}
    # These keep the words out of a copy of the chat that the client makes later.
    blank = bare | {"question": "", "question_tokens": 0, "stamp": 0, "is_indexed": True}
    await connection.execute(memories.delete().where(ours, memories.c.id.in_(rows)))
    for key, row in rows.items():
        await connection.execute(memories.insert(), row._asdict() | blank | {"id": key})
    return list(rows)


def _entries(written: str) -> tuple[Entry, ...]:
    return decoded(written, tuple[Entry, ...])
