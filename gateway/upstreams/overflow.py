"""Recognises the many ways in which servers say that a prompt is too long."""

import re

from msgspec import Struct

_MARKER = (
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long|input token count"
    r"|exceeds the context window|ContextWindowExceeded|range of input length|exceeded model token limit"
)
_LIMIT = (
    r'"n_ctx"\s*:\s*(\d+)|maximum context length is (\d+)|configured limit of (\d+)|tokens > (\d+) maximum'
    r"|tokens allowed \((\d+)\)|with (\d+) maximum context|input length should be \[1, (\d+)\]|token limit: (\d+)"
)
# vLLM's "at least N input tokens" is worked out from the limit, not measured, so it is not among these.
_MEASURED = (
    r'"n_prompt_tokens"\s*:\s*(\d+)|resulted in (\d+) tokens|too long: (\d+) tokens|token count \((\d+)\)'
    r"|\((\d+) in the messages|Prompt contains (\d+) tokens"
)


class Overflow(Struct, frozen=True):
    limit: int | None
    measured: int | None
    """The prompt's size by the model's own count."""


def overflow_in(status: int, body: bytes) -> Overflow | None:
    # Go servers write ">" as an escape.
    text = body[:8000].decode(errors="replace").replace("\\u003e", ">")
    if status not in (400, 413, 422, 500) or not re.search(_MARKER, text, re.IGNORECASE):
        return None
    return Overflow(_number(_LIMIT, text), _number(_MEASURED, text))


def _number(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text, re.IGNORECASE)
    return int(found[found.lastindex or 0][:12]) or None if found else None
