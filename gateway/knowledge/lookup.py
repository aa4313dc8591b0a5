"""One search of the documents, the same for a request, `kb search` and the admin API."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from gateway.config.loader import Config
from gateway.core.tasks import computed
from gateway.knowledge.library import Library
from gateway.knowledge.vector_jobs import Embedding
from gateway.search_models.client import Models
from gateway.search_models.inquiry import Inquiry
from gateway.search_models.local import Unavailable
from gateway.store.store import Store
from policies.knowledge.index import CollectionIndex
from policies.knowledge.search import CANDIDATES, DocumentSearch, find, languages_of
from policies.retrieval.query import read
from policies.schema.search import EmbeddingSettings, RerankSettings, Search
from policies.text.bm25 import Singles
from policies.text.fusion import reordered
from policies.text.reasons import because

_MANY_PASSAGES = 20_000
_LEAST_RERANKED = 3


def open_to(config: Config, tenant: str, collections: Sequence[str]) -> list[str]:
    limits = {name: entry.tenants for name, entry in config.settings.collections.items()}
    return [name for name in dict.fromkeys(collections) if (only := limits.get(name)) is None or tenant in only]


class Lookup:
    def __init__(self, store: Store, models: Models) -> None:
        self.library, self.embedding = Library(store), Embedding(store, models)

    async def close(self) -> None:
        await self.library.close()
        await self.embedding.close()

    async def search(self, inquiry: Inquiry, settings: Search, collections: Sequence[str]) -> DocumentSearch:
        if not (query := read(inquiry.thread)).weights:
            inquiry.notes += self.library.notes_on_missing(collections)
            return find({}, query)
        indexes, notes, partial = await self.library.indexes(collections, patient=inquiry.patient)
        inquiry.notes += notes
        size, similarities, least = sum(map(len, indexes.values())), None, 0.0
        rewritten = await inquiry.rewritten(settings.rewrite) if size else None
        if rewritten or languages_of(indexes) != ["english"]:
            query = read(inquiry.thread, rewritten, languages_of(indexes))
        if size and settings.embeddings:
            with inquiry.optional("embeddings"):
                least = settings.embeddings.min_similarity
                similarities = await self._similarities(inquiry, settings.embeddings, indexes, query.text)
        limit = max(CANDIDATES, settings.passages or 0, settings.rerank.candidates if settings.rerank else 0)
        found = await computed(lambda: find(indexes, query, similarities, least, limit), long=size > _MANY_PASSAGES)
        if settings.rerank and found.hits and (found.relevant or settings.rerank.min_score is not None):
            with inquiry.optional("the reranker"):
                found = await _reranked(inquiry, settings.rerank, found, query.text, asks=query.asks)
        # The model is not told that the documents say nothing when some of them were not read.
        return replace(found, unanswered=found.unanswered and not partial, note=inquiry.with_query(found.note))

    async def _similarities(
        self, inquiry: Inquiry, settings: EmbeddingSettings, indexes: Mapping[str, CollectionIndex], text: str
    ) -> Singles:
        jobs = {
            name: self.embedding.follow(name, index, settings, inquiry.account, embed=False)
            for name, index in indexes.items()
        }
        await self.embedding.loaded(jobs, patient=inquiry.patient)
        behind = [
            f'{job.vectors.known:,} of {len(indexes[name]):,} passages of "{name}" have vectors so far'
            + f" ({job.problem})" * bool(job.problem)
            for name, job in jobs.items()
            if job.vectors.known < len(indexes[name])
        ]
        if not any(job.vectors.known for job in jobs.values()):
            raise Unavailable("; ".join(behind))
        inquiry.notes += behind
        vector = await inquiry.vector(settings, text)
        return await computed(
            lambda: np.concatenate([job.vectors.similarities(indexes[name], vector) for name, job in jobs.items()]),
            long=sum(map(len, indexes.values())) > _MANY_PASSAGES // 10,
        )


async def _reranked(
    inquiry: Inquiry, settings: RerankSettings, found: DocumentSearch, query: str, *, asks: bool
) -> DocumentSearch:
    candidates = found.hits[: settings.candidates]
    verdicts = await inquiry.verdicts(settings, query, [hit.document.with_headings(hit.passage) for hit in candidates])
    order = reordered([hit.score for hit in candidates], verdicts, None)
    if settings.min_score is None:
        relevant = min(max(found.relevant, _LEAST_RERANKED), len(order), settings.keep)
    else:
        relevant = min(sum(verdict >= settings.min_score for verdict in verdicts), settings.keep)
    hits = [candidates[n]._replace(score=score) for n, score in order]
    note = because("reranked_passages", relevant, len(hits))
    return replace(
        found, hits=hits, relevant=relevant, unanswered=asks and not relevant, note=note, reranked=True, by_meaning=True
    )
