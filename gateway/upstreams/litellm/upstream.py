"""Takes and gives the same bytes as the relay, so that nothing else in the gateway knows the difference."""

import asyncio
import base64
import struct
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any

from gateway.core.api_errors import APIError
from gateway.upstreams.litellm.arguments import arguments_for, body_of
from gateway.upstreams.litellm.errors import Rejection, rejection_for
from gateway.upstreams.litellm.library import LoadedLiteLLM, load_library
from gateway.upstreams.paths import managed_path
from gateway.upstreams.reply import Outgoing, Reply
from gateway.upstreams.target import Target
from policies.dialects.dialect import Dialect
from policies.dialects.events import named_event
from policies.dialects.fields import within
from policies.dialects.known import CHAT
from policies.text.jsontext import Json, dumps

_CALLS = {
    "chat/completions": "acompletion",
    "responses": "aresponses",
    "messages": "anthropic_messages",
    "embeddings": "aembedding",
    "rerank": "arerank",
}


class LiteLLM:
    def __init__(self) -> None:
        self._loading: asyncio.Task[LoadedLiteLLM] | None = None

    async def close(self) -> None:
        if self._loading:
            await asyncio.wait([self._loading])
            if not self._loading.exception():
                await self._loading.result().close()

    @asynccontextmanager
    async def open(self, target: Target, outgoing: Outgoing) -> AsyncIterator[Reply]:
        """Leaving the block early drops the connection to the provider."""
        async with AsyncExitStack() as stack:
            yield await self._reply(target, outgoing, stack)

    async def _reply(self, target: Target, outgoing: Outgoing, stack: AsyncExitStack) -> Reply:
        dialect = path.dialect if (path := managed_path(outgoing.path)) else CHAT
        try:
            body, library = body_of(outgoing), await self._library()
            arguments = arguments_for(target, outgoing, body, library.own_arguments)
        except APIError as refusal:
            return _whole(Rejection(refusal.status, refusal.body(dialect)))
        try:
            async with asyncio.timeout(target.timeout):
                answer = await getattr(library.module, _CALLS[outgoing.path])(**arguments)
            if not arguments.get("stream"):
                return Reply(200, [(b"content-type", b"application/json")], _once(dumps(_finished(answer, body))))
            stack.push_async_callback(answer.aclose)
            chunks = await stack.enter_async_context(aclosing(_written(answer, dialect, body)))
            # Some providers are not called until the stream is read, and a failure then still deserves its status.
            first = await anext(chunks)
        except Exception as error:
            return _whole(rejection_for(error, target, dialect))
        events = await stack.enter_async_context(aclosing(_events(first, chunks, target, dialect)))
        return Reply(200, [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")], events)

    async def _library(self) -> LoadedLiteLLM:
        self._loading = self._loading or asyncio.create_task(asyncio.to_thread(load_library))
        return await asyncio.shield(self._loading)


async def _written(stream: Any, dialect: Dialect, request: Json) -> AsyncGenerator[bytes]:
    if dialect is CHAT:
        async for chunk in _chunks(stream, usage_apart=bool(within(request, "stream_options", "include_usage"))):
            yield b"data: %b\n\n" % dumps(chunk)
    else:
        async for event in stream:
            yield event if isinstance(event, bytes) else named_event(_plain(event))


async def _chunks(stream: Any, *, usage_apart: bool) -> AsyncGenerator[Json]:
    """Unless the client asked for it apart, the usage rides on the last choice: some fail on a chunk with none."""
    last: Json | None = None
    async for item in stream:
        chunk = _plain(item)
        choices = chunk.setdefault("choices", [])
        for choice in choices:
            choice.setdefault("finish_reason", None)
            _tidy(choice.setdefault("delta", {}))
        if "usage" in chunk and not any(choice["delta"] or choice["finish_reason"] for choice in choices):
            if usage_apart:
                yield chunk | {"choices": []}
            elif last:
                last["usage"] = chunk["usage"]
            continue
        if last:
            yield last
        last = chunk if not usage_apart and any(choice["finish_reason"] for choice in choices) else None
        if last is None:
            yield chunk
    if last:
        yield last


async def _events(first: bytes, rest: AsyncIterator[bytes], target: Target, dialect: Dialect) -> AsyncGenerator[bytes]:
    yield first
    try:
        async for event in rest:
            yield event
    except Exception as error:
        yield dialect.replies.error_event(rejection_for(error, target, dialect).body)
    else:
        if dialect is CHAT:
            yield b"data: [DONE]\n\n"


def _finished(answer: Any, request: Json) -> Json:
    body = _plain(answer)
    for choice in body.get("choices", ()):
        _tidy(choice["message"])
        choice["message"].setdefault("content", None)
    # The official clients ask for base64, which few other providers have, and Node's decodes whatever it gets.
    for row in body.get("data", ()) if request.get("encoding_format") == "base64" else ():
        if isinstance(vector := row["embedding"], list):
            row["embedding"] = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
    return body


def _plain(answer: Any) -> Json:
    body: Json = (
        answer if isinstance(answer, dict) else answer.model_dump(mode="json", exclude_none=True, warnings=False)
    )
    return {name: value for name, value in body.items() if not name.startswith("_")}


def _tidy(message: Json) -> None:
    """LiteLLM gives thinking twice, and a second copy would be stored and sent back on every turn."""
    extras = message.pop("provider_specific_fields", {})
    if extras := {name: value for name, value in extras.items() if value is not None and name not in message}:
        message["provider_specific_fields"] = extras


def _whole(rejection: Rejection) -> Reply:
    return Reply(rejection.status, [(b"content-type", b"application/json"), *rejection.headers], _once(rejection.body))


async def _once(body: bytes) -> AsyncIterator[bytes]:
    yield body
