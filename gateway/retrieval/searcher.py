"""Runs a request's searches. Whatever fails here degrades the context, says so, and fails no request."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from gateway.config.live import LiveConfig
from gateway.config.loader import Config
from gateway.core.jobs import JobQueue
from gateway.core.tasks import Tasks
from gateway.knowledge.lookup import Lookup, open_to
from gateway.retrieval.history import HistorySearch, by_words
from gateway.retrieval.turns import Turns
from gateway.search_models.client import Account, Models
from gateway.search_models.inquiry import Inquiry
from gateway.sessions.conversation import Conversation
from gateway.sessions.request import ClientRequest
from gateway.sessions.search_cache import CachedSearch, SearchCache
from gateway.store.rows import Rows
from gateway.store.state import SessionState
from gateway.store.store import Store
from gateway.store.writer import Write
from gateway.upstreams.pool import Upstreams
from policies.knowledge.index import CollectionIndex
from policies.knowledge.search import DocumentSearch
from policies.layers.knowledge import whole_collections
from policies.layers.plan_input import PlanInput
from policies.planner.plan import may_be_cut
from policies.retrieval.index import Hit, Recall
from policies.schema.policy import Policy
from policies.schema.search import RetrievalSettings
from policies.text.jsontext import digest
from policies.text.reasons import Explanation, because
from policies.text.tokens import Count
from policies.thread.messages import Thread, extend, question

log = logging.getLogger(__name__)

_POLL = 1.0
_EMBEDDED_AT_ONCE = 4
_MOST_UNRECORDED = 50

Search = Callable[[Inquiry], Awaitable[Recall | DocumentSearch]]


class Searcher:
    def __init__(self, store: Store, upstreams: Upstreams, count: Count) -> None:
        self._store, self.models = store, Models(upstreams)
        self.lookup, self._history = Lookup(store, self.models), HistorySearch(store.database, self.models)
        self._turns = Turns(store.database, self.lookup.library)
        self._writes, self._embedding_jobs = Tasks(), JobQueue()

    async def run(self, config: LiveConfig) -> None:
        """Loads what the policies name before any request needs it, and follows changes."""
        while True:
            await self._prepare(config.current)
            self.lookup.library.forget_idle()
            self.lookup.embedding.forget_idle()
            await asyncio.sleep(_POLL)

    async def close(self) -> None:
        await self._embedding_jobs.close()
        await self._writes.finish()
        await self.lookup.close()
        await self.models.close()

    async def gather(
        self, request: ClientRequest, conversation: Conversation, inputs: PlanInput, *, preview: bool
    ) -> tuple[PlanInput, tuple[Explanation, ...]]:
        """The inputs with their search results, and notes on what is degraded. A preview calls no remote model."""
        retrieval, knowledge = inputs.policy.retrieval, inputs.policy.knowledge
        searches: dict[str, tuple[str, Search]] = {}
        if (allowed := _collections(request, inputs.policy)) and knowledge and knowledge.whole:
            shelves, _, _ = await self.lookup.library.shelves(allowed, patient=preview)
            inputs = replace(inputs, collections=whole_collections(inputs, shelves))
        if retrieval and retrieval.embeddings and not preview:
            conversation.session.cached.search.nearly_cut = may_be_cut(replace(inputs, budget=inputs.budget // 2))
        if retrieval and may_be_cut(inputs):
            if retrieval.uses_models:
                # Hits are stored as plain lists, so those that were stored with other fields must not be found.
                searches["retrieval"] = (
                    digest(retrieval.model_dump_json(), *Hit.__struct_fields__),
                    lambda inquiry: self._history.search(inquiry, retrieval, request.identity.key, conversation),
                )
            else:
                inputs = replace(inputs, recall=await by_words(conversation))
        if knowledge and (allowed := [name for name in allowed if name not in inputs.collections]):
            searches["knowledge"] = (
                digest(knowledge.model_dump_json(), *allowed),
                lambda inquiry: self.lookup.search(inquiry, knowledge, allowed),
            )
        elif knowledge:
            note = because("sent_whole") if inputs.collections else because("collections_closed")
            inputs = replace(inputs, documents=DocumentSearch(note=note))
        if not searches or question(conversation.thread) is None:
            return inputs, ()

        account = replace(_account(request, inputs.policy), preview=preview)
        inquiry = partial(Inquiry, self.models, account, conversation.thread, patient=preview, shared={})
        results = await asyncio.gather(
            *(self._searched(request, conversation, inquiry(), *search) for search in searches.values())
        )
        unrecorded = conversation.session.cached.search.calls
        unrecorded[:] = (unrecorded + account.take_calls())[-_MOST_UNRECORDED:]
        notes: list[Explanation] = []
        for layer, searched in zip(searches, results, strict=True):
            notes += (because("of_layer", layer, note) for note in searched.notes)
            if isinstance(searched.result, Recall):
                inputs = replace(inputs, recall=searched.result)
            elif searched.result is not None:
                inputs = replace(inputs, documents=searched.result)
        return inputs, tuple(notes)

    async def search_for(
        self, request: ClientRequest, conversation: Conversation, inputs: PlanInput, query: str
    ) -> tuple[Recall, DocumentSearch]:
        """The whole thread and the policy's collections, for a query that the model has written."""
        policy, new = inputs.policy, request.dialect.messages.new
        # Searches go by the newest turn, so the query becomes one.
        thread = extend(conversation.thread, [new("assistant", "."), new("user", f"{query}?")], inputs.count)
        asking, account = replace(conversation, thread=thread), _account(request, policy)
        inquiry, documents = Inquiry(self.models, account, thread), DocumentSearch()
        retrieval = (policy.retrieval or RetrievalSettings()).model_copy(update={"rewrite": None})
        recall = await self._history.search(inquiry, retrieval, request.identity.key, asking)
        if policy.knowledge and (allowed := _collections(request, policy)):
            documents = await self.lookup.search(
                inquiry, policy.knowledge.model_copy(update={"rewrite": None}), allowed
            )
        conversation.session.cached.search.calls += account.take_calls()
        return recall, documents

    async def shelves_for(self, request: ClientRequest, policy: Policy) -> dict[str, CollectionIndex]:
        return (await self.lookup.library.shelves(_collections(request, policy), patient=False))[0]

    def after_turn(
        self, request: ClientRequest, conversation: Conversation, policy: Policy, thread: Thread, state: SessionState
    ) -> None:
        held, key = conversation.session.cached.search, request.identity.key
        if held.turns and (rows := self._turns.rows_after(held, thread)):
            self._writes.start(self._turns.store(key, state.epoch, rows))
        self._record(request, state.epoch, held)
        settings = policy.retrieval.embeddings if policy.retrieval else None
        if not settings or not held.nearly_cut or conversation.side_request or time.monotonic() < held.not_before:
            return

        async def embed() -> None:
            account = _account(request, policy)
            await self._history.embed(account, settings, key, state.epoch, held, thread)
            held.calls += account.take_calls()
            self._record(request, state.epoch, held)

        self._embedding_jobs.submit(key, embed, tenant=request.identity.tenant, slots=_EMBEDDED_AT_ONCE)

    async def _searched(
        self, request: ClientRequest, conversation: Conversation, inquiry: Inquiry, shape: str, search: Search
    ) -> CachedSearch:
        async def run() -> CachedSearch:
            return CachedSearch(await search(inquiry), tuple(inquiry.notes))

        try:
            return await self._turns.searched(request, conversation, shape, run, preview=inquiry.account.preview)
        except Exception:
            log.exception("a search failed")
            return CachedSearch(None, (because("search_failed"),))

    def _record(self, request: ClientRequest, epoch: str, held: SearchCache) -> None:
        if held.calls:
            self._writes.start(
                self._store.write_if_up(Write(request.identity, epoch, request.at, Rows(model_calls=held.calls)))
            )
            held.calls = []

    async def _prepare(self, config: Config) -> None:
        policies = config.router.policies
        for layer in filter(None, (layer for p in policies.values() for layer in (p.retrieval, p.knowledge))):
            for option in (layer.embeddings, layer.rerank):
                if option and not option.model:
                    self.models.local.load(option.local, config.folder)
        layers = {name: policy.knowledge for name, policy in policies.items() if policy.knowledge}
        if not layers:
            return
        named = {name for layer in layers.values() for name in layer.collections}
        shelves, _, _ = await self.lookup.library.shelves(named, patient=False)
        for policy, settings in layers.items():
            for name in settings.collections:
                if settings.embeddings and name in shelves:
                    account = Account(config, policy)
                    self.lookup.embedding.follow(name, shelves[name], settings.embeddings, account, embed=True)


def _account(request: ClientRequest, policy: Policy) -> Account:
    name = next((name for name, other in request.config.router.policies.items() if other is policy), "")
    return Account(request.config, name, request.requester(policy))


def _collections(request: ClientRequest, policy: Policy) -> list[str]:
    return open_to(request.config, request.identity.tenant, policy.knowledge.collections if policy.knowledge else ())
