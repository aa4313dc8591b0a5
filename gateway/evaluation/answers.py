"""Asks the real model a planned request, and checks its reply."""

import asyncio
import re
import unicodedata
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from gateway.core.errors import OperatorError
from gateway.pipeline.attempt import Attempt
from gateway.upstreams.own_chats import OwnReply
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.target import Target

T = TypeVar("T")

_PAUSES, _LONGEST_PAUSE = (1, 4, 15), 60


async def ask(upstreams: Upstreams, attempt: Attempt) -> str:
    """A call that keeps failing ends the run: counted as a wrong answer, it would be blamed on the policy."""
    target, sent, path = attempt.target, attempt.sent, attempt.request.path.endpoint
    try:
        answer = await patiently(lambda: upstreams.call(target, path, sent.body, sent.headers, target.timeout))
    except CallFailed as failure:
        raise asking_failed(target, failure) from None
    return without_thinking(OwnReply.of(attempt.request.dialect, answer).text)


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Tries again after a rate limit or a fault of the upstream's. Raises the `CallFailed` that it gives up on."""
    for pause in _PAUSES:
        try:
            return await call()
        except CallFailed as failure:
            if not (failure.status == 429 or failure.status >= 500 or failure.retry_after):
                raise
            await asyncio.sleep(max(pause, min(failure.retry_after, _LONGEST_PAUSE)))
    return await call()


def asking_failed(target: Target, failure: CallFailed) -> OperatorError:
    hint = " Give a key with --api-key or CTXMODE_API_KEY." if failure.status == 401 else ""
    return OperatorError(f'Asking "{target.model}" failed: {str(failure).rstrip(".")}.{hint}')


def without_thinking(text: str) -> str:
    return text.rpartition("</think>")[2].strip()


def is_right(reply: str, answers: Iterable[str]) -> bool:
    """Whether it holds one of them as whole words, whatever the case, width, Markdown and thousands' commas."""
    said = _plain(reply)
    return any(re.search(rf"(?<![a-z0-9]){re.escape(_plain(answer))}(?![a-z0-9]|\.\d)", said) for answer in answers)


def _plain(text: str) -> str:
    text = re.sub(r"[*`]|(?<=\d),(?=\d{3})", "", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(text.split())
