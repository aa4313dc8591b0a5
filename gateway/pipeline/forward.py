"""Sends an attempt upstream. A stream is relayed as it arrives; any other reply is held, so that it can be judged."""

import time
from collections.abc import Awaitable, Callable

from starlette.types import Send

from gateway.core.api_errors import APIError
from gateway.pipeline.exchange import Exchange
from gateway.upstreams.pool import Upstreams
from gateway.upstreams.reply import Reply
from policies.dialects.overflow import overflow_in
from policies.text.jsontext import dumps
from policies.text.reasons import because

Commit = Callable[[], Awaitable[None]]

_MOST_HELD = 8 * 2**20
"""The opening events repeat the request's instructions and tools."""
_INVALID = (400, 413, 422)


async def forward(exchange: Exchange, upstreams: Upstreams, send: Send, commit: Commit) -> None:
    """`commit` is awaited before the client is sent the chunk that finishes a stream."""
    attempt, reader = exchange.attempt, exchange.reader
    request, target = attempt.request, attempt.target
    try:
        async with upstreams.open(target, exchange.outgoing) as opened:
            reply = await opened.labelled()
            exchange.status, exchange.headers = reply.status, reply.headers
            if reply.status == 429:
                upstreams.note_rate_limit(target, request.identity.tenant, reply.retry_after)
            if reply.is_stream:
                await _relay(exchange, reply, send, commit)
            else:
                exchange.body = await reply.read()
                exchange.first_token_at = time.perf_counter()
                if exchange.streaming:
                    await _fail_later_round(exchange, send)
                elif reply.status == 200:
                    exchange.body = exchange.recalling.whole(exchange.body) if exchange.recalling else exchange.body
                    if not exchange.is_waiting:
                        reader.read_whole(exchange.body)
    except APIError as refusal:
        # A connection that breaks after the last choice has finished has cost the client nothing but the usage.
        if exchange.outcome != "ok" or refusal.status == 503:
            exchange.fail(refusal)
            if exchange.streaming:
                await send_chunk(send, request.dialect.replies.error_event(refusal.body(request.dialect)))
        return
    finally:
        reader.catch_up()
    if exchange.is_waiting:
        return
    if exchange.status != 200 or reader.error:
        error = reader.error or exchange.body
        exchange.overflow = overflow_in(
            400 if reader.error else exchange.status, error, lambda: request.in_full() + dumps(attempt.plan.messages)
        )
        exchange.outcome = "overflow" if exchange.overflow else "error"
        exchange.problem = error[:2000].decode(errors="replace")
    elif not reader.complete:
        exchange.outcome, exchange.problem = "incomplete", because("failure.unfinished")
    else:
        exchange.outcome = "ok"


def send_chunk(send: Send, chunk: bytes) -> Awaitable[None]:
    return send({"type": "http.response.body", "body": chunk, "more_body": True})


async def _fail_later_round(exchange: Exchange, send: Send) -> None:
    """The client's stream has begun, so there can be no other attempt, and an error can reach it only as an event."""
    recalling = exchange.recalling
    if recalling and exchange.status in _INVALID and not recalling.is_refused:
        recalling.is_refused = recalling.splicer.asks = True
        return
    dialect, said = exchange.attempt.request.dialect, exchange.body[:500].decode(errors="replace")
    refusal = APIError(502, "upstream_broke", f"The upstream gave status {exchange.status} during the reply: {said}")
    await send_chunk(send, dialect.replies.error_event(refusal.body(dialect)))


async def _relay(exchange: Exchange, reply: Reply, send: Send, commit: Commit) -> None:
    reader, committed, held = exchange.reader, False, b""
    async for chunk in reply.chunks:
        reader.feed(chunk := exchange.recalling.streamed(chunk) if exchange.recalling else chunk)
        if not exchange.streaming:
            # The status waits for more than the opening events, so that a failure just after them can be retried.
            chunk = held = held + chunk
            if reader.error and not reader.has_token:
                exchange.body = chunk + await reply.read()
                return
            if reader.is_opening and len(held) < _MOST_HELD and not exchange.attempt.request.body.get("background"):
                continue
            exchange.streaming = True
            await send({"type": "http.response.start", "status": 200, "headers": exchange.response_headers})
        if exchange.first_token_at is None and reader.has_token:
            exchange.first_token_at = time.perf_counter()
        if not committed and (reader.finish_reasons or reader.done) and reader.complete:
            committed, exchange.outcome = True, "ok"
            await commit()
        await send_chunk(send, chunk)
    if exchange.recalling and (rest := exchange.recalling.splicer.feed(b"\n")) and exchange.streaming:
        reader.feed(rest)
        await send_chunk(send, rest)
    if exchange.recalling and exchange.is_waiting:
        exchange.recalling.reader.end()
        exchange.recalling.check_whole()
        return
    reader.end()
    exchange.body = b"" if exchange.streaming else held
    if not committed and reader.complete:
        exchange.outcome = "ok"
        await commit()
    elif not (committed or reader.done or reader.error):
        # The official clients take a stream that simply stops for a whole reply.
        raise APIError(502, "upstream_broke", because("failure.ended_early"))
