"""The models that a search may use, at an endpoint or local. Whatever goes wrong comes out as `Unavailable`."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from cachetools import TTLCache
from msgspec import Struct

from gateway.config.loader import Config
from gateway.search_models.local import LocalModels, Unavailable
from gateway.search_models.replies import normalised, vectors_in, verdicts_in
from gateway.store.rows import Row
from gateway.upstreams.own_chats import OwnChat, OwnChats, OwnReply
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.requester import Requester
from gateway.upstreams.target import Target, target_for
from policies.dialects.chat.replies import usage_in
from policies.retrieval.rewrite import query_in, request_for
from policies.schema.search import EmbeddingSettings, RerankSettings, RewriteSettings, SearchModel
from policies.text.bm25 import Singles
from policies.text.jsontext import Json, digest, dumps, with_fields
from policies.thread.messages import Thread

_PATHS = {"embedding": "embeddings", "rerank": "rerank"}
_BACKGROUND_TIMEOUT = 60
_TOO_MUCH = (400, 413, 422)
_SHORTEST_RETRIED = 200
_QUERY_TOKENS, _ROOM_TO_THINK = 300, 1000
_STRIKES, _REST = 3, 15
"""After this many timeouts in a row, requests do not wait for that model for this many seconds."""


class Account(Struct, frozen=True):
    """What a call is booked to."""

    config: Config
    policy: str
    requester: Requester = Requester()
    preview: bool = False
    calls: list[Row] = []
    """For `model_calls`."""

    __repr__ = object.__repr__  # It holds a key.

    def take_calls(self) -> list[Row]:
        calls, self.calls[:] = list(self.calls), []
        return calls


def space_of(config: Config, settings: EmbeddingSettings) -> str:
    """Names all that a passage's vector depends on. Vectors are compared only within one space."""
    target = target_for(config.settings, settings.model) if settings.model else None
    model = (target.base_url or "", target.name, dumps(settings.extra)) if target else (settings.local,)
    return digest(*model, settings.passage_prefix, settings.version)


