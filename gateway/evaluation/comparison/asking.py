"""Gets a model's answer to a planned request as serving does, with the recall tool answered and no other tool run."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import OperatorError
from gateway.evaluation.answers import asking_failed, patiently, without_thinking
from gateway.evaluation.sandbox import Bench
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.forward import forward
from gateway.pipeline.recall import next_round
from gateway.upstreams.logins import uses_login
from gateway.upstreams.pool import CallFailed
from gateway.upstreams.reply import Reply
from gateway.upstreams.requester import Requester
from gateway.upstreams.target import Target
from policies.dialects.content import Opaque
from policies.dialects.dialect import Content
from policies.dialects.repeating import has_remote_tools
from policies.text.jsontext import dumps
from policies.text.reasons import because

T = TypeVar("T")

_ABOUT_THE_REQUEST = (400, 404, 413, 422)


class LeftOut(Exception):
    """Says why one turn cannot be compared. The run goes on without it."""


class Said(Struct, frozen=True, omit_defaults=True):
    """A message or an answer as the judge reads it, without reasoning."""

    role: str
    text: str
    calls: tuple[str, ...] = ()

    @classmethod
    def of(cls, role: str, contents: Iterable[Content]) -> "Said":
        texts, calls = list[str](), list[str]()
        for content in contents:
            texts += [content.text, *(f"[{media.label}]" for media in content.media)]
            texts += [part.text for part in content.parts if isinstance(part, Opaque) and not part.is_reasoning]
            calls += [f"{call.name}({call.arguments})" for call in content.calls]
        text = "\n".join(filter(None, texts))
        return cls(role, without_thinking(text) if role == "assistant" else text, tuple(calls))

    def __str__(self) -> str:
        return " ".join(filter(None, (self.text, *self.calls)))


def check_allowed(requester: Requester, target: Target) -> None:
    """Raises `LeftOut` if the request's data controls forbid this model, and `OperatorError` for a login."""
    if uses_login(target, requester.headers):
        remedy = "Give an API key with --api-key or CTXMODE_API_KEY, for an upstream that takes one."
        raise OperatorError(f'"{target.model}" cannot be asked: {because("own_call.login")}. {remedy}')
    if obstacle := requester.obstacle(target):
        raise LeftOut(str(obstacle))


def check_repeatable(requester: Requester, attempt: Attempt) -> None:
    check_allowed(requester, attempt.target)
    if has_remote_tools(attempt.request.dialect, attempt.sent.body):
        raise LeftOut("the provider might run the client's own tools, such as those of an MCP server")


async def answer_to(bench: Bench, attempt: Attempt, requester: Requester) -> Said:
    check_repeatable(requester, attempt)
    dialect = attempt.request.dialect
    body = requester.with_controls(attempt.sent.body, attempt.target, dialect)
    attempt = replace(attempt, sent=replace(attempt.sent, body=body, data=dumps(body)))

    async def ask() -> Said:
        exchange = Exchange.of(attempt)
        await forward(exchange, bench.upstreams, _ignore, _ignore)
        while await next_round(exchange, bench.searcher):
            await forward(exchange, bench.upstreams, _ignore, _ignore)
        if exchange.outcome != "ok":
            raise _failure(exchange)
        return Said.of("assistant", map(dialect.read, exchange.reply()))

    return await or_left_out(ask, attempt.target, f"under {attempt.route.policy}")


async def or_left_out(call: Callable[[], Awaitable[T]], target: Target, role: str) -> T:
    """A refusal of this one request raises `LeftOut`. Any other failure that lasts ends the run."""
    try:
        return await patiently(call)
    except CallFailed as failure:
        if failure.status in _ABOUT_THE_REQUEST:
            raise LeftOut(f'asking "{target.model}" {role} failed: {failure}') from None
        raise asking_failed(target, failure) from None


def _failure(exchange: Exchange) -> CallFailed:
    if exchange.overflow:
        return CallFailed("the request is too long for it", 400)
    if exchange.outcome != "error":
        return CallFailed(str(exchange.problem), 502)
    if exchange.status == 200:
        return CallFailed("the upstream reported an error during its reply", 502)
    pause = Reply(exchange.status, exchange.headers, asyncio.StreamReader()).retry_after
    return CallFailed(f"the upstream answered {exchange.status}", exchange.status, retry_after=pause)


async def _ignore(*_: object) -> None:
    """No client is waiting for the reply, and it is not stored."""
