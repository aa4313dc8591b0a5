"""Makes a session's memories those of its current thread, in the transaction that moves the session on."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import bindparam, select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.core.identity import Identity
from gateway.core.tasks import computed
from gateway.store.postings import unindex
from gateway.store.rows import Row
from gateway.store.state import SessionState
from gateway.store.tables import memories
from policies.memory.turns import memory_of, stamp_of, turns_backwards
from policies.text.tokens import Count
from policies.thread.messages import Message, Thread

_MOST_NEW = 200
"""Of a long history that arrives at once, this many of the newest turns are kept."""
_COMPARED_FIRST, _A_STATEMENT = 2, 500
_STORED = (
    select(*memories.c["id", "anchor", "turn", "stamp"])
    .where(memories.c.session == bindparam("session"), memories.c.stamp >= bindparam("since"))
    .order_by(memories.c.turn.desc())
)
_NEWEST = _STORED.limit(_COMPARED_FIRST)


class Keeping(Struct, frozen=True):
    who: Identity
    scope: str | None
    """Without one nothing is added, but what has been edited out still goes."""
    thread: Thread
    dates: Mapping[str, float]
    at: float
    count: Count

    async def write(self, connection: AsyncConnection, state: SessionState) -> None:
        # Another turn has finished meanwhile. The session's next turn brings both.
        if state.head.id != self.thread[-1].id:
            return
        # What was said before the thread lost its start is in no thread now, and was not edited out.
        values = {"session": self.who.key, "since": max(stamp_of(state.afresh_at), 1)}
        stored = {row.id: row for row in await connection.execute(_NEWEST, values)}
        changed, same = self._since_same(stored)
        if same is None and len(stored) == _COMPARED_FIRST:
            stored = {row.id: row for row in await connection.execute(_STORED, values)}
            changed, same = self._since_same(stored)
        stale = [id for id, row in stored.items() if same is None or row.turn > same]
        new = changed[:_MOST_NEW] if self.scope else []
        removed = select(memories.c.id).filter_by(tenant=self.who.tenant, scope=self.scope, stamp=0)
        elsewhere = set(await connection.scalars(removed)) if len(new) > 1 and same is None else set()
        rows = await computed(lambda: self._rows(new, stored, state, elsewhere), long=len(new) > 2 * _COMPARED_FIRST)
        # A thread that starts afresh may begin with the very words that it began with before.
        stale += [row["id"] for row in rows if state.afresh_at and row["id"] not in stored]
        for start in range(0, len(stale), _A_STATEMENT):
            which = memories.c.session == self.who.key, memories.c.id.in_(stale[start : start + _A_STATEMENT])
            await unindex(connection, *which)
            await connection.execute(memories.delete().where(*which))
        if rows:
            await connection.execute(memories.insert(), rows)

    def _since_same(self, stored: Mapping[str, Any]) -> tuple[list[tuple[Message, Message]], int | None]:
        """The turns after the newest one that is stored as it stands, newest first, and that one's number."""
        changed: list[tuple[Message, Message]] = []
        for asked, last in turns_backwards(self.thread):
            if _is_same(stored, asked, last):
                return changed, stored[asked.id].turn
            changed.append((asked, last))
        return changed, None

    def _rows(
        self, turns: list[tuple[Message, Message]], stored: Mapping[str, Any], state: SessionState, removed: set[str]
    ) -> list[Row]:
        """Stamps rise with the turns, and a turn whose reply has changed keeps its own.

        What was `removed` from other chats stays out of a history that this one brings. The user may say it anew.
        """
        struck = removed.union(state.struck)
        rows, who, stamp = [], self.who, stamp_of(self.at) + 1
        for n, (asked, last) in enumerate(turns):
            said_at = self.at if not n else self.dates.get(asked.id, 0 if state.afresh_at else self.at)
            if said_at < state.afresh_at:
                break
            stamp = min(stored[asked.id].stamp if asked.id in stored else stamp_of(said_at), stamp - 1)
            if memory := memory_of(asked, last, struck if n else state.struck, self.count):
                rows.append(
                    asdict(memory)
                    | {"session": who.key, "chat": who.session or who.key, "stamp": stamp, "anchor": last.id}
                    | {"tenant": who.tenant, "scope": self.scope, "is_indexed": False, "space": ""}
                )
        return rows


def _is_same(stored: Mapping[str, Any], asked: Message, last: Message) -> bool:
    return asked.id in stored and stored[asked.id].anchor == last.id
