"""Reads the memories of one user. Every query is bounded, however many they have."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from msgspec import Struct
from sqlalchemy import CompoundSelect, Integer, Select, bindparam, case, func, literal_column, select, union_all

from gateway.core.session_ids import scope_of
from gateway.sessions.conversation import Conversation
from gateway.sessions.request import ClientRequest
from gateway.store.database import Database
from gateway.store.postings import first_key, term_key
from gateway.store.tables import memories, postings
from policies.memory.search import POSTINGS_A_TERM, WINDOW
from policies.memory.turns import Memory, stamp_of
from policies.memory.words import LABEL_TOKENS, Words
from policies.schema.policy import Policy
from policies.thread.messages import question

_MOST_CHATS = 20
_m = memories.c
WHOLE = [_m[name] for name in Memory.__struct_fields__]
_BARE = _m["id", "turn", "question", "question_tokens", "session", "chat", "stamp"]
_OURS = _m.tenant == bindparam("tenant"), _m.scope == bindparam("scope"), _m.stamp.between(1, bindparam("until"))
_OTHERS = *_OURS, _m.session != bindparam("own")
_NEWEST = _m.stamp.desc()


def _latest_words() -> Select[*tuple[Any, ...]]:
    """Up to the first that does not fit. Only those have their text read."""
    longest = bindparam("longest", type_=Integer)
    cost = case((_m.question_tokens > longest, longest), else_=_m.question_tokens) + LABEL_TOKENS
    newest = select(_m.session, _m.id, _m.stamp, cost.label("cost")).where(*_OTHERS).order_by(_NEWEST)
    each = newest.limit(bindparam("most")).subquery()
    totals = select(each, func.sum(each.c.cost).over(order_by=each.c.stamp.desc()).label("total")).subquery()
    query = select(*_BARE, totals.c.total).join(totals, (totals.c.session == _m.session) & (totals.c.id == _m.id))
    return query.where(totals.c.total - totals.c.cost <= bindparam("tokens")).order_by(_NEWEST)


_LATEST = _latest_words()
_OPENINGS = select(*_BARE).where(*_OTHERS, _m.turn == 1).order_by(_NEWEST).limit(_MOST_CHATS)
_WINDOW = (
    select(*_m["stamp", "session", "language", "is_indexed", "space"]).where(*_OURS).order_by(_NEWEST).limit(WINDOW)
)
# Given a range of stamps as well, PostgreSQL would walk that range and not look these up.
_STAMPED = *_OURS[:2], _m.stamp.in_(bindparam("stamps", expanding=True))
_SOME, _VECTORS = (
    select(*WHOLE).where(*_STAMPED, _m.session != bindparam("own")),
    select(*_m["stamp", "vectors"]).where(*_STAMPED),
)
_PAGE = select(*WHOLE).where(*_OTHERS).order_by(_NEWEST).limit(bindparam("most"))


class MemoryReader(Struct, frozen=True):
    database: Database
    tenant: str
    scope: str
    until: int
    """The stamp of the newest memory that may be read."""
    own: str = ""
    """The key of the session that is asking. It is not given its own memories."""

    async def words(self, tokens: int) -> Words:
        rows = await self._rows(_LATEST, tokens=tokens, longest=tokens // 2, most=tokens // LABEL_TOKENS + 1)
        latest = [_bare(row) for row in rows if row.total <= tokens]
        # Headings take room too, so the list is at hand well before the words alone are too many.
        is_near = bool(rows) and rows[-1].total > tokens // 4
        openings = [_bare(row) for row in await self._rows(_OPENINGS)] if is_near else []
        return Words(latest, len(latest) == len(rows), openings)

    async def window(self) -> Sequence[Any]:
        """What is known of the newest memories without reading them, oldest first."""
        return (await self._rows(_WINDOW))[::-1]

    async def postings(self, terms: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
        first, found = first_key(self.tenant, self.scope), {term: list[tuple[int, int]]() for term in terms}
        keys = {f"t{n}": term_key(first, term) for n, term in enumerate(terms)}
        for n, stamp, weight in await self._rows(_postings_of(len(terms)), **keys) if terms else ():
            found[terms[n]].append((stamp, weight))
        return found

    async def memories(self, stamps: Collection[int]) -> list[Memory]:
        return [Memory(*row) for row in await self._rows(_SOME, stamps=list(stamps))] if stamps else []

    async def vectors(self, stamps: Collection[int]) -> dict[int, bytes]:
        rows = await self._rows(_VECTORS, stamps=list(stamps)) if stamps else []
        return {row.stamp: row.vectors for row in rows if row.vectors}

    async def newest(self, most: int) -> list[Memory]:
        return [Memory(*row) for row in await self._rows(_PAGE, most=most)]

    async def chat(self, handle: str, turns: Sequence[int], most: int) -> list[Memory]:
        """These turns, or else the first, of the chat that the model calls `handle`."""
        named = _m.session.between(handle.ljust(24, "0"), handle.ljust(24, "f"))
        query: Select[*tuple[Any, ...]] = select(*WHOLE).where(
            named, *_OTHERS, *[_m.turn.in_(turns[:most])] * bool(turns)
        )
        return [Memory(*row) for row in await self._rows(query.order_by(_m.turn, _m.stamp).limit(most))]

    async def _rows(self, query: Any, **values: Any) -> list[Any]:
        ours = {"tenant": self.tenant, "scope": self.scope, "until": self.until, "own": self.own}
        return await self.database.rows(query, ours | values)


def _bare(row: Any) -> Memory:
    return Memory(
        row.id, row.turn, row.question, row.question_tokens, session=row.session, chat=row.chat, stamp=row.stamp
    )


@cache
def _postings_of(terms: int) -> CompoundSelect[*tuple[Any, ...]]:
    def newest(n: int) -> Select[*tuple[Any, ...]]:
        query: Any = select(literal_column(str(n)).label("n"), postings.c.stamp, postings.c.weight)
        query = query.where(postings.c.term == bindparam(f"t{n}"), postings.c.stamp <= bindparam("until"))
        return select(query.order_by(postings.c.stamp.desc()).limit(POSTINGS_A_TERM).subquery())

    return union_all(*map(newest, range(terms)))


def memory_reader(
    database: Database, request: ClientRequest, conversation: Conversation, policy: Policy
) -> MemoryReader | None:
    """The user's other chats as they stood when the turn began, so that they hold still through a tool loop."""
    settings, who, thread = policy.past_chats, request.identity, conversation.thread
    scope = settings and scope_of(settings.scope, who, request.headers)
    if not scope or not (asked := question(thread)) or conversation.side_request or conversation.session.store_down:
        return None
    began = request.at if thread[-1].awaits_reply else conversation.session.cached.dates.get(asked.id, request.at)
    return MemoryReader(database, who.tenant, scope, stamp_of(began), who.key)
