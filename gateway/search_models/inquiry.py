"""One layer's use of the optional models for one request. An option that fails is left out, with a note."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gateway.search_models.client import Account, Models, space_of
from gateway.search_models.local import Unavailable
from policies.retrieval.rewrite import is_due
from policies.schema.search import EmbeddingSettings, RerankSettings, RewriteSettings
from policies.text.bm25 import Singles
from policies.text.reasons import Explanation, because
from policies.thread.messages import Thread

T = TypeVar("T")


@dataclass(slots=True)
class Inquiry:
    models: Models
    account: Account
    thread: Thread
    patient: bool = False
    """No user is waiting, so loading is waited for."""
    shared: dict[tuple[str, ...], asyncio.Task[Any]] = field(default_factory=dict)
    """The calls of the request's layers. Two that need the same one make it once."""
    notes: list[Explanation] = field(default_factory=list)
    query: str | None = None
    """As a model rewrote it."""

    @contextmanager
    def optional(self, option: str) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            self.notes.append(because("fell_back", option, str(error)))

    def with_query(self, note: Explanation) -> Explanation:
        return because("searched_for", note, self.query) if self.query else note

    async def rewritten(self, settings: RewriteSettings | None) -> str | None:
        if settings and is_due(settings, self.thread):
            with self.optional("the rewrite"):
                key = ("rewrite", settings.model_dump_json(exclude={"when"}))
                self.query = await self._once(key, lambda: self.models.rewrite(self.account, settings, self.thread))
        return self.query

    async def vector(self, settings: EmbeddingSettings, text: str) -> Singles:
        key = (space_of(self.account.config, settings), settings.query_prefix, text, str(settings.timeout))
        return await self._once(key, lambda: self.models.query(self.account, settings, text))

    async def verdicts(self, settings: RerankSettings, query: str, texts: Sequence[str]) -> list[float]:
        return await self.models.rerank(self.account, settings, query, texts)

    async def _once(self, key: tuple[str, ...], call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if key not in self.shared:
            self.shared[key] = asyncio.create_task(call())
        result: T = await self.shared[key]
        return result
