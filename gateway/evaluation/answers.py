"""Asks the real model a planned request, and checks its reply."""

import asyncio
import re
import unicodedata
from collections.abc import Iterable

from gateway.core.errors import OperatorError
from gateway.pipeline.attempt import Attempt
from gateway.upstreams.own_chats import OwnReply
from gateway.upstreams.pool import CallFailed, Upstreams

_PAUSES = (1, 4, 15)


async def ask(upstreams: Upstreams, attempt: Attempt) -> str:
    """A call that keeps failing ends the run: counted as a wrong answer, it would be blamed on the policy."""
    target, pauses = attempt.target, iter(_PAUSES)
    while True:
        try:
            answer = await upstreams.call(
                target, attempt.request.path.endpoint, attempt.sent.body, attempt.sent.headers, target.timeout
            )
        except CallFailed as failure:
            if (failure.status == 429 or failure.status >= 500) and (pause := next(pauses, None)):
                await asyncio.sleep(pause)
                continue
            hint = " Give a key with --api-key or CTXMODE_API_KEY." if failure.status == 401 else ""
            raise OperatorError(f'Asking "{target.model}" failed: {str(failure).rstrip(".")}.{hint}') from None
        return OwnReply.of(attempt.request.dialect, answer).text.rpartition("</think>")[2].strip()


def is_right(reply: str, answers: Iterable[str]) -> bool:
    """Whether it holds one of them as whole words, whatever the case, width, Markdown and thousands' commas."""
    said = _plain(reply)
    return any(re.search(rf"(?<![a-z0-9]){re.escape(_plain(answer))}(?![a-z0-9]|\.\d)", said) for answer in answers)


def _plain(text: str) -> str:
    text = re.sub(r"[*`]|(?<=\d),(?=\d{3})", "", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(text.split())
