"""`count_tokens` and `input_tokens`: the provider counts what would be sent. Nothing is stored."""

from starlette.requests import Request
from starlette.types import Send

from gateway.api.chat import received_by
from gateway.api.endpoint import send_whole, while_connected
from gateway.pipeline.exchange import headers_on
from gateway.pipeline.planning import unrecorded_planner
from gateway.pipeline.runtime import Runtime
from gateway.sessions.unnamed import UnnamedChats
from gateway.upstreams.paths import APIPath
from policies.dialects.known import RESPONSES
from policies.text.jsontext import dumps

_NOT_SERVED = (404, 405, 501)


async def count(runtime: Runtime, request: Request, send: Send, path: APIPath) -> None:
    received = await received_by(runtime, request, path)
    planner = unrecorded_planner(runtime.store, runtime.limits, runtime.searcher, runtime.count, runtime.cache)
    async with while_connected(request.receive), UnnamedChats(runtime.store).named(received) as named:
        attempt = await planner.first_attempt(named, preview=True)
        status, headers, body = 404, list[tuple[bytes, bytes]](), b""
        if not attempt.target.settings.litellm:
            async with runtime.upstreams.open(attempt.target, attempt.outgoing) as reply:
                status, headers, body = reply.status, reply.headers, await reply.read()
    if status in _NOT_SERVED and not (attempt.request.unmanaged and body):
        estimate = {"input_tokens": int(attempt.plan.total * attempt.budget.limit.ratio)}
        body = dumps(({"object": "response.input_tokens"} if path.dialect is RESPONSES else {}) | estimate)
        status, headers = 200, [(b"content-type", b"application/json")]
    await send_whole(send, status, [*headers, *headers_on(attempt)], body)
