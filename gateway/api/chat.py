"""A request to a model, in any of the three APIs."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.types import Send

from gateway.api.access import check_relayed, config_for, tenant_of
from gateway.api.endpoint import end_of_body, send_whole, while_connected
from gateway.core.api_errors import APIError, as_api_error
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.forward import forward
from gateway.pipeline.recall import next_round
from gateway.pipeline.retries import next_attempt
from gateway.pipeline.runtime import Runtime
from gateway.sessions.chains import with_previous
from gateway.sessions.request import ClientRequest, headers_of, read_request
from gateway.upstreams.paths import APIPath
from gateway.upstreams.target import target_for
from policies.dialects.base import InvalidRequest


async def chat(runtime: Runtime, request: Request, send: Send, path: APIPath) -> None:
    with runtime.tracing.request(request, path, send) as traced_send:
        await _serve(runtime, request, traced_send, path)


async def _serve(runtime: Runtime, request: Request, send: Send, path: APIPath) -> None:
    config = runtime.config.current
    try:
        received = await received_by(runtime, request, path)
        async with while_connected(request.receive) as has_gone, runtime.unnamed.named(received) as client_request:
            attempt = await runtime.planner.first_attempt(client_request)
            await runtime.conversations.announce(attempt.request, attempt.conversation)
            if attempt.request.unmanaged:
                runtime.metrics.note_relayed(path.endpoint)
            exchange = await _answer(runtime, attempt, send, has_gone)
    except (APIError, InvalidRequest) as error:
        snapshot = runtime.recorder.refused(refusal := as_api_error(error), config)
        response = refusal.response(request.scope, {"x-context-snapshot": snapshot} if snapshot else None)
        return await response(request.scope, request.receive, send)
    if exchange.streaming:
        return await send(end_of_body())
    return await send_whole(send, exchange.status, exchange.response_headers, exchange.body)


async def received_by(runtime: Runtime, request: Request, path: APIPath) -> ClientRequest:
    """Checks the key, reads the body, and finds the reply that it continues."""
    config, headers = config_for(request, runtime.config), headers_of(request)
    tenant = tenant_of(headers, config, runtime.store.tenant_secret)
    if not path.is_usual:
        check_relayed(config, target_for(config.settings, None), "POST", path.prefix + path.endpoint)
    received = await read_request(request, headers, tenant, config, path)
    await runtime.recorder.after_stops(tenant)
    return await with_previous(runtime.store, received)


async def _answer(runtime: Runtime, attempt: Attempt, send: Send, has_gone: Callable[[], bool]) -> Exchange:
    """Each attempt is recorded however it ends, and the last one's turn is on disk before the client sees it end."""
    recording = None
    while True:
        exchange = Exchange.of(attempt)
        recording = runtime.recorder.start(exchange, recording, has_gone)
        try:
            with runtime.upstreams.slots.in_use(attempt.target), runtime.tracing.attempt(exchange):
                await forward(exchange, runtime.upstreams, send, recording.commit)
                while await next_round(exchange, runtime.searcher):
                    await forward(exchange, runtime.upstreams, send, recording.commit)
            following = await next_attempt(exchange, runtime.planner, runtime.limits)
            if following is None:
                await recording.commit()
                return exchange
            exchange.is_retried = True
        finally:
            recording.close()
        attempt = following
