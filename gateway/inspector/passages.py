"""Stored text, in pieces that a page can take. Media are named and never sent."""

from policies.dialects.chat import calls_of, media_of, text_of
from policies.text.jsontext import Json, dumps

FIRST_PIECE = 700
FURTHER_PIECE = 50_000


def passage(part: str, text: str, start: int = 0, length: int = FIRST_PIECE) -> Json:
    """`part` names the text within its snapshot, and `next` is where the rest of it starts."""
    end = min(len(text), start + length)
    return {"part": part, "text": text[start:end], "next": end, "left": len(text) - end}


def written_out(raw: Json) -> str:
    reasoning = [f"[{name}] {raw[name]}" for name in ("reasoning_content", "reasoning", "refusal") if raw.get(name)]
    media = [f"[{str(part.get('type'))[:40]}, {_bytes(part) / 1000:,.1f} kB]" for part in media_of(raw)]
    calls = [f"→ {call.name}({call.arguments})" for call in calls_of(raw)]
    return "\n".join(filter(None, [*media, text_of(raw), *calls, *reasoning]))


def _bytes(part: Json) -> int:
    """A large part is not read from the store, which says only how large it is."""
    size = part.get("bytes")
    return size if type(size) is int and 0 < size < 2**40 else len(dumps(part))
