"""One way to call any upstream, for users' requests and for the gateway's own."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from cachetools import TLRUCache

from gateway.core.api_errors import APIError
from gateway.upstreams.litellm.upstream import LiteLLM
from gateway.upstreams.relay import Relay
from gateway.upstreams.reply import Outgoing, Reply
from gateway.upstreams.slots import Slots
from gateway.upstreams.target import Target
from policies.text.jsontext import Json, dumps, loads

_PAUSE, _LONGEST_PAUSE = 10.0, 300.0


class CallFailed(Exception):
    """One of the gateway's own calls failed. The message holds nothing that the upstream wrote."""

    def __init__(self, message: str, status: int = 0, body: bytes = b"", *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.status, self.body, self.timed_out = status, body, timed_out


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
        """A request of the gateway's own, made with the caller's `headers`. Returns the reply's JSON."""
        headers = {**headers, "content-type": "application/json", "accept": "application/json"}
        for name in ("content-encoding", "idempotency-key"):
            headers.pop(name, None)
        outgoing = Outgoing(path, b"", headers, "GET") if body is None else Outgoing(path, dumps(body), headers)
        try:
            async with asyncio.timeout(timeout), self.open(target, outgoing) as reply:
                data = await reply.read()
        except TimeoutError:
            raise CallFailed(f"no reply within {timeout:g} s", timed_out=True) from None
        except APIError as refusal:
            raise CallFailed(refusal.message) from None
        if reply.status != 200:
            raise CallFailed(f"the upstream answered {reply.status}", reply.status, data)
        try:
            return loads(data)
        except (ValueError, RecursionError):
            raise CallFailed("the reply is not JSON", reply.status) from None

    def note_rate_limit(self, target: Target, tenant: str, retry_after: str) -> None:
        pause = float(retry_after) if retry_after.isascii() and retry_after.isdigit() else 0
        self._limited[_account(target, tenant)] = time.monotonic() + min(max(pause, _PAUSE), _LONGEST_PAUSE)

    def is_rate_limited(self, target: Target, tenant: str) -> bool:
        """Whether a user was lately turned away there. Background work should leave the allowance to users."""
        return _account(target, tenant) in self._limited


def _account(target: Target, tenant: str) -> tuple[str, ...]:
    return target.base_url or target.name.partition("/")[0], tenant if target.callers_key else ""
