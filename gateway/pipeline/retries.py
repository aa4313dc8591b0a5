"""When a request is run again: after an overflow, written out in full, without what was refused, or as a fallback."""

import time

from msgspec.structs import replace

from gateway.pipeline.attempt import Attempt, Refusal
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.planning import Planner
from gateway.pipeline.remedies import may_refuse_tools, remedies_for
from gateway.upstreams.limits import Limits
from policies.routing.router import Route
from policies.text.jsontext import digest
from policies.text.reasons import Explanation, because

_REFUSED = (400, 404, 413, 415, 422)
_INVALID = b'"invalid_'
"""Begins the type or the code of an error that is about the request, where a stream has no status to say so."""


async def next_attempt(exchange: Exchange, planner: Planner, limits: Limits) -> Attempt | None:
    attempt, overflow = exchange.attempt, exchange.overflow
    request, conversation, target = attempt.request, attempt.conversation, attempt.target
    if request.unmanaged:
        return None
    if overflow:
        used = attempt.budget.limit
        limits.learn_overflow(target, request.identity, overflow, attempt.plan.total, used, media=attempt.has_media)
    if overflow and not exchange.streaming and "overflow" not in attempt.retries:
        again = await planner.attempt(request, conversation, attempt.route, time.perf_counter(), attempt.withheld)
        if again.sent.data != attempt.sent.data:
            return replace(again, follows=attempt.id, retries=(*attempt.retries, "overflow"))
        limits.forget_guess(target, request.identity)
    elif overflow and overflow.echoed:
        limits.forget_guess(target, request.identity)
    if exchange.streaming:
        return None
    if exchange.status in (400, 404) and not overflow and request.held_by:
        # The provider may have forgotten what the request refers to, or may keep nothing at all.
        request = replace(request, held_by="")
        again = await planner.attempt(request, conversation, attempt.route, time.perf_counter(), attempt.withheld)
        if again.sent.data != attempt.sent.data:
            return replace(again, follows=attempt.id, retries=(*attempt.retries, "expanded"))
    is_refused = exchange.status in _REFUSED or _INVALID in exchange.reader.error
    # llama.cpp refuses tools with status 500.
    is_refused = is_refused or (exchange.status in (500, 501) and may_refuse_tools(attempt, exchange.body))
    if exchange.outcome == "error" and is_refused and (mended := await _mended(exchange, planner)):
        return mended

    fallback = attempt.policy.fallback
    if fallback is None or "fallback" in attempt.retries or not (cause := _fallback_cause(exchange)):
        return None
    if exchange.outcome == "ok":
        exchange.outcome, exchange.problem = "rejected", cause
    # The session stays in the mode that its route chose: a fallback is for this request alone.
    route = Route(fallback.policy, because("fallback", attempt.route.policy, cause), mode=attempt.route.mode)
    again = await planner.attempt(request, conversation, route, time.perf_counter())
    return replace(again, follows=attempt.id, retries=(*attempt.retries, "fallback"))


async def _mended(exchange: Exchange, planner: Planner) -> Attempt | None:
    """The request with the next remedy that changes it. If none is left, the exchange gets the first refusal back.

    A later refusal may be about what a remedy took out, and clients recover by the words of the one that they caused.
    """
    attempt, refusal = exchange.attempt, exchange.attempt.refusal
    if refusal is None:
        remedies = remedies_for(attempt, exchange.status, exchange.reader.error or exchange.body)
        refusal = Refusal(exchange.status, exchange.headers, exchange.body, tuple(remedies))
    refused = refusal.refused | {digest(attempt.sent.data)}
    for tried, remedy in enumerate(refusal.untried, 1):
        if remedy.withheld == attempt.withheld:
            continue
        now = time.perf_counter()
        again = await planner.attempt(attempt.request, attempt.conversation, attempt.route, now, remedy.withheld)
        if digest(again.sent.data) not in refused:
            refusal = replace(refusal, untried=refusal.untried[tried:], refused=refused)
            return replace(again, follows=attempt.id, retries=(*attempt.retries, remedy.retry), refusal=refusal)
    exchange.status, exchange.headers, exchange.body = refusal.status, refusal.headers, refusal.body
    return None


def _fallback_cause(exchange: Exchange) -> Explanation:
    fallback, reader = exchange.attempt.policy.fallback, exchange.reader
    if fallback is None:
        return ""
    if exchange.outcome != "ok":
        causes = {"timeout": because("upstream_timeout"), "unreachable": because("upstream_unreachable")}
        cause = causes.get(exchange.outcome, because("upstream_failed", exchange.status))
        return cause if fallback.on_error else ""
    reply = map(exchange.attempt.request.dialect.read, reader.reply())
    if (
        fallback.on_empty
        and exchange.attempt.request.path.action == "reply"
        and all(content.is_empty_reply for content in reply)
    ):
        return because("empty_reply")
    if fallback.min_logprob is not None and reader.confidence is not None and reader.confidence < fallback.min_logprob:
        return because("unsure_reply", reader.confidence)
    return ""