class Models:
    def __init__(self, upstreams: Upstreams) -> None:
        self._upstreams, self._own_chats, self.local = upstreams, OwnChats(upstreams), LocalModels()
        self._timeouts: TTLCache[tuple[str, ...], int] = TTLCache(10_000, _REST)

    async def close(self) -> None:
        self.local.close()

    async def prepare(self, config: Config, settings: SearchModel) -> None:
        """Waits for a local model to be downloaded and loaded, however long that takes."""
        if not settings.model:
            await asyncio.wrap_future(self.local.load(settings.local, config.folder))

    async def query(self, account: Account, settings: EmbeddingSettings, text: str) -> Singles:
        vector: Singles = (await self._embed(account, settings, [settings.query_prefix + text], settings.timeout))[0]
        return vector

    async def passages(self, account: Account, settings: EmbeddingSettings, texts: Sequence[str]) -> Singles:
        """For background work. What an endpoint finds too much is halved: first the batch, and then the text."""
        if settings.model and self._upstreams.is_rate_limited(
            target_for(account.config.settings, settings.model), account.requester.tenant
        ):
            raise Unavailable("the upstream is rate-limited")
        try:
            return await self._embed(account, settings, [settings.passage_prefix + text for text in texts], None)
        except Unavailable as error:
            too_much = isinstance(error.__cause__, CallFailed) and error.__cause__.status in _TOO_MUCH
            if not too_much or (len(texts) == 1 and len(texts[0]) < _SHORTEST_RETRIED):
                raise
        if len(texts) == 1:
            return await self.passages(account, settings, [texts[0][: len(texts[0]) // 2]])
        halves = (texts[: len(texts) // 2], texts[len(texts) // 2 :])
        return np.concatenate([await self.passages(account, settings, half) for half in halves])

    async def grouped(
        self, account: Account, settings: EmbeddingSettings, groups: Sequence[Sequence[str]]
    ) -> list[Singles]:
        """The vectors of each group of passages. They are made in batches, whatever the groups."""
        texts = [text for group in groups for text in group]
        batches = (texts[start : start + settings.batch] for start in range(0, len(texts), settings.batch))
        made = np.concatenate([await self.passages(account, settings, batch) for batch in batches])
        return np.split(made, np.cumsum(list(map(len, groups)))[:-1])

    async def rerank(self, account: Account, settings: RerankSettings, query: str, texts: Sequence[str]) -> list[float]:
        if not settings.model:
            return await self.local.run(
                settings.local,
                account.config.folder,
                lambda model, run: model.score(query, texts, run),
                settings.timeout,
            )
        body = with_fields({"query": query, "documents": list(texts)}, settings.extra)
        target = target_for(account.config.settings, settings.model)
        return verdicts_in(await self._call(account, "rerank", target, body, settings.timeout), len(texts))

    async def rewrite(self, account: Account, settings: RewriteSettings, thread: Thread) -> str:
        target = target_for(account.config.settings, settings.model) if settings.model else account.requester.target
        if target is None:
            raise Unavailable("there is no request whose model could be asked. Set `rewrite.model`")
        question = OwnChat(request_for(settings, thread), _QUERY_TOKENS, settings.extra, _ROOM_TO_THINK)
        reply = await self._call(account, "rewrite", target, question, settings.timeout)
        if reply.reader.is_cut_off:
            raise Unavailable("the reply was cut off. If the model thinks first, turn that off in `rewrite.extra`")
        if not (query := query_in(reply.text)):
            raise Unavailable("the reply is not a query")
        return query

    async def _embed(
        self, account: Account, settings: EmbeddingSettings, texts: list[str], timeout: float | None
    ) -> Singles:
        if not settings.model:
            return await self.local.run(
                settings.local, account.config.folder, lambda model, run: normalised(model.embed(texts, run)), timeout
            )
        body = with_fields({"input": texts, "encoding_format": "float"}, settings.extra)
        target = target_for(account.config.settings, settings.model)
        return vectors_in(await self._call(account, "embedding", target, body, timeout), len(texts))

    async def _call(
        self, account: Account, purpose: str, target: Target, body: Json | OwnChat, timeout: float | None
    ) -> Any:
        if account.preview:
            raise Unavailable("a preview calls no remote model")
        requester = account.requester
        if obstacle := requester.obstacle(target):
            raise Unavailable(str(obstacle))
        key = (purpose, target.base_url or "", target.name, requester.tenant)
        if timeout and self._timeouts.get(key, 0) >= _STRIKES:
            raise Unavailable(f"it has timed out {_STRIKES} times in a row, and is left alone for {_REST} s")
        started, reply, problem = time.time(), None, "the request ended first"
        try:
            seconds = timeout or _BACKGROUND_TIMEOUT
            if isinstance(body, OwnChat):
                reply = await self._own_chats.ask(target, body, requester, seconds)
            else:
                body = {"model": target.name, **body}
                reply = (await self._upstreams.call_for(requester, target, _PATHS[purpose], body, seconds)).json()
            problem = ""
            self._timeouts.pop(key, None)
            return reply
        except CallFailed as failure:
            problem = str(failure)
            if failure.timed_out and timeout:
                self._timeouts[key] = self._timeouts.get(key, 0) + 1
            if failure.status in (401, 403) and not requester.headers and not target.key:
                problem += "; this is no caller's request, so the model needs an `api_key` in the config"
            raise Unavailable(problem) from failure
        finally:
            account.calls.append(
                {"at": started, "purpose": purpose, "policy": account.policy, "model": target.model}
                | {"error": problem or None, "ms": round(1000 * (time.time() - started), 1), **_usage(reply)}
            )


def _usage(reply: Any) -> Row:
    usage = reply.reader.usage if isinstance(reply, OwnReply) else usage_in(reply)
    return {
        "prompt_tokens": usage.prompt or 0,
        "completion_tokens": usage.completion or 0,
        "cached_tokens": usage.cached,
    }
