"""What a payload costs in tokens. Text is counted; media are priced by kind, never by the length of their base64."""

from collections.abc import Callable
from typing import Any

from policies.jsontext import Json, dumps

Count = Callable[[str], int]

REQUEST_FRAMING = 3
MESSAGE_FRAMING = 4
CALL_FRAMING = 8

_LOW_DETAIL_IMAGE = 85
_IMAGE = 1445  # The most that OpenAI's tile formula charges.
_BASE64_PER_AUDIO_TOKEN = {"wav": 4000, "mp3": 1000}  # Ten tokens a second, at the lowest common bit rates.
_BASE64_PER_FILE_TOKEN = 60
_FILE = 1500
_PROMPT_FIELDS = ("tools", "functions", "tool_choice", "function_call", "response_format")


def part_tokens(part: Json, count: Count) -> int:
    """The price of a content part other than text."""
    kind = part.get("type")
    detail: Any = part.get(kind) if isinstance(kind, str) else None
    detail = detail if isinstance(detail, dict) else {}
    if kind in ("image_url", "image", "input_image"):
        return _LOW_DETAIL_IMAGE if detail.get("detail") == "low" else _IMAGE
    if kind == "input_audio":
        return 1 + len(str(detail.get("data"))) // _BASE64_PER_AUDIO_TOKEN.get(str(detail.get("format")), 1000)
    written = dumps(part).decode()
    if kind in ("file", "document", "video_url", "audio_url") or ";base64," in written:
        return max(_FILE, len(written) // _BASE64_PER_FILE_TOKEN)
    return count(written)


def prompt_fields(body: Json) -> str:
    """The parts of a request, beside its messages, that a provider puts in the prompt."""
    return "".join(dumps(body[name]).decode() for name in _PROMPT_FIELDS if body.get(name))


def clip(text: str, tokens: int, count: Count, *, tail: bool = False) -> str:
    """The start of `text`, or its end, within `tokens`. The work depends on `tokens`, not on the text's length."""
    length = min(len(text), max(tokens, 0) * 8)
    while length:
        piece = text[-length:] if tail else text[:length]
        if (size := count(piece)) <= tokens:
            return piece
        length = min(length - 1, length * tokens // size)
    return ""
