"""Searches a user's memories, by words and, if the policy has the models, by meaning."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from cachetools import LRUCache
from msgspec.structs import replace

from gateway.core.tasks import computed
from gateway.memory.reader import MemoryReader
from gateway.search_models.client import space_of
from gateway.search_models.inquiry import Inquiry
from gateway.search_models.local import Unavailable
from gateway.search_models.replies import unpacked
from policies.memory.search import MOST_TERMS, WINDOW, Found, Hit, hits_in, postings_of, scored
from policies.retrieval.query import Query, read
from policies.schema.search import EmbeddingSettings, PastChatsSettings, RerankSettings
from policies.text.bm25 import Singles
from policies.text.fusion import reordered

_CANDIDATES, _LANGUAGES = 40, 3
_VECTOR_BYTES = 64 * 2**20
_RERANKED_CHARACTERS = 2000


class MemorySearch:
    def __init__(self) -> None:
        self._vectors: LRUCache[tuple[str, str, int], bytes] = LRUCache(_VECTOR_BYTES, getsizeof=len)

    async def search(self, reader: MemoryReader, inquiry: Inquiry, settings: PastChatsSettings) -> Found:
        window = await reader.window()
        if all(row.session == reader.own for row in window) and len(window) < WINDOW:
            return Found()
        query = read(inquiry.thread, await inquiry.rewritten(settings.rewrite), languages_in(window))
        similarities: Mapping[int, Singles] = {}
        if settings.embeddings and query.weights:
            with inquiry.optional("embeddings"):
                similarities = await self._similarities(reader, window, inquiry, settings.embeddings, query.text)
        least = settings.embeddings.min_similarity if settings.embeddings else 0
        found = Found(await hits_for(reader, window, _weights(query), _CANDIDATES, similarities, least), query.reach)
        if settings.rerank and len(found.hits) > 1:
            with inquiry.optional("the reranker"):
                found = await _reranked(inquiry, settings.rerank, found, query.text)
        return found

    async def _similarities(
        self, reader: MemoryReader, window: Sequence[Any], inquiry: Inquiry, settings: EmbeddingSettings, text: str
    ) -> dict[int, Singles]:
        space = space_of(inquiry.account.config, settings)
        # A memory's `space` ends with its anchor, so vectors that were made for another reply are not found here.
        keys = {row.stamp: (row.session, row.space, row.stamp) for row in window if row.space.startswith(space)}
        held = {stamp: self._vectors[key] for stamp, key in keys.items() if key in self._vectors}
        for stamp, data in (await reader.vectors(keys.keys() - held.keys())).items():
            held[stamp] = self._vectors[keys[stamp]] = data
        if not held:
            raise Unavailable("the user's other chats have no vectors so far")
        query = await inquiry.vector(settings, text)
        size = len(query) * np.dtype(np.float16).itemsize
        if any(len(data) % size for data in held.values()):
            raise Unavailable(
                "the model's vectors differ from the stored ones. Set `embeddings.version` to embed again"
            )
        return await computed(lambda: {s: unpacked(v, len(v) // size) @ query for s, v in held.items()}, long=True)


def languages_in(window: Sequence[Any]) -> list[str]:
    return list(dict.fromkeys(row.language for row in reversed(window)))[:_LANGUAGES] or ["english"]


async def hits_for(
    reader: MemoryReader,
    window: Sequence[Any],
    query: Mapping[str, float],
    most: int,
    similarities: Mapping[int, Singles] = {},
    least_similarity: float = 0,
) -> list[Hit]:
    """Memories that are still waiting for the indexer are read whole, so the result does not depend on it."""
    if not query:
        return []
    terms, own = list(query)[:MOST_TERMS], {row.stamp for row in window if row.session == reader.own}
    postings = await reader.postings(terms)
    waiting = [row.stamp for row in window if not row.is_indexed and row.stamp not in own]
    unindexed = await reader.memories(waiting)
    new = await computed(lambda: {memory.stamp: postings_of(memory) for memory in unindexed}, long=len(unindexed) > 4)
    for term, found in postings.items():
        indexed = [posting for posting in found if posting[0] not in new and posting[0] not in own]
        postings[term] = indexed + [(stamp, held[term]) for stamp, held in new.items() if term in held]
    stamps = [row.stamp for row in window if row.stamp not in own] or [0]
    others = {stamp: closeness for stamp, closeness in similarities.items() if stamp not in own}
    scores = scored(query, postings, stamps, others, least_similarity)
    candidates = await reader.memories(scores.best(most))
    return await computed(lambda: hits_in(candidates, scores), long=len(candidates) > 4)


def _weights(query: Query) -> dict[str, float]:
    """The most telling first, as far as that is known without the index: long terms are the rare ones."""
    weights = query.weights | (query.request.weights if query.request else {})
    asked = query.request.weights if query.request else {}
    return dict(sorted(weights.items(), key=lambda pair: (pair[0] not in asked, -pair[1], -len(pair[0]))))


async def _reranked(inquiry: Inquiry, settings: RerankSettings, found: Found, query: str) -> Found:
    candidates = found.hits[: settings.candidates]
    verdicts = await inquiry.verdicts(settings, query, [hit.text[:_RERANKED_CHARACTERS] for hit in candidates])
    order = reordered([hit.score for hit in candidates], verdicts, settings.min_score)
    return replace(found, hits=[replace(candidates[n], score=score) for n, score in order], reranked=True)
