"""Searches a thread's history, and embeds its messages: each once, after its turn, with its own caller's key."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace
from sqlalchemy import select

from gateway.core.tasks import LONG_TOKENS, computed
from gateway.search_models.client import Account, Models, space_of
from gateway.search_models.inquiry import Inquiry
from gateway.search_models.local import Unavailable
from gateway.search_models.replies import packed, unpacked
from gateway.sessions.conversation import Conversation
from gateway.sessions.search_cache import SearchCache
from gateway.store.database import Database, StoreError
from gateway.store.derived import keep
from gateway.store.tables import message_vectors
from policies.retrieval.index import Meaning, Recall, spans
from policies.retrieval.query import read
from policies.schema.search import EmbeddingSettings, RerankSettings, Search
from policies.text.bm25 import Singles
from policies.text.fusion import reordered
from policies.text.passages import Span
from policies.thread.messages import Message, Thread

log = logging.getLogger(__name__)

_MOST_HITS = 300
_READ_AT_ONCE = 500
_PASSAGES_A_TURN = 4000
"""A very long history is caught up with over several turns, and not at all if its user never returns."""
_LONGEST_MESSAGE = 20_000
"""One of more tokens, such as a pasted log, is found by its words alone."""
_PAUSE = 10


async def by_words(conversation: Conversation, query: str | None = None, meaning: Meaning | None = None) -> Recall:
    branch, thread = conversation.branch, conversation.thread

    def search() -> Recall:
        with branch.lock:
            found = branch.index.search(thread, query, meaning)
        if not (start := thread[-1].start):
            return found
        hits = [hit for hit in found.hits if hit.position >= start]
        return replace(found, hits=hits, exchanges=[match for match in found.exchanges if match.start >= start])

    work = branch.index.pending(thread) + (thread[-1].total // 8 if meaning else 0)
    return await computed(search, long=branch.lock.locked() or work > LONG_TOKENS // 4)


class HistorySearch:
    def __init__(self, database: Database, models: Models) -> None:
        self._database, self._models = database, models

    async def search(self, inquiry: Inquiry, settings: Search, session: str, conversation: Conversation) -> Recall:
        rewritten, meaning = await inquiry.rewritten(settings.rewrite), None
        query = read(conversation.thread, rewritten)
        if settings.embeddings and query.weights:
            with inquiry.optional("embeddings"):
                meaning = await self._meaning(inquiry, settings.embeddings, session, conversation, query.text)
        recall = await by_words(conversation, rewritten, meaning)
        recall = replace(recall, hits=recall.hits[:_MOST_HITS], rewritten=rewritten is not None)
        # A remark gets a passage or two at most, which is not worth the wait.
        if settings.rerank and len(recall.hits) > 1 and recall.reach:
            with inquiry.optional("the reranker"):
                recall = await _reranked(inquiry, settings.rerank, recall)
        return recall

    async def embed(
        self, account: Account, settings: EmbeddingSettings, session: str, epoch: str, held: SearchCache, thread: Thread
    ) -> None:
        space = space_of(account.config, settings)
        vectors = held.vectors.setdefault(space, {})
        try:
            await self._load(session, space, vectors, thread)
            missing, done = (message for message in thread if message.id not in vectors and _spans(message)), 0
            while done < _PASSAGES_A_TURN and (batch := _batch(missing, settings.batch)):
                texts = [[m.full_text[start:end] for start, end in _spans(m)] for m in batch]
                each = await self._models.grouped(account, settings, texts)
                new = {message.id: rows for message, rows in zip(batch, each, strict=True)}
                rows = [
                    {"space": space, "message": id, "passages": len(v), "vectors": packed(v)} for id, v in new.items()
                ]
                if not await keep(self._database, session, epoch, message_vectors, rows):
                    return
                vectors.update(new)
                done += sum(map(len, texts))
            held.problem = ""
        except (Unavailable, StoreError) as error:
            held.problem, held.not_before = str(error), time.monotonic() + _PAUSE
            log.warning("a history could not be embedded", extra={"problem": held.problem})

    async def _meaning(
        self, inquiry: Inquiry, settings: EmbeddingSettings, session: str, conversation: Conversation, text: str
    ) -> Meaning:
        held, space = conversation.session.cached.search, space_of(inquiry.account.config, settings)
        vectors, searched = (
            held.vectors.setdefault(space, {}),
            conversation.thread[: conversation.thread[-1].turn_start],
        )
        if conversation.session.state.epoch and not conversation.session.store_down:
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(settings.timeout):
                    await self._load(session, space, vectors, searched)
        known = [vectors[message.id] for message in searched if message.id in vectors]
        progress = f"{len(known):,} of {len(searched):,} messages have vectors so far" + f" ({held.problem})" * bool(
            held.problem
        )
        if not known:
            raise Unavailable(progress)
        # The last turn is still in the window, and its vectors may well be on their way.
        if held.problem or any(m.id not in vectors and _spans(m) for m in searched[: max(searched[-1].turn_start, 0)]):
            inquiry.notes.append(progress)
        query = await inquiry.vector(settings, text)
        if len(query) != known[0].shape[1]:
            raise Unavailable(
                "the model's vectors differ from the stored ones. Set `embeddings.version` to embed again"
            )
        return Meaning(query, vectors, settings.min_similarity)

    async def _load(self, session: str, space: str, vectors: dict[str, Singles], thread: Thread) -> None:
        """Reads what another replica, or this one before a restart, has made."""
        ids, stored = [m.id for m in thread if m.id not in vectors], message_vectors.c
        query = select(stored.message, stored.passages, stored.vectors).where(
            stored.session == session, stored.space == space
        )
        for start in range(0, len(ids), _READ_AT_ONCE):
            rows = await self._database.rows(query.where(stored.message.in_(ids[start : start + _READ_AT_ONCE])))
            vectors.update((row.message, unpacked(row.vectors, row.passages)) for row in rows)


def _spans(message: Message) -> Sequence[Span]:
    """Those that are embedded."""
    return message.derived("embedded spans", lambda: spans(message) if message.tokens <= _LONGEST_MESSAGE else ())


def _batch(messages: Iterator[Message], size: int) -> list[Message]:
    batch = []
    for message in messages:
        batch.append(message)
        if (size := size - len(_spans(message))) <= 0:
            break
    return batch


async def _reranked(inquiry: Inquiry, settings: RerankSettings, recall: Recall) -> Recall:
    candidates = recall.hits[: settings.candidates]
    texts = [inquiry.thread[hit.position].full_text[slice(*hit.span)] for hit in candidates]
    verdicts = await inquiry.verdicts(settings, recall.query, texts)
    order = reordered([hit.score for hit in candidates], verdicts, settings.min_score)
    return replace(recall, hits=[replace(candidates[n], score=score) for n, score in order], reranked=True)
