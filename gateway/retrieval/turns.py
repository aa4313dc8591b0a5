"""Holds a turn's search still through its tool loop, on any replica, whatever models and documents do meanwhile."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select

from gateway.knowledge.library import Library
from gateway.sessions.conversation import Conversation
from gateway.sessions.request import ClientRequest
from gateway.sessions.search_cache import CachedSearch, SearchCache
from gateway.store.database import Database, StoreError
from gateway.store.derived import keep
from gateway.store.rows import Row, decoded, encoded
from gateway.store.tables import searches
from policies.knowledge.search import DocumentHit, DocumentSearch
from policies.retrieval.index import Recall
from policies.text.reasons import Explanation
from policies.thread.messages import Thread

_MOST_TURNS = 8


class _Written(Struct, frozen=True):
    """Documents are named, not copied."""

    notes: tuple[Explanation, ...]
    recall: Recall | None = None
    hits: Sequence[tuple[str, str, str, int, float]] = ()
    rest: tuple[int, bool, Explanation, Mapping[str, float], bool] | None = None


class Turns:
    def __init__(self, database: Database, library: Library) -> None:
        self._database, self._library = database, library

    async def searched(
        self,
        request: ClientRequest,
        conversation: Conversation,
        shape: str,
        search: Callable[[], Awaitable[CachedSearch]],
        *,
        preview: bool,
    ) -> CachedSearch:
        """A question that is sent again is searched again; a second attempt of one request is not."""
        thread, turns = conversation.thread, conversation.session.cached.search.turns
        key, in_loop = (thread[thread[-1].turn_start].id, shape), not thread[-1].awaits_reply
        if (held := turns.get(key)) and (in_loop or held.at == request.at):
            return held
        stored = None
        if in_loop and conversation.session.state.epoch and not conversation.session.store_down:
            with suppress(StoreError):
                stored = await self._read(request.identity.key, *key)
        held = replace(stored or await search(), at=request.at, stored=stored is not None)
        if not preview:
            turns[key] = held
            if len(turns) > _MOST_TURNS:
                del turns[next(iter(turns))]
        return held

    def rows_after(self, held: SearchCache, thread: Thread) -> list[Row]:
        """What to store, now that the turn has a reply. A turn that has ended leaves nothing behind."""
        rows = []
        for key in [key for key in held.turns if key[0] == thread[thread[-1].turn_start].id]:
            if not thread[-1].pending_calls:
                del held.turns[key]
            elif not (searched := held.turns[key]).stored:
                held.turns[key] = replace(searched, stored=True)
                rows.append({"question": key[0], "shape": key[1], "json": encoded(_written(searched))})
        return rows

    async def store(self, session: str, epoch: str, rows: Sequence[Row]) -> None:
        with suppress(StoreError):
            await keep(self._database, session, epoch, searches, rows)

    async def _read(self, session: str, question: str, shape: str) -> CachedSearch | None:
        """None if there is none, or if one of its documents is no longer to be had as it was."""
        key = (searches.c.session == session, searches.c.question == question, searches.c.shape == shape)
        if not (rows := await self._database.rows(select(searches.c.json).where(*key))):
            return None
        written = decoded(rows[0].json, _Written)
        if written.rest is None:
            return CachedSearch(written.recall or Recall(), written.notes)
        indexes, _, _ = await self._library.indexes({hit[0] for hit in written.hits}, patient=False)
        hits = []
        for rank, (collection, name, version, passage, score) in enumerate(written.hits):
            document = indexes[collection].named.get(name) if collection in indexes else None
            if document is not None and document.version == version:
                hits.append(DocumentHit(collection, document, passage, score))
            elif rank < written.rest[0]:
                return None
        return CachedSearch(DocumentSearch(hits, *written.rest), written.notes)


def _written(searched: CachedSearch) -> _Written:
    if not isinstance(found := searched.result, DocumentSearch):
        return _Written(searched.notes, found)
    hits = [(hit.collection, hit.document.name, hit.document.version, hit.passage, hit.score) for hit in found.hits]
    return _Written(
        searched.notes, None, hits, (found.relevant, found.unanswered, found.note, found.weights, found.reranked)
    )
