"""When a request is run again: after an overflow, written out in full, with less old media, or under a fallback."""

import time

from msgspec.structs import replace

from gateway.pipeline.attempt import Attempt, Planner
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.withheld import within_bytes, without_links
from gateway.store.state import Withheld
from gateway.upstreams.limits import Limits
from policies.routing.router import Route
from policies.text.reasons import Explanation, because

_REFUSED = (400, 413, 415, 422)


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
    if not overflow and exchange.status in _REFUSED and (less := _less_media(exchange)) != attempt.withheld:
        again = await planner.attempt(request, conversation, attempt.route, time.perf_counter(), less)
        if again.sent.data != attempt.sent.data:
            return replace(again, follows=attempt.id, retries=(*attempt.retries, "media_refused"))

    fallback = attempt.policy.fallback
    if fallback is None or "fallback" in attempt.retries or not (cause := _fallback_cause(exchange)):
        return None
    if exchange.outcome == "ok":
        exchange.outcome, exchange.problem = "rejected", cause
    # The session stays in the mode that its route chose: a fallback is for this request alone.
    route = Route(fallback.policy, because("fallback", attempt.route.policy, cause), mode=attempt.route.mode)
    again = await planner.attempt(request, conversation, route, time.perf_counter())
    return replace(again, follows=attempt.id, retries=(*attempt.retries, "fallback"))


def _less_media(exchange: Exchange) -> Withheld:
    """First without what is most likely at fault, and then without any old media.

    A client can mend the messages that it sends, so those are touched only when the body as a whole is too large.
    """
    attempt, too_large = exchange.attempt, exchange.status == 413
    withheld, plan, end = attempt.withheld, attempt.plan, None if too_large else attempt.messages_added
    if too_large and not attempt.policy.window:
        return withheld
    if "media_refused" not in attempt.retries:
        less = (
            within_bytes(withheld, plan, len(attempt.sent.data) // 3)
            if end is None
            else without_links(withheld, plan, end)
        )
        if less != withheld:
            return less
    return within_bytes(withheld, plan, 0, end)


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
