"""Stored text, in pieces that a page can take. Media are named and never sent."""

import json
from collections.abc import Mapping

from policies.dialects.content import Media, Opaque, Part, ToolCall, ToolResult
from policies.dialects.dialect import Content, Dialect
from policies.dialects.media import identity, size
from policies.text.jsontext import Json, digest

FIRST_PIECE = 700
FURTHER_PIECE = 50_000
_OF_A_CALL = 120


def passage(part: str, text: str, start: int = 0, length: int = FIRST_PIECE) -> Json:
    """`part` names the text within its snapshot, and `next` is where the rest of it starts."""
    end = min(len(text), start + length)
    return {"part": part, "text": text[start:end], "next": end, "left": len(text) - end}


def written_out(content: Content, calls: Mapping[str, ToolCall] | None = None, *, hashed: bool = False) -> str:
    """Its parts in their order. `calls` are those that its results may answer, by id.

    With `hashed`, each image or file has a short hash, which tells it from another of the same size.
    """
    return "\n".join(filter(None, (_written(part, calls or {}, hashed) for part in content.parts)))


def settings_in(dialect: Dialect, envelope: Json) -> Json:
    """Without what only holds the place of the messages and tools."""
    return {name: value for name, value in envelope.items() if value is not None and name != dialect.requests.MESSAGES}


def speaker(content: Content) -> str:
    return f"{content.role[:40]} ({content.name[:64]})" if content.name else content.role[:40]


def indented(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


def _written(part: Part, calls: Mapping[str, ToolCall], hashed: bool) -> str:
    if isinstance(part, Media):
        mark = f", {digest(identity(part))[:8]}" if hashed else ""
        return f"[{part.label}, {size(part) / 1000:,.1f} kB{mark}]"
    if isinstance(part, ToolCall):
        return f"→ {part.id} {part.name}({part.arguments})"
    if isinstance(part, ToolResult):
        if call := calls.get(part.call_id):
            asked = f"{call.name}({call.arguments[:_OF_A_CALL]}{'…' * (len(call.arguments) > _OF_A_CALL)})"
        return f"← {part.call_id} {asked if call else part.name}".rstrip() + f"\n{part.text}"
    return f"[{part.label}] {part.text}" if isinstance(part, Opaque) and part.text else part.text
