"""Runs a request's searches. Whatever fails here degrades the context, says so, and fails no request."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from msgspec.structs import replace

from gateway.config.live import LiveConfig
from gateway.config.loader import Config
from gateway.core.jobs import JobQueue
from gateway.core.tasks import Tasks
from gateway.knowledge.lookup import Lookup, open_to
from gateway.memory.reader import MemoryReader, memory_reader
from gateway.memory.search import MemorySearch
from gateway.retrieval.history import HistorySearch, by_words
from gateway.retrieval.turns import Turns
from gateway.search_models.client import Account, Models
from gateway.search_models.inquiry import Inquiry
from gateway.sessions.conversation import Conversation
from gateway.sessions.request import ClientRequest
from gateway.sessions.search_cache import CachedSearch, SearchCache
from gateway.store.database import Database, StoreError
from gateway.store.rows import Rows
from gateway.store.state import SessionState
from gateway.store.store import Store
from gateway.store.writer import Write
from gateway.upstreams.pool import Upstreams
from policies.knowledge.index import CollectionIndex
from policies.knowledge.search import DocumentSearch
from policies.layers.plan_input import PlanInput
from policies.memory.search import Found
from policies.memory.turns import stamp_of
from policies.memory.words import Words
from policies.retrieval.index import Hit, Recall
from policies.schema.policy import Policy
from policies.schema.search import KnowledgeSettings, PastChatsSettings, RetrievalSettings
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
    def __init__(self, store: Store, upstreams: Upstreams, count: Count, chats: Database | None = None) -> None:
        """`chats` holds users' memories, if the store does not."""
        self._chats = chats or store.database
        self._store, self.models = store, Models(upstreams)
        self.lookup, self.history = Lookup(store, self.models), HistorySearch(store.database, self.models)
        self.turns = Turns(store.database, self.lookup.library)
        self.memories = MemorySearch()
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

    def searches(
        self, request: ClientRequest, conversation: Conversation, policy: Policy, *, preview: bool
    ) -> "Searches":
        return Searches(self, request, conversation, policy, self.memory_reader(request, conversation, policy), preview)

    def memory_reader(self, request: ClientRequest, conversation: Conversation, policy: Policy) -> MemoryReader | None:
        return memory_reader(self._chats, request, conversation, policy)

    async def search_for(
        self, request: ClientRequest, conversation: Conversation, inputs: PlanInput, query: str
    ) -> tuple[Recall, DocumentSearch, Found]:
        """The whole thread, the policy's collections and the other chats, for a query that the model has written."""
        policy, new = inputs.policy, request.dialect.messages.new
        # Searches go by the newest turn, so the query becomes one.
        thread = extend(conversation.thread, [new("assistant", "."), new("user", f"{query}?")], inputs.count)
        asking, account = replace(conversation, thread=thread), _account(request, policy)
        inquiry, documents = Inquiry(self.models, account, thread), DocumentSearch()
        retrieval = (policy.retrieval or RetrievalSettings()).model_copy(update={"rewrite": None})
        recall = await self.history.search(inquiry, retrieval, request.identity.key, asking)
        if policy.knowledge and (allowed := _collections(request, policy)):
            documents = await self.lookup.search(
                inquiry, policy.knowledge.model_copy(update={"rewrite": None}), allowed
            )
        found = Found()
        if policy.past_chats and (reader := self.memory_reader(request, conversation, policy)):
            with suppress(StoreError):
                found = await self.memories.search(
                    reader, inquiry, policy.past_chats.model_copy(update={"rewrite": None})
                )
        conversation.session.cached.search.calls += account.take_calls()
        return recall, documents, found

    async def indexes_for(self, request: ClientRequest, policy: Policy) -> dict[str, CollectionIndex]:
        return (await self.lookup.library.indexes(_collections(request, policy), patient=False))[0]

    def after_turn(
        self, request: ClientRequest, conversation: Conversation, policy: Policy, thread: Thread, state: SessionState
    ) -> None:
        held, key = conversation.session.cached.search, request.identity.key
        if held.turns and (rows := self.turns.rows_after(held, thread)):
            self._writes.start(self.turns.store(key, state.epoch, rows))
        self._record(request, state.epoch, held)
        settings = policy.retrieval.embeddings if policy.retrieval else None
        if not settings or not held.nearly_cut or conversation.side_request or time.monotonic() < held.not_before:
            return

        async def embed() -> None:
            account = _account(request, policy)
            await self.history.embed(account, settings, key, state.epoch, held, thread)
            held.calls += account.take_calls()
            self._record(request, state.epoch, held)

        self._embedding_jobs.submit(key, embed, tenant=request.identity.tenant, slots=_EMBEDDED_AT_ONCE)

    def _record(self, request: ClientRequest, epoch: str, held: SearchCache) -> None:
        if held.calls:
            self._writes.start(
                self._store.write_if_up(Write(request.identity, epoch, request.at, Rows(model_calls=held.calls)))
            )
            held.calls = []

    async def _prepare(self, config: Config) -> None:
        policies = config.router.policies
        for layer in filter(
            None, (layer for p in policies.values() for layer in (p.retrieval, p.knowledge, p.past_chats))
        ):
            for option in (layer.embeddings, layer.rerank):
                if option and not option.model:
                    self.models.local.load(option.local, config.folder)
        layers = {name: policy.knowledge for name, policy in policies.items() if policy.knowledge}
        if not layers:
            return
        named = {name for layer in layers.values() for name in layer.collections}
        indexes, _, _ = await self.lookup.library.indexes(named, patient=False)
        for policy, settings in layers.items():
            for name in settings.collections:
                if settings.embeddings and name in indexes:
                    account = Account(config, policy)
                    self.lookup.embedding.follow(name, indexes[name], settings.embeddings, account, embed=True)


