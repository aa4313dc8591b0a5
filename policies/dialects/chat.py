"""Reads and writes the messages of OpenAI's chat completions."""

from typing import Any

from msgspec import Struct

from policies.text.jsontext import Json, deeper_than, dumps
from policies.text.tokens import CALL_FRAMING, MESSAGE_FRAMING, Count, part_tokens

MAX_NESTING = 200
SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_OTHER_TEXT = ("name", "refusal")
_THOUGHT = ("thinking", "text", "summary")
_CHARACTERS_A_SEALED_TOKEN = 6
"""Encrypted reasoning is about half as long again as its text, at four characters a token."""


class InvalidMessage(ValueError):
    """Says which message is malformed, and how."""


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str


def split_system(raws: list[Json]) -> tuple[list[Json], list[Json]]:
    """Only the leading run is the system prompt. Later system messages keep their place in the thread."""
    lead = next((n for n, raw in enumerate(raws) if raw.get("role") not in SYSTEM_ROLES), len(raws))
    return raws[:lead], raws[lead:]


def check(raw: Json) -> None:
    """Refuses only what the gateway could not read. The rest is for the upstream to judge."""
    content, calls = raw.get("content"), raw.get("tool_calls")
    if not isinstance(raw.get("role"), str):
        raise InvalidMessage('"role" must be a string')
    if isinstance(content, list):
        if not all(isinstance(part, dict) for part in content):
            raise InvalidMessage('each part of "content" must be an object')
        if not all(isinstance(part.get("text"), str) for part in content if is_text(part)):
            raise InvalidMessage('a text part needs a "text" string')
    elif content is not None and not isinstance(content, str):
        raise InvalidMessage('"content" must be a string, a list of parts or null')
    if calls is not None and not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
        raise InvalidMessage('"tool_calls" must be a list of objects')
    if deeper_than(raw, MAX_NESTING):
        raise InvalidMessage(f"it is nested more than {MAX_NESTING} levels deep")


def is_text(part: Json) -> bool:
    return part.get("type") == "text"


def text_of(raw: Json) -> str:
    content = raw.get("content")
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if is_text(part))
    return content or ""


def media_of(raw: Json) -> list[Json]:
    content = raw.get("content")
    return [part for part in content if not is_text(part)] if isinstance(content, list) else []


def calls_of(raw: Json) -> tuple[ToolCall, ...]:
    calls = raw.get("tool_calls") or ([{"function": raw["function_call"]}] if raw.get("function_call") else ())
    return tuple(map(_call, calls))


def tokens_of(raw: Json, count: Count) -> int:
    tokens = MESSAGE_FRAMING + count(text_of(raw))
    for part in media_of(raw):
        tokens += part_tokens(part, count)
    for call in calls_of(raw):
        tokens += CALL_FRAMING + count(call.name) + count(call.arguments)
    for name in _OTHER_TEXT:
        if isinstance(text := raw.get(name), str):
            tokens += 1 + count(text)
    if not raw.keys().isdisjoint(REASONING_FIELDS):
        # Providers repeat the same reasoning in two fields, and the model reads one of them.
        tokens += max(_reasoning_tokens(raw.get(name), count) for name in REASONING_FIELDS)
    return tokens


def _reasoning_tokens(value: Any, count: Count) -> int:
    if isinstance(value, str):
        return 1 + count(value)
    tokens = 0
    for block in value if isinstance(value, list) else ():
        if isinstance(block, dict):
            tokens += 1 + sum(count(text) for name in _THOUGHT if isinstance(text := block.get(name), str))
            tokens += len(sealed) // _CHARACTERS_A_SEALED_TOKEN if isinstance(sealed := block.get("data"), str) else 0
    return tokens


def with_text(raw: Json, text: str, *, keep_media: bool = True) -> Json:
    """A copy that says `text` instead, in the form that the client used and with all its other fields."""
    content = raw.get("content")
    if not isinstance(content, list):
        return {**raw, "content": text}
    last = next((part for part in reversed(content) if is_text(part)), {"type": "text"})
    return {**raw, "content": [{**last, "text": text}, *(media_of(raw) if keep_media else ())]}


def without_reasoning(raw: Json) -> Json:
    """`raw` itself if it has none."""
    if raw.keys().isdisjoint(REASONING_FIELDS):
        return raw
    return {name: value for name, value in raw.items() if name not in REASONING_FIELDS}


def prefixed(raw: Json, prefix: str) -> Json:
    """Stored snapshots are put together again with this, so what it returns must never change."""
    content = raw.get("content")
    if isinstance(content, list):
        return {**raw, "content": [{"type": "text", "text": prefix}, *content]}
    return {**raw, "content": prefix + (content or "")}


def is_empty_reply(raw: Json) -> bool:
    return raw["role"] == "assistant" and not (text_of(raw).strip() or calls_of(raw) or media_of(raw))


def _call(call: Json) -> ToolCall:
    detail = call.get("function") or call.get("custom")
    detail = detail if isinstance(detail, dict) else {}
    arguments = detail.get("arguments", detail.get("input")) or ""
    written = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return ToolCall(str(call.get("id") or ""), str(detail.get("name") or ""), written)


def without_media(raw: Json) -> Json:
    """Each image, sound or file becomes a marker in its place. Other parts, such as signed thinking, stay."""
    parts = [_marker(part) for part in raw["content"]]
    return raw if parts == raw["content"] else {**raw, "content": parts}


def _marker(part: Json) -> Json:
    kind = "" if is_text(part) else str(part.get("type"))
    medium = next((name for name in ("image", "audio", "video", "file", "document") if name in kind), None)
    if medium is None:
        return part
    detail = part.get(kind)
    name = detail.get("filename") or detail.get("url") if isinstance(detail, dict) else detail
    named = isinstance(name, str) and len(name) <= 120 and not name.startswith("data:")
    marker = {"type": "text", "text": f"[{medium} removed: {name}]" if named else f"[{medium} removed]"}
    return marker | {key: part[key] for key in ("cache_control",) if key in part}
