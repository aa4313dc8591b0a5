"""Stores a message of any shape without its text and its large media, which the store keeps once, elsewhere."""

from collections.abc import Callable, Mapping
from typing import Any

from policies.dialects.base import MessageFields
from policies.dialects.content import Media, Text, ToolResult
from policies.text.jsontext import Json, dumps, loads

LARGE_PART = 1000
"""In bytes."""
_TEXT_FIELDS = ("text", "content", "output", "stdout", "stderr")
_SHORTEST = 16
_SEPARATORS = 64
"""A message's text joins its parts with line breaks, so the next part begins within this many characters."""

_Path = tuple[str | int, ...]


def packed(raw: Json, fields: MessageFields, keep: Callable[[str], str]) -> Json:
    """The message with nulls in it, and for each null its path and what belongs there."""
    text = "\n".join(part.text for part in fields.parts if isinstance(part, Text | ToolResult))
    media = {id(part.wire): part.label for part in fields.parts if isinstance(part, Media)}
    spans: list[Any] = []
    kept: list[Any] = []
    end = 0

    def hollowed(value: Any, path: _Path) -> Any:
        nonlocal end
        if isinstance(value, dict):
            if id(value) not in media:
                return {key: hollowed(inner, (*path, key)) for key, inner in value.items()}
            if len(written := dumps(value).decode()) > LARGE_PART:
                kept.append([path, keep(written), media[id(value)], len(written)])
                return None
        elif isinstance(value, list):
            return [hollowed(inner, (*path, n)) for n, inner in enumerate(value)]
        elif isinstance(value, str) and path[-1] in _TEXT_FIELDS:
            start = text.find(value, end, end + len(value) + _SEPARATORS)
            end = max(end, start + len(value)) if start >= 0 else end
            if start >= 0 and len(value) >= _SHORTEST:
                spans.append([path, start, end])
                return None
        return value

    return {"message": hollowed(raw, ()), "text": spans} | ({"media": kept} if kept else {})


def kept_ids(packed: str) -> list[str]:
    return [id for _, id, _, _ in loads(packed).get("media", ())] if '"media":[[' in packed else []


def unpack(packed: str, text: str, kept: Mapping[str, str] | None) -> Json:
    shell = loads(packed)
    raw: Json = shell["message"]
    for path, start, end in shell["text"]:
        put(raw, path, text[start:end])
    for path, id, label, size in shell.get("media", ()):
        put(raw, path, {"type": label, "bytes": size} if kept is None else loads(kept[id]))
    return raw


def put(holder: Any, path: _Path, value: Any) -> None:
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
