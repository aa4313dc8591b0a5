"""Runs each layer's `gather`. One of a user's own that raises or is late is left out, and the reply goes on."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from gateway.core.credentials import CREDENTIAL_HEADERS
from gateway.retrieval.searcher import Searches
from gateway.sessions.profiles import Profile
from policies.candidates import Section
from policies.knowledge.index import CollectionIndex
from policies.knowledge.search import DocumentSearch
from policies.layers.base import Layer
from policies.layers.guard import Guarded, failure, log_failure
from policies.layers.plan_input import PlanInput
from policies.layers.registry import layers_of
from policies.memory.search import Found
from policies.memory.words import Words
from policies.planner.plan import may_be_cut
from policies.planner.space import space_for
from policies.retrieval.index import Recall
from policies.schema.search import KnowledgeSettings, PastChatsSettings, RetrievalSettings
from policies.text.reasons import Explanation, because
from policies.thread.checkpoint import Entry


class RequestSources:
    """The `Sources` of one request."""

    def __init__(
        self, inputs: PlanInput, searches: Searches, read_profile: Callable[[], Awaitable[Profile | None]]
    ) -> None:
        self._inputs, self._searches, self._read_profile = inputs, searches, read_profile
        who = searches.request.identity
        self.tenant, self.user, self.session = who.tenant, who.header_user, who.session
        self.folder = str(searches.request.config.folder)
        self.profile_read: Profile | None = None

    @property
    def headers(self) -> Mapping[str, str]:
        given = self._searches.request.headers
        return {name: value for name, value in given.items() if name not in (*CREDENTIAL_HEADERS, "cookie")}

    async def history(self, settings: RetrievalSettings) -> Recall | None:
        inputs, searches = self._inputs, self._searches
        if settings.embeddings and not searches.preview:
            is_near = may_be_cut(replace(inputs, budget=inputs.budget // 2))
            searches.conversation.session.cached.search.nearly_cut = is_near
        return await searches.history(settings) if may_be_cut(inputs) else None

    async def collections(self, settings: KnowledgeSettings) -> Mapping[str, CollectionIndex]:
        return await self._searches.collections(settings)

    async def documents(self, settings: KnowledgeSettings, leave_out: Sequence[str]) -> DocumentSearch:
        return await self._searches.documents(settings, leave_out)

    async def words(self, tokens: int, until: float | None = None) -> Words:
        return await self._searches.words(tokens, until)

    async def other_chats(self, settings: PastChatsSettings) -> Found:
        return await self._searches.other_chats(settings)

    async def profile(self) -> Sequence[Entry]:
        self.profile_read = await self._read_profile()
        return self.profile_read.entries(self._searches.request.at) if self.profile_read else ()


async def with_gathered(inputs: PlanInput, sources: RequestSources) -> PlanInput:
    """The layers gather at the same time."""
    layers = layers_of(inputs.policy).gathering
    if not layers:
        return inputs
    context, gathered, failed = space_for(inputs).context, dict[str, Any](), dict[str, Explanation]()

    def leave_out(layer: Layer[Any], why: Explanation, error: Exception | None = None) -> None:
        failed[layer.name] = why
        log_failure(layer, why, error)

    async def gather(layer: Layer[Any]) -> None:
        if not isinstance(layer, Guarded):
            gathered[layer.name] = await layer.gather(context, sources)
            return
        seconds, clock = layer.settings.timeout, asyncio.get_running_loop().time
        due = clock() + seconds
        try:
            async with asyncio.timeout_at(due) as deadline:
                found = await layer.gather(context, sources)
        except Exception as error:
            if deadline.expired():
                leave_out(layer, because("layer.late", seconds))
            else:
                leave_out(layer, failure(error), error)
            return
        if clock() > due:
            # No timeout can interrupt code that blocks the event loop.
            leave_out(layer, because("layer.blocked", seconds))
        else:
            gathered[layer.name] = found

    await (gather(layers[0]) if len(layers) == 1 else asyncio.gather(*map(gather, layers)))
    return replace(inputs, gathered=gathered, failed=failed)


def failure_notes(sections: Sequence[Section]) -> Iterator[Explanation]:
    for failed in (section for section in sections if section.has_failed):
        is_sent = any(section.size for section in sections if section.layer == failed.layer)
        yield because("layer.added_nothing" if is_sent else "layer.left_out", failed.layer, failed.note)
