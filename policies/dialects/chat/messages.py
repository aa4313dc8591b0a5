"""Reads and writes the messages of OpenAI's chat completions."""

from collections.abc import Callable, Mapping
from typing import Any

from policies.dialects.base import MAX_NESTING, InvalidRequest, MessageFields
from policies.dialects.chat.media import is_file, part_tokens, patch_surcharge
from policies.dialects.content import (
    Edit,
    Media,
    Opaque,
    Part,
    Prepend,
    RemoveMedia,
    RemoveReasoning,
    SetText,
    Text,
    ToolCall,
    ToolResult,
)
from policies.text.jsontext import Json, deeper_than, dumps, loads
from policies.text.tokens import Count

IN_CALLS = '"arguments"'
_MESSAGE_FRAMING, _CALL_FRAMING = 4, 8
_IN_TEXTS = 0
"""Stands where a packed message's text was. No message that the gateway accepts has a number there."""
_LARGE_PART = 1000
"""In bytes. A larger part is stored apart, and a list of its id, type and size stands for it."""
SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_OTHER_TEXT = ("name", "refusal")
_THOUGHT = ("thinking", "text", "summary")
_CHARACTERS_A_SEALED_TOKEN = 6
"""Encrypted reasoning is about half as long again as its text, at four characters a token."""


def check(raw: Json) -> None:
    content, calls = raw.get("content"), raw.get("tool_calls")
    if not isinstance(raw.get("role"), str):
        raise InvalidRequest('"role" must be a string')
    if isinstance(content, list):
        if not all(isinstance(part, dict) for part in content):
            raise InvalidRequest('each part of "content" must be an object')
        if not all(isinstance(part.get("text"), str) for part in content if is_text(part)):
            raise InvalidRequest('a text part needs a "text" string')
    elif content is not None and not isinstance(content, str):
        raise InvalidRequest('"content" must be a string, a list of parts or null')
    if calls is not None and not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
        raise InvalidRequest('"tool_calls" must be a list of objects')
    if deeper_than(raw, MAX_NESTING):
        raise InvalidRequest(f"it is nested more than {MAX_NESTING} levels deep")


def read(raw: Json) -> MessageFields:
    role, content = raw["role"], raw.get("content")
    if len(raw) == 2 and isinstance(content, str) and role not in RESULT_ROLES:
        return MessageFields(role, (Text(content),))
    name = name if isinstance(name := raw.get("name"), str) else ""
    parts: list[Part] = [
        Opaque(field, value if isinstance(value, str) else "", is_reasoning=field != "refusal")
        for field in (*REASONING_FIELDS, "refusal")
        if (value := raw.get(field)) is not None
    ]
    if role in RESULT_ROLES:
        parts.append(ToolResult(str(raw.get("tool_call_id") or ""), text_of(raw), name, bool(raw.get("is_error"))))
        return MessageFields(role, (*parts, *map(_media, media_of(raw)), *calls_of(raw)), attached=True)
    if isinstance(content, list):
        parts += (Text(part["text"]) if is_text(part) else _media(part) for part in content)
    elif content is not None:
        parts.append(Text(content))
    return MessageFields(role, (*parts, *calls_of(raw)), name)


