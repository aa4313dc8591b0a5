"""When a request is run again: once after an overflow, and once under the policy's fallback."""

import time

from msgspec.structs import replace

from gateway.proxy.attempt import Attempt, Planner
from gateway.proxy.exchange import Exchange
from gateway.upstreams.limits import Limits
from policies.routing import Route


async def next_attempt(exchange: Exchange, planner: Planner, limits: Limits) -> Attempt | None:
    attempt = exchange.attempt
    call, conversation = attempt.call, attempt.conversation
    if exchange.overflow:
        tenant = call.identity.tenant
        limits.learn_overflow(attempt.target, tenant, exchange.overflow, attempt.plan.total, attempt.budget.limit)
    if exchange.streaming:
        return None
    if exchange.overflow and "overflow" not in attempt.retries:
        again = await planner.attempt(call, conversation, attempt.route, time.perf_counter())
        if again.plan.total < attempt.plan.total:
            return replace(again, follows=attempt.id, retries=(*attempt.retries, "overflow"))

    fallback = attempt.policy.fallback
    if fallback is None or "fallback" in attempt.retries or not (cause := _fallback_cause(exchange)):
        return None
    if exchange.outcome == "ok":
        exchange.outcome, exchange.problem = "rejected", cause
    # The session stays in the mode that its route chose: a fallback is for this request alone.
    route = Route(fallback.policy, f"the fallback of {attempt.route.policy}, as {cause}", mode=attempt.route.mode)
    again = await planner.attempt(call, conversation, route, time.perf_counter())
    return replace(again, follows=attempt.id, retries=(*attempt.retries, "fallback"))


def _fallback_cause(exchange: Exchange) -> str:
    fallback, observer = exchange.attempt.policy.fallback, exchange.observer
    if fallback is None:
        return ""
    if exchange.outcome != "ok":
        causes = {"timeout": "the upstream timed out", "unreachable": "the upstream could not be reached"}
        cause = causes.get(exchange.outcome, f"the upstream failed (status {exchange.status})")
        return cause if fallback.on_error else ""
    reply = observer.reply() or {}
    if fallback.on_empty and not (
        str(reply.get("content") or "").strip() or reply.keys() & {"tool_calls", "function_call"}
    ):
        return "the reply was empty"
    if (
        fallback.min_logprob is not None
        and observer.confidence is not None
        and observer.confidence < fallback.min_logprob
    ):
        return f"the reply's mean log probability was {observer.confidence:.2f}"
    return ""
