"""A gateway without a socket or a disk: the proxy's own routing, gathering, planning and summary schedule."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.loader import Config
from gateway.core.bundled import load_counter
from gateway.evaluation.offline import RecordedLimits, SilentSummariser
from gateway.evaluation.scratch import ScratchStore
from gateway.evaluation.warmup import Warmup
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.commit import Commit
from gateway.pipeline.memory_jobs import MemoryJobs
from gateway.pipeline.planning import Planner
from gateway.pipeline.summariser import Summariser
from gateway.pipeline.summary_jobs import SummaryJobs
from gateway.retrieval.searcher import Searcher
from gateway.sessions.cache import SessionCache
from gateway.sessions.request import ClientRequest
from gateway.sessions.resolver import Resolver
from gateway.store.store import Store, open_store
from gateway.upstreams.pool import Upstreams
from policies.candidates import Pin
from policies.text.jsontext import Json
from policies.text.tokens import Count

AS_ROUTED = "(as routed)"
_MEMORY = 2**40


class Bench(Struct, frozen=True):
    """What all the sandboxes of one run share."""

    config: Config
    count: Count
    store: Store
    """Read for documents, profiles and recorded sessions. An empty one where none of those is needed."""
    spare: Store
    """An empty one, for what a run writes."""
    upstreams: Upstreams
    limits: RecordedLimits
    searcher: Searcher
    warmup: Warmup
    call_models: bool


@asynccontextmanager
async def open_bench(
    config: Config, *, real_store: bool, call_models: bool = False, asks: bool = False, real_chats: bool = False
) -> AsyncIterator[Bench]:
    """Only with `call_models` or `asks` does anything go to an upstream, even a question about its window.

    Users' other chats are those that the run plays, or with `real_chats` those of the store.
    """
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ctxmode-"))
        spare = await stack.enter_async_context(open_store(f"sqlite:///{folder}/spare.db"))
        store = await stack.enter_async_context(open_store(config.store, create=False)) if real_store else spare
        count, upstreams = load_counter(), Upstreams()
        stack.push_async_callback(upstreams.close)
        limits, searcher = (
            RecordedLimits(upstreams, may_ask=call_models or asks),
            Searcher(store, upstreams, count, (store if real_chats else spare).database),
        )
        stack.push_async_callback(limits.close)
        stack.push_async_callback(searcher.close)
        warmup = Warmup(spare, searcher.models, call_models=call_models)
        yield Bench(config, count, store, spare, upstreams, limits, searcher, warmup, call_models)


class Sandbox:
    """Plays one conversation at a time, under `policy` or as the config routes it."""

    def __init__(self, bench: Bench, policy: str | None) -> None:
        self.name, self._policy, self._bench = policy or AS_ROUTED, policy, bench
        self.store = ScratchStore(bench.spare, bench.store)
        summariser = Summariser if bench.call_models else SilentSummariser
        self._summaries = SummaryJobs(self.store, summariser(bench.upstreams, bench.limits, bench.count))
        self._memories = MemoryJobs(self.store, bench.searcher.models, remote_models=bench.call_models)
        self.begin()

    def begin(self, struck: tuple[str, ...] = ()) -> None:
        """Forgets the conversation before."""
        bench = self._bench
        self.store.begin(struck)
        self._cache = SessionCache(_MEMORY)
        self._conversations = Resolver(self.store, self._cache, bench.count)
        self._planner = Planner(self.store, self._conversations, bench.limits, bench.searcher, bench.count)

    async def end(self) -> None:
        """Does the work that a server would do once the conversation has gone quiet."""
        self._summaries.hurry()
        await self._summaries.finish()

    async def plan(self, request: ClientRequest, pins: Sequence[Pin] = ()) -> Attempt:
        """Leaves the session where it was, until `answer`."""
        self.store.pins, request = list(pins), replace(request, policy=self._policy or request.policy)
        attempt = await self._planner.first_attempt(request, preview=True)
        cached, call_models = attempt.conversation.session.cached, self._bench.call_models
        self._cache.keep(request.identity.key, cached)
        # Only a preview waits for documents to load, and only a plan says which policy's models are needed.
        if await self._bench.warmup.ready(attempt) or call_models:
            # A file's requests all have one time, which would make a repeated question look like a second attempt.
            if attempt.conversation.thread and attempt.conversation.thread[-1].awaits_reply:
                cached.search.turns.clear()
            attempt = await self._planner.first_attempt(request, preview=not call_models)
        return attempt

    async def answer(self, attempt: Attempt, reply: list[Json]) -> None:
        """Ends the turn at the time of its request, and lets the summariser finish before the next."""
        commit = Commit(self.store, self._cache, attempt, attempt.request.at)
        await commit.prepare(reply)
        await commit.write([self._summaries.after_turn, self._memories.after_turn])
        await self._summaries.finish()
        await self._memories.finish()
