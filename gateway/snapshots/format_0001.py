"""Puts together what was sent for a snapshot of store format 0001, which recorded edits and not their results.

This is how that version wrote blocks and cache marks into a message. It must never change.
"""

from collections.abc import Sequence
from typing import Any

from policies.text.jsontext import Json

CacheMark = tuple[int, str, str | None]
"""The message's place among those sent; `message`, `part` or `nothing`; and the mark's lifetime."""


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
