"""An operator's search: any collection, with the options of a policy, and every candidate with its score."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from gateway.config.loader import Config
from gateway.config.validation import unknown
from gateway.core.errors import OperatorError
from gateway.knowledge.lookup import Lookup
from gateway.search_models.client import Account, Models
from gateway.search_models.inquiry import Inquiry
from gateway.search_models.local import Unavailable
from policies.dialects.known import CHAT
from policies.schema.search import KnowledgeSettings
from policies.text.jsontext import Json
from policies.thread.messages import extend


async def settings_for(
    lookup: Lookup, config: Config, collections: Sequence[str], policy: str | None, *, embedding: bool = False
) -> tuple[str, KnowledgeSettings]:
    """Those of `policy`, else of the first policy that has the collections, the default one first. Else BM25 alone.

    With `embedding`, the policies that have `embeddings` come first.
    """
    policies, catalogue = config.router.policies, lookup.library.catalogue
    if policy is not None and policy not in policies:
        raise OperatorError(unknown("policy", policy, policies))
    for name in collections:
        await catalogue.require(name)
    searching = {name: policies[name].knowledge for name in (config.router.default, *policies)}
    by_meaning = [name for name, settings in searching.items() if embedding and settings and settings.embeddings]
    for name in [policy] if policy else [*by_meaning, *searching]:
        if (settings := policies[name].knowledge) and (policy or set(collections) <= set(settings.collections)):
            return name, settings.model_copy(update={"collections": tuple(collections) or settings.collections})
    if policy:
        raise OperatorError(f'the policy "{policy}" has no `knowledge` layer.')
    if not (names := collections or sorted(await catalogue.revisions())):
        raise OperatorError("there are no documents yet. Add some with `ctxmode kb add`.")
    return "", KnowledgeSettings(collections=tuple(names))


async def search(
    lookup: Lookup,
    models: Models,
    config: Config,
    text: str,
    collections: Sequence[str],
    policy: str | None,
    limit: int,
) -> Json:
    name, settings = await settings_for(lookup, config, collections, policy)
    thread = extend((), [CHAT.messages.new("user", text)], len)
    inquiry = Inquiry(models, Account(config, name), thread, patient=True)
    for option in filter(None, (settings.embeddings, settings.rerank)):
        # A model that cannot be loaded is noted when the search comes to use it.
        with suppress(Unavailable):
            await models.prepare(config, option)
    found = await lookup.search(inquiry, settings, settings.collections)
    hits = [
        {
            "collection": hit.collection,
            "document": hit.document.name,
            "headings": hit.document.headings[(passage := hit.document.passage(hit.passage)).section],
            "page": passage.page or None,
            "source": hit.document.source(hit.passage),
            "score": round(hit.score, 3),
            "relevant": rank < found.relevant,
            "text": hit.document.quoted(hit.passage),
        }
        for rank, hit in enumerate(found.hits[:limit])
    ]
    return {
        "policy": name or None,
        "collections": settings.collections,
        "notes": [str(note) for note in (found.note, *inquiry.notes)],
        "hits": hits,
    }


async def embed(
    lookup: Lookup, config: Config, collections: Sequence[str], policy: str | None, progress: Callable[[int, int], None]
) -> int:
    """Returns how many passages there are, once all have vectors."""
    name, settings = await settings_for(lookup, config, collections, policy, embedding=True)
    if settings.embeddings is None:
        raise OperatorError("no policy asks for vectors of these documents. Add `embeddings` to its `knowledge` layer.")
    indexes, notes, _ = await lookup.library.indexes(settings.collections, patient=True)
    if notes:
        raise OperatorError(f"{notes[0]}.")
    total, account = sum(map(len, indexes.values())), Account(config, name)
    while True:
        jobs = [lookup.embedding.follow(*held, settings.embeddings, account, embed=True) for held in indexes.items()]
        progress(done := sum(job.vectors.known for job in jobs), total)
        if problem := next((job.problem for job in jobs if job.failures), None):
            raise OperatorError(f"embedding stopped at {done:,} of {total:,} passages: {problem}.")
        if done == total and not lookup.embedding.is_busy:
            return total
        await asyncio.sleep(0.1)
