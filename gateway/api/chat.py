"""`POST /v1/chat/completions`."""

from starlette.requests import Request
from starlette.types import Send

from gateway.api.access import tenant_of
from gateway.api.endpoint import end_of_body, send_whole, while_connected
from gateway.core.api_errors import APIError, bad_request
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.forward import forward
from gateway.pipeline.retries import next_attempt
from gateway.pipeline.runtime import Runtime
from gateway.sessions.request import headers_of, read_request
from policies.dialects.base import InvalidRequest


async def chat(runtime: Runtime, request: Request, send: Send, prefix: str = "") -> None:
    config = runtime.config.current
    try:
        headers = headers_of(request)
        tenant = tenant_of(headers, config, runtime.store.tenant_secret)
        received = await read_request(request, headers, tenant, config, prefix, runtime.cache)
        async with while_connected(request.receive), runtime.unnamed.named(received) as client_request:
            attempt = await runtime.planner.first_attempt(client_request)
            await runtime.conversations.announce(attempt.request, attempt.conversation)
            exchange = await _answer(runtime, attempt, send)
    except (APIError, InvalidRequest) as error:
        refusal = error if isinstance(error, APIError) else bad_request(str(error), error.param)
        snapshot = runtime.recorder.refused(refusal, config)
        return await refusal.response({"x-context-snapshot": snapshot} if snapshot else None)(
            request.scope, request.receive, send
        )
    if exchange.streaming:
        return await send(end_of_body())
    return await send_whole(send, exchange.status, exchange.response_headers, exchange.body)


async def _answer(runtime: Runtime, attempt: Attempt, send: Send) -> Exchange:
    """Each attempt is recorded however it ends, and the last one's turn is on disk before the client sees it end."""
    while True:
        exchange = Exchange.of(attempt)
        recording = runtime.recorder.start(exchange)
        try:
            with runtime.upstreams.slots.in_use(attempt.target):
                await forward(exchange, runtime.upstreams, send, recording.commit)
            following = await next_attempt(exchange, runtime.planner, runtime.limits)
            if following is None:
                await recording.commit()
                return exchange
        finally:
            recording.close()
        attempt = following
