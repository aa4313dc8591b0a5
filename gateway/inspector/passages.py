"""Stored text, in pieces that a page can take. Media are named and never sent."""

from policies.dialects.base import Content
from policies.dialects.content import Opaque
from policies.dialects.media import size
from policies.text.jsontext import Json

FIRST_PIECE = 700
FURTHER_PIECE = 50_000


def passage(part: str, text: str, start: int = 0, length: int = FIRST_PIECE) -> Json:
    """`part` names the text within its snapshot, and `next` is where the rest of it starts."""
    end = min(len(text), start + length)
    return {"part": part, "text": text[start:end], "next": end, "left": len(text) - end}


def written_out(content: Content) -> str:
    media = [f"[{part.label}, {size(part) / 1000:,.1f} kB]" for part in content.media]
    calls = [f"→ {call.name}({call.arguments})" for call in content.calls]
    others = [f"[{part.label}] {part.text}" for part in content.parts if isinstance(part, Opaque) and part.text]
    return "\n".join(filter(None, [*media, content.text, *calls, *others]))
