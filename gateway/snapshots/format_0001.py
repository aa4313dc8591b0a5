"""Reads snapshots of store format 0001, which recorded edits and not their results, and sentences and not codes.

This is how that version wrote blocks, cache marks and reasons. It must never change.
"""

import re
from collections.abc import Sequence
from typing import Any

from policies.text.jsontext import Json
from policies.text.reasons import Explanation, because

CacheMark = tuple[int, str, str | None]
"""The message's place among those sent; `message`, `part` or `nothing`; and the mark's lifetime."""

LAYERS = {
    "transcript": ("cut", True),
    "summary": ("cut", True),
    "tool_results": ("cut", True),
    "working_state": ("cut", True),
    "retrieval": ("turn", True),
    "knowledge": ("turn", False),
}
"""The `lasts` and `quotes_thread` of the layers of formats up to 0004, whose records have neither."""

_SENTENCES = {
    "the X-Context-Policy header": "policy_header",
    "X-Context-History is client": "history_header",
    "(.*) marks a client that resends its history": "client_marker",
    "a retry, which replaces its first attempt; (.*)": "retry",
    "started afresh after idle_timeout": "idle_timeout",
    "left the window when (.*)": "left_window",
    "an old result": "old_result",
    "too large to fit": "too_large",
    "the rule for this tool": "tool_rule",
}


def as_reason(sentence: Explanation) -> Explanation:
    """Gives codes to the reasons that `why` and replay act on. Others are only shown, so they stay as they are."""
    for pattern, code in _SENTENCES.items():
        if isinstance(sentence, str) and (found := re.fullmatch(pattern, sentence)):
            return because(code, *map(as_reason, found.groups()))
    return sentence


def prefixed(raw: Json, prefix: str) -> Json:
    if isinstance(content := raw.get("content"), list):
        return raw | {"content": [{"type": "text", "text": prefix}, *content]}
    return raw | {"content": prefix + (content or "")}


def with_cache_marks(messages: list[Json], marks: Sequence[CacheMark]) -> list[Json]:
    marked = list(messages)
    for n, on, ttl in marks:
        message, mark = marked[n], {"cache_control": {"type": "ephemeral"} | ({"ttl": ttl} if ttl else {})}
        if on == "part":
            *parts, last = [{"type": "text", "text": text}] if isinstance(text := message["content"], str) else text
            marked[n] = message | {"content": [*parts, last | mark]}
        else:
            marked[n] = message | mark if on == "message" else _without_marks(message)
    return marked


def _without_marks(value: Any) -> Any:
    if isinstance(value, dict):
        kept = {name: inner for name, inner in value.items() if name != "cache_control"}
        return kept | {name: _without_marks(kept[name]) for name in kept.keys() & {"content", "tool_calls", "function"}}
    return list(map(_without_marks, value)) if isinstance(value, list) else value
