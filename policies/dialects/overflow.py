"""Recognises the many ways in which servers say that a prompt is too long."""

import re
from collections.abc import Callable

from msgspec import Struct

_MARKER = (
    r"context_length_exceeded|exceed_context_size|maximum (?:context|prompt) length|prompt (?:is )?too long"
    r"|input token count|exceeds the (?:context window|context length|available context size)|ContextWindowExceeded"
    r"|range of input length|exceeded model token limit|`max_new_tokens` must be <=|context window exceeds limit"
    r"|(?:longer|greater) than the (?:model's )?context length|context length of only|input is too long"
    r"|reduce the length of the messages"
)
# MiniMax ends its message with "(2013)", which is the error's code.
_LIMIT = (
    r'"n_ctx"\s*:\s*(\d+)|maximum (?:context|prompt) length is (\d+)|configured limit of (\d+)|tokens > (\d+) maximum'
    r"|tokens allowed \((\d+)\)|with (\d+) maximum context|input length should be \[1, (\d+)\]|token limit: (\d+)"
    r"|`max_new_tokens` must be <= (\d+)|context length \((\d+) tokens\)|context length of only (\d+)"
)
# vLLM's "at least N input tokens" is worked out from the limit, not measured, so it is not among these.
_MEASURED = (
    r'"n_prompt_tokens"\s*:\s*(\d+)|resulted in (\d+) tokens|too long: (\d+) tokens|token count \((\d+)\)'
    r"|\((\d+) in the messages|(?:Prompt|request) contains (\d+) tokens|Given: (\d+) `inputs`|input \((\d+) tokens\)"
)


class Overflow(Struct, frozen=True):
    limit: int | None
    measured: int | None
    """The prompt's size by the model's own count."""
    echoed: bool = False
    """The request holds the same words, so the error may only be quoting it. Its figures are left out."""


def overflow_in(status: int, body: bytes, request: Callable[[], bytes] = bytes) -> Overflow | None:
    """`request` gives all that the caller wrote. It is called only for what looks like an overflow."""
    # Go servers write "<" and ">" as escapes.
    text = body[:8000].decode(errors="replace").replace("\\u003e", ">").replace("\\u003c", "<")
    if status not in (400, 413, 422, 500) or not (markers := re.findall(_MARKER, text, re.IGNORECASE)):
        return None
    limit, measured = (re.search(pattern, text, re.IGNORECASE) for pattern in (_LIMIT, _MEASURED))
    written = request().lower()

    def is_quoted(words: str) -> bool:
        return words.lower().encode() in written

    if all(map(is_quoted, markers)) or any(is_quoted(found[0]) for found in (limit, measured) if found):
        return Overflow(None, None, echoed=True)
    return Overflow(_number(limit), _number(measured))


def _number(found: re.Match[str] | None) -> int | None:
    return int(found[found.lastindex or 0][:12]) or None if found else None
