"""Lists and removes what a user's later chats may be told: turns of their chats, profile entries and pins."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from sqlalchemy import select, union

from gateway.core.identity import Identity
from gateway.core.session_ids import scope_of
from gateway.memory.forgetting import forget
from gateway.memory.reader import MemoryReader
from gateway.memory.search import hits_for, languages_in
from gateway.store.scrub import scrub
from gateway.store.store import Store
from gateway.store.tables import memories, profiles, sessions
from policies.layers.profile import current, in_order
from policies.memory.turns import Memory, stamp_of
from policies.text.jsontext import loads
from policies.text.terms import language_of, terms

Kind = Literal["user", "assistant", "profile", "pin"]

_REPLY = "-reply"
_LATEST = 2**62


class Listed(Struct, frozen=True):
    id: str
    kind: Kind
    text: str
    date: str
    chat: str | None
    at: int
    """In microseconds. The last row's is the next page's `before`."""


class Memories(Struct, frozen=True):
    """Those of one user, or of whatever else a policy's `scope` names."""

    store: Store
    who: Identity
    scopes: Collection[str]

    async def listed(self, query: str, most: int, before: int = _LATEST) -> list[Listed]:
        """Newest first. With a query, the pins and entries that share a word with it, and then the best turns."""
        readers = [MemoryReader(self.store.database, self.who.tenant, scope, before - 1) for scope in self.scopes]
        rows = [row for row in (*await self._pins(), *await self._entries()) if row.at < before]
        if not query:
            rows += [row for reader in readers for memory in await reader.newest(most) for row in _rows(memory)]
            rows.sort(key=lambda row: -row.at)
            # The rows of one turn have one time, so a page does not end between them.
            return [row for row in rows if row.at >= rows[:most][-1].at]
        for reader in readers:
            window = await reader.window()
            wanted = {term: 1.0 for language in languages_in(window) for term in terms(query, language)}
            found = {hit.memory.stamp: hit.memory for hit in await hits_for(reader, window, wanted, most)}
            rows += [row for memory in found.values() for row in _rows(memory)]
        return [row for row in rows if _matches(row.text, query)][:most]

    async def remove(self, id: str) -> bool:
        """Wherever the user's chats have it. Returns whether any had."""
        database, tenant, turn = self.store.database, self.who.tenant, id.removesuffix(_REPLY)
        if not (turn.isascii() and turn.isalnum()):
            return False
        ours = (
            memories.c.tenant == tenant,
            memories.c.scope.in_(self.scopes),
            memories.c.id == turn,
            memories.c.stamp > 0,
        )
        holders = await database.rows(select(memories.c.session).where(*ours, *[memories.c.reply != ""] * (turn != id)))
        for row in holders:
            await forget(database, row.session, turns=[turn] * (turn == id), reply=turn * (turn != id))
        parts = [await self.store.reader.profile(tenant, scope) for scope in self.scopes]
        givers = {entry.session for some in parts for entry in in_order(some) if entry.text and entry.key == id}
        for session in givers:
            await forget(database, session, keys=[id])
        unpinned = await self.store.pinned.remove(self.who, id)
        if is_gone := bool(holders or givers or unpinned):
            await scrub(database)
        return is_gone

    async def _pins(self) -> list[Listed]:
        rows = await self.store.pinned.stored(self.who)
        return [_listed(r["id"], "pin", r["text"], stamp_of(r["created_at"]), r["session_id"] or None) for r in rows]

    async def _entries(self) -> list[Listed]:
        found = []
        for scope in self.scopes:
            parts = await self.store.reader.profile(self.who.tenant, scope)
            giving = select(profiles.c.session).where(profiles.c.tenant == self.who.tenant, profiles.c.scope == scope)
            query = select(sessions.c.key, sessions.c.session_id).where(sessions.c.key.in_(giving))
            names = {row.key: row.session_id for row in await self.store.database.rows(query)}
            for entry in current(in_order(parts)):
                at, chat = entry.said_at or parts[entry.session][0], names.get(entry.session) or entry.session
                found.append(_listed(entry.key, "profile", entry.text, stamp_of(at), chat))
        return found


async def memories_of(store: Store, who: Identity, named: Sequence[str | None] = ()) -> Memories:
    """`named` are the scopes that a request's headers name. A user's own take in those of all their agents."""
    scopes = {*named, scope_of("x-user-id", who, {})}
    if who.header_user:
        theirs = select(sessions.c.key).where(sessions.c.tenant == who.tenant, sessions.c.user_id == who.user)
        theirs = theirs.where(sessions.c.agent_id != "")
        used = union(*(select(table.c.scope).where(table.c.session.in_(theirs)) for table in (memories, profiles)))
        scopes |= {scope for (scope,) in await store.database.rows(used) if loads(scope)[:2] == ["x-user-id", who.user]}
    return Memories(store, who, sorted(filter(None, scopes)))


def _rows(memory: Memory) -> Iterator[Listed]:
    if memory.question:
        yield _listed(memory.id, "user", memory.question, memory.stamp, memory.chat)
    if memory.reply:
        yield _listed(memory.id + _REPLY, "assistant", memory.reply, memory.stamp, memory.chat)


def _listed(id: str, kind: Kind, text: str, stamp: int, chat: str | None) -> Listed:
    return Listed(id, kind, text, datetime.fromtimestamp(stamp / 1e6, UTC).isoformat(timespec="seconds"), chat, stamp)


def _matches(text: str, query: str) -> bool:
    language = language_of(text) or "english"
    return query.casefold() in text.casefold() or not set(terms(query, language)).isdisjoint(terms(text, language))
