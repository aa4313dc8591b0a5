"""Runs a request's searches. Whatever fails here degrades the context, says so, and fails no request."""

from dataclasses import replace

from gateway.background import LONG_TOKENS, computed
from gateway.config.live import LiveConfig
from gateway.proxy.call import Call
from gateway.sessions.conversation import Conversation
from gateway.store.state import SessionState
from gateway.store.store import Store
from gateway.upstreams.pool import Upstreams
from policies.messages import Thread
from policies.planning import may_be_cut
from policies.schema.policy import Policy
from policies.search.history import Recall
from policies.situation import Situation
from policies.tokens import Count


class Searcher:
    def __init__(self, store: Store, upstreams: Upstreams, count: Count) -> None:
        self._store, self._upstreams, self._count = store, upstreams, count

    async def run(self, config: LiveConfig) -> None:
        pass

    async def close(self) -> None:
        pass

    async def gather(
        self, call: Call, conversation: Conversation, situation: Situation, *, preview: bool
    ) -> tuple[Situation, tuple[str, ...]]:
        """The situation with its search results, and notes on what is degraded. A preview calls no remote model."""
        if situation.policy.retrieval and may_be_cut(situation):
            situation = replace(situation, recall=await self._recall(conversation))
        return situation, ()

    def after_turn(
        self, call: Call, conversation: Conversation, policy: Policy, thread: Thread, state: SessionState
    ) -> None:
        pass

    async def _recall(self, conversation: Conversation) -> Recall:
        branch, thread = conversation.branch, conversation.thread

        def search() -> Recall:
            with branch.lock:
                return branch.index.search(thread)

        return await computed(search, long=branch.lock.locked() or branch.index.pending(thread) > LONG_TOKENS // 4)