@dataclass
class Searches:
    """One request's searches. A preview calls no remote model."""

    searcher: Searcher
    request: ClientRequest
    conversation: Conversation
    policy: Policy
    reader: MemoryReader | None
    preview: bool
    notes: list[Explanation] = field(default_factory=list)
    """On what is degraded."""

    async def history(self, settings: RetrievalSettings) -> Recall | None:
        if not settings.uses_models:
            return await by_words(self.conversation)
        key, history = self.request.identity.key, self.searcher.history
        # Hits are stored as plain lists, so those that were stored with other fields must not be found.
        shape = digest(settings.model_dump_json(), *Hit.__struct_fields__)
        found = await self._run(
            "retrieval", shape, lambda asked: history.search(asked, settings, key, self.conversation)
        )
        return found if isinstance(found, Recall) else None

    async def collections(self, settings: KnowledgeSettings) -> Mapping[str, CollectionIndex]:
        allowed = open_to(self.request.config, self.request.identity.tenant, settings.collections)
        return (await self.searcher.lookup.library.indexes(allowed, patient=self.preview))[0] if allowed else {}

    async def documents(self, settings: KnowledgeSettings, leave_out: Sequence[str]) -> DocumentSearch:
        allowed = open_to(self.request.config, self.request.identity.tenant, settings.collections)
        if not (names := [name for name in allowed if name not in leave_out]):
            return DocumentSearch(note=because("sent_whole" if leave_out else "collections_closed"))
        shape, lookup = digest(settings.model_dump_json(), *names), self.searcher.lookup
        found = await self._run("knowledge", shape, lambda asked: lookup.search(asked, settings, names))
        return found if isinstance(found, DocumentSearch) else DocumentSearch()

    async def words(self, tokens: int, until: float | None) -> Words:
        if self.reader is None:
            return Words()
        try:
            until = self.reader.until if until is None else stamp_of(until)
            return await replace(self.reader, until=until).words(tokens)
        except StoreError as error:
            self.notes.append(because("of_layer", "past_chats", str(error)))
            return Words()

    async def other_chats(self, settings: PastChatsSettings) -> Found:
        if self.reader is None:
            return Found()
        inquiry, found = self._inquiry(), Found()
        try:
            found = await self.searcher.memories.search(self.reader, inquiry, settings)
        except StoreError as error:
            inquiry.notes.append(str(error))
        self._note("past_chats", inquiry.notes, inquiry)
        return found

    @cached_property
    def _inquiry(self) -> Callable[[], Inquiry]:
        """The searches share an account, and a model's rewrite of the question."""
        account = replace(_account(self.request, self.policy), preview=self.preview)
        return partial(
            Inquiry, self.searcher.models, account, self.conversation.thread, patient=self.preview, shared={}
        )

    async def _run(self, layer: str, shape: str, search: Search) -> Recall | DocumentSearch | None:
        if question(self.conversation.thread) is None:
            return None
        inquiry, turns = self._inquiry(), self.searcher.turns

        async def run() -> CachedSearch:
            return CachedSearch(await search(inquiry), tuple(inquiry.notes))

        try:
            searched = await turns.searched(self.request, self.conversation, shape, run, preview=self.preview)
        except Exception:
            log.exception("a search failed")
            searched = CachedSearch(None, (because("search_failed"),))
        self._note(layer, searched.notes, inquiry)
        return searched.result

    def _note(self, layer: str, notes: Sequence[Explanation], inquiry: Inquiry) -> None:
        unrecorded = self.conversation.session.cached.search.calls
        unrecorded[:] = (unrecorded + inquiry.account.take_calls())[-_MOST_UNRECORDED:]
        self.notes += (because("of_layer", layer, note) for note in notes)


def _account(request: ClientRequest, policy: Policy) -> Account:
    name = next((name for name, other in request.config.router.policies.items() if other is policy), "")
    return Account(request.config, name, request.requester(policy))


def _collections(request: ClientRequest, policy: Policy) -> list[str]:
    return open_to(request.config, request.identity.tenant, policy.knowledge.collections if policy.knowledge else ())