def new(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def apply(raw: Json, edit: Edit) -> Json:
    content = raw.get("content")
    match edit:
        case SetText(text) if isinstance(content, list):
            last = next((part for part in reversed(content) if is_text(part)), {"type": "text"})
            return {**raw, "content": [{**last, "text": text}, *media_of(raw)]}
        case SetText(text):
            return {**raw, "content": text}
        case Prepend(text) if isinstance(content, list):
            return {**raw, "content": [{"type": "text", "text": text}, *content]}
        case Prepend(text):
            return {**raw, "content": text + (content or "")}
        case RemoveMedia() if isinstance(content, list) and (parts := list(map(_marker, content))) != content:
            return {**raw, "content": parts}
        case RemoveReasoning(leave_empty):
            kept = {name: value for name, value in raw.items() if name not in REASONING_FIELDS}
            kept |= {"reasoning_content": ""} if leave_empty else {}
            return raw if kept == raw else kept
    return raw


def merged(first: Json, second: Json) -> Json:
    contents = [first.get("content") or "", second.get("content") or ""]
    if all(isinstance(content, str) for content in contents):
        return {**second, "content": "\n\n".join(contents)}
    lists = [[{"type": "text", "text": content}] if isinstance(content, str) else content for content in contents]
    return {**second, "content": [part for parts in lists for part in parts]}


def identity(media: Media) -> bytes:
    return dumps({key: value for key, value in media.wire.items() if key != "cache_control"})


def size(media: Media) -> int:
    stated = media.wire.get("bytes") if media.wire.keys() == {"type", "bytes"} else None
    return stated if type(stated) is int and 0 < stated < 2**40 else len(dumps(media.wire))


def is_link(media: Media) -> bool:
    return b"base64" not in dumps(media.wire)[:300]


def surcharge(media: Media, count: Count) -> int:
    return patch_surcharge(media.wire, count)


def pack(raw: Json, keep: Callable[[str], str]) -> Json:
    content = raw.get("content")
    if not isinstance(content, list):
        return {**raw, "content": _IN_TEXTS} if isinstance(content, str) else raw
    one_text = sum(map(is_text, content)) == 1
    parts: list[Any] = []
    for part in content:
        if is_text(part):
            parts.append({**part, "text": _IN_TEXTS} if one_text else part)
        elif len(written := dumps(part).decode()) > _LARGE_PART:
            parts.append([keep(written), _media(part).label, len(written)])
        else:
            parts.append(part)
    return {**raw, "content": parts}


def kept_ids(packed: str) -> list[str]:
    content = loads(packed).get("content") if '"content":[' in packed else None
    return [part[0] for part in content if isinstance(part, list)] if isinstance(content, list) else []


def unpack(packed: str, text: str, kept: Mapping[str, str] | None) -> Json:
    raw: Json = loads(packed)
    content = raw.get("content")
    if content == _IN_TEXTS:
        raw["content"] = text
    for n, part in enumerate(content if isinstance(content, list) else ()):
        if isinstance(part, list):
            raw["content"][n] = {"type": part[1], "bytes": part[2]} if kept is None else loads(kept[part[0]])
        elif is_text(part) and part["text"] == _IN_TEXTS:
            part["text"] = text
    return raw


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
    tokens = _MESSAGE_FRAMING + count(text_of(raw))
    for part in media_of(raw):
        tokens += part_tokens(part, count)
    for call in calls_of(raw):
        tokens += _CALL_FRAMING + count(call.name) + count(call.arguments)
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


def _media(part: Json) -> Media:
    return Media(str(part.get("type"))[:40], part, is_file(part))


def _call(call: Json) -> ToolCall:
    detail = call.get("function") or call.get("custom")
    detail = detail if isinstance(detail, dict) else {}
    arguments = detail.get("arguments", detail.get("input")) or ""
    written = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return ToolCall(str(call.get("id") or ""), str(detail.get("name") or ""), written)


def _marker(part: Json) -> Json:
    """Parts that are no image, sound or file, such as signed thinking, stay."""
    kind = "" if is_text(part) else str(part.get("type"))
    medium = next((name for name in ("image", "audio", "video", "file", "document") if name in kind), None)
    if medium is None:
        return part
    detail = part.get(kind)
    name = detail.get("filename") or detail.get("url") if isinstance(detail, dict) else detail
    named = isinstance(name, str) and len(name) <= 120 and not name.startswith("data:")
    marker = {"type": "text", "text": f"[{medium} removed: {name}]" if named else f"[{medium} removed]"}
    return marker | {key: part[key] for key in ("cache_control",) if key in part}
