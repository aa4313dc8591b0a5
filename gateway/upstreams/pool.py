"""One way to call any upstream, for users' requests and for the gateway's own."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from cachetools import TLRUCache
from msgspec import Struct

from gateway.core.api_errors import APIError
from gateway.upstreams.litellm.upstream import LiteLLM
from gateway.upstreams.logins import uses_login
from gateway.upstreams.relay import Relay
from gateway.upstreams.reply import Outgoing, Reply
from gateway.upstreams.requester import Requester, upstream_of
from gateway.upstreams.slots import Slots
from gateway.upstreams.target import Target
from policies.dialects.dialect import Dialect
from policies.text.jsontext import Json, dumps, loads
from policies.text.reasons import because

_OF_ONE_TURN = ("x-codex-", "x-openai-")
_PAUSE = 10.0
"""Background work leaves an upstream alone for at least this many seconds after it has rate-limited a user."""


class CallFailed(Exception):
    """One of the gateway's own calls failed. The message holds nothing that the upstream wrote."""

    def __init__(
        self, message: str, status: int = 0, body: bytes = b"", *, timed_out: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.status, self.body, self.timed_out, self.retry_after = status, body, timed_out, retry_after


class WholeReply(Struct, frozen=True):
    data: bytes
    is_stream: bool

    def json(self) -> Any:
        try:
            return loads(self.data)
        except (ValueError, RecursionError):
            raise CallFailed("the reply is not JSON", 200) from None


class Upstreams:
    def __init__(self) -> None:
        self._relay, self._litellm = Relay(), LiteLLM()
        self.slots = Slots()
        self._limited: TLRUCache[tuple[str, ...], float] = TLRUCache(10_000, lambda _, until, now: until)

    async def close(self) -> None:
        await self._relay.close()
        await self._litellm.close()

    def open(self, target: Target, outgoing: Outgoing) -> AbstractAsyncContextManager[Reply]:
        """Raises a 502 or 504 `APIError`, on entry or while the reply is read."""
        return (self._litellm if target.settings.litellm else self._relay).open(target, outgoing)

    async def call(
        self, target: Target, path: str, body: Json | None, headers: Mapping[str, str], timeout: float
    ) -> Any:
        """A request of the gateway's own that holds no caller's conversation. Returns the reply's JSON."""
        if uses_login(target, headers):
            raise CallFailed(str(because("own_call.login")))
        return (await self.fetch(target, path, body, headers, timeout)).json()

    async def call_for(
        self,
        requester: Requester,
        target: Target,
        path: str,
        body: Json,
        timeout: float,
        dialect: Dialect | None = None,
    ) -> WholeReply:
        """A request of the gateway's own on a caller's behalf. It keeps their data controls, and heeds Retry-After."""
        if obstacle := requester.obstacle(target):
            raise CallFailed(str(obstacle))
        model = (*_account(target, requester.tenant), target.name)
        if until := self._limited.get(model):
            raise CallFailed("the upstream has asked for a pause", retry_after=until - time.monotonic())
        headers = {name: value for name, value in requester.headers.items() if not name.startswith(_OF_ONE_TURN)}
        try:
            return await self.fetch(target, path, requester.with_controls(body, target, dialect), headers, timeout)
        except CallFailed as failure:
            if failure.retry_after:
                self._limited[model] = time.monotonic() + failure.retry_after
            raise

    async def fetch(
        self, target: Target, path: str, body: Json | None, headers: Mapping[str, str], timeout: float
    ) -> WholeReply:
        """Sends whatever credential the caller has, so other code uses it only for what a client has asked for."""
        accepted = "text/event-stream" if body and body.get("stream") else "application/json"
        headers = {**headers, "content-type": "application/json", "accept": accepted}
        for name in ("content-encoding", "idempotency-key"):
            headers.pop(name, None)
        outgoing = Outgoing(path, b"", headers, "GET") if body is None else Outgoing(path, dumps(body), headers)
        try:
            async with asyncio.timeout(timeout), self.open(target, outgoing) as opened:
                reply = await opened.labelled()
                data = await reply.read()
        except TimeoutError:
            raise CallFailed(f"no reply within {timeout:g} s", timed_out=True) from None
        except APIError as refusal:
            raise CallFailed(refusal.message) from None
        if reply.status != 200:
            raise CallFailed(f"the upstream answered {reply.status}", reply.status, data, retry_after=reply.retry_after)
        return WholeReply(data, reply.is_stream)

    def note_rate_limit(self, target: Target, tenant: str, retry_after: float) -> None:
        self._limited[_account(target, tenant)] = time.monotonic() + max(retry_after, _PAUSE)

    def is_rate_limited(self, target: Target, tenant: str) -> bool:
        """Whether background work should wait: a user was lately turned away there, or an own call was told to."""
        account = _account(target, tenant)
        return account in self._limited or (*account, target.name) in self._limited


def _account(target: Target, tenant: str) -> tuple[str, ...]:
    return upstream_of(target), tenant if target.callers_key else ""
