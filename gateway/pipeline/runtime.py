"""The parts of a running gateway, put together and taken apart in the right order."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from gateway.config.live import LiveConfig
from gateway.core.bundled import load_counter
from gateway.core.tasks import Tasks
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.memory_jobs import MemoryJobs
from gateway.pipeline.planning import Planner
from gateway.pipeline.recorder import Recorder
from gateway.pipeline.summariser import Summariser
from gateway.pipeline.summary_jobs import SummaryJobs
from gateway.pipeline.tracing import Tracing, tracing_from_environment
from gateway.retrieval.searcher import Searcher
from gateway.sessions.cache import SessionCache
from gateway.sessions.resolver import Resolver
from gateway.sessions.unnamed import UnnamedChats
from gateway.stats.metrics import Metrics
from gateway.store.state import SessionState
from gateway.store.store import Store, open_store
from gateway.upstreams.limits import Limits
from gateway.upstreams.pool import Upstreams
from policies.text.tokens import Count
from policies.thread.messages import Thread


@dataclass(slots=True)
class Runtime:
    config: LiveConfig
    count: Count
    store: Store
    cache: SessionCache
    upstreams: Upstreams
    limits: Limits
    conversations: Resolver
    planner: Planner
    searcher: Searcher
    summaries: SummaryJobs
    memories: MemoryJobs
    recorder: Recorder
    metrics: Metrics
    unnamed: UnnamedChats
    tracing: Tracing
    open_requests: int = 0

    async def keep_house(self) -> None:
        """For as long as the gateway serves."""
        while True:
            await asyncio.sleep(1)
            self.cache.expire()
            if self.store.faults:
                await self.store.probe()


@asynccontextmanager
async def open_runtime(config: LiveConfig, *, create: bool = True) -> AsyncIterator[Runtime]:
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(config.current.store, create=create))
        count, cache, upstreams = load_counter(), SessionCache(config.current.settings.server.cache), Upstreams()
        stack.push_async_callback(upstreams.close)
        limits = Limits(upstreams)
        stack.push_async_callback(limits.close)
        tracing = tracing_from_environment()
        stack.push_async_callback(tracing.close)
        summaries = SummaryJobs(store, Summariser(upstreams, limits, count, [tracing.summary]))
        stack.push_async_callback(summaries.close)
        searcher = Searcher(store, upstreams, count)
        stack.push_async_callback(searcher.close)
        memories = MemoryJobs(store, searcher.models)
        stack.push_async_callback(memories.close)
        metrics = Metrics(config, store)
        stack.push_async_callback(metrics.close)
        recordings = Tasks()
        stack.push_async_callback(recordings.finish)

        conversations = Resolver(store, cache, count)
        planner = Planner(store, conversations, limits, searcher, count)

        def index_turn(attempt: Attempt, thread: Thread, state: SessionState) -> None:
            searcher.after_turn(attempt.request, attempt.conversation, attempt.policy, thread, state)

        recorder = Recorder(
            store, cache, limits, recordings, [summaries.after_turn, index_turn, memories.after_turn], [metrics.observe]
        )
        yield Runtime(
            config,
            count,
            store,
            cache,
            upstreams,
            limits,
            conversations,
            planner,
            searcher,
            summaries,
            memories,
            recorder,
            metrics,
            UnnamedChats(store),
            tracing,
        )
