"""Reads and writes the messages of OpenAI's chat completions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from policies.dialects.base import InvalidRequest, MessageFields
from policies.dialects.content import (
    Edit,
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
from policies.dialects.fields import (
    CALL_FRAMING,
    MESSAGE_FRAMING,
    as_text,
    check_content,
    check_depth,
    mapping,
    sealed_tokens,
    without_blank_parts,
)
from policies.dialects.media import as_media, marker, part_tokens
from policies.dialects.packing import LARGE_PART
from policies.text.jsontext import Json, dumps, loads
from policies.text.tokens import Count

IN_CALLS = '"arguments"'
_IN_TEXTS = 0
"""Stands where a packed message's text was. No message that the gateway accepts has a number there."""
RESULT_ROLES = ("tool", "function")
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_UNCHECKED = {"thought_signature": "skip_thought_signature_validator"}
"""Gemini refuses a call of the current turn that has no signature, and takes this one without checking it."""
_PLACEHOLDERS = {"extra_content": {"google": _UNCHECKED}, "provider_specific_fields": _UNCHECKED}
_THINKING_PARTS = ("thinking", "redacted_thinking")
_OTHER_TEXT = ("name", "refusal")
_THOUGHT = ("thinking", "text", "summary")


def check(raw: Json) -> None:
    calls = raw.get("tool_calls")
    if not isinstance(raw.get("role"), str):
        raise InvalidRequest('"role" must be a string')
    check_content(raw.get("content"), ("text",))
    if calls is not None and not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
        raise InvalidRequest('"tool_calls" must be a list of objects')
    check_depth(raw)


def read(raw: Json) -> MessageFields:
    role, content = raw["role"], raw.get("content")
    if len(raw) == 2 and isinstance(content, str) and role not in RESULT_ROLES:
        return MessageFields(role, (Text(content),))
    name = name if isinstance(name := raw.get("name"), str) else ""
    parts: list[Part] = [
        Opaque(field, value if isinstance(value, str) else "", is_reasoning=field != "refusal")
        for field in (*REASONING_FIELDS, "refusal")
        if (value := raw.get(field)) is not None and (value or field != "refusal")
    ]
    if _thinks_in_parts(raw) or any(map(_signed_in, (raw, *(raw.get("tool_calls") or ())))):
        parts.append(Opaque("reasoning", is_reasoning=True))
    if role in RESULT_ROLES:
        parts.append(ToolResult(str(raw.get("tool_call_id") or ""), text_of(raw), name, bool(raw.get("is_error"))))
        return MessageFields(role, (*parts, *map(as_media, media_of(raw)), *calls_of(raw)), attached=True)
    if isinstance(content, list):
        parts += (Text(part["text"]) if is_text(part) else as_media(part) for part in content)
    elif content is not None:
        parts.append(Text(content))
    return MessageFields(role, (*parts, *calls_of(raw)), name)


def new(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def composed(role: str, parts: Sequence[Text | ToolCall | ToolResult]) -> list[Json]:
    if results := [part for part in parts if isinstance(part, ToolResult)]:
        return [{"role": "tool", "tool_call_id": result.call_id, "content": result.text} for result in results]
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in parts
        if isinstance(call, ToolCall)
    ]
    return [{"role": role, "content": text or None, "tool_calls": calls} if calls else new(role, text)]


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
        case Prepend(text, True):
            return {**raw, "content": [{"type": "text", "text": part} for part in (text, content) if part]}
        case Prepend(text):
            return {**raw, "content": text + (content or "")}
        case RemoveMedia() if isinstance(content, list) and (parts := list(map(marker, content))) != content:
            return {**raw, "content": parts}
        case RemoveReasoning(leave_empty, leave_placeholder):
            kept = {name: value for name, value in _unsigned(raw).items() if name not in REASONING_FIELDS}
            if _thinks_in_parts(raw):
                kept["content"] = [part for part in raw["content"] if part.get("type") not in _THINKING_PARTS] or ""
            if calls := raw.get("tool_calls"):
                kept["tool_calls"] = [_unsigned(call, leave_placeholder=leave_placeholder) for call in calls]
            kept |= {"reasoning_content": ""} if leave_empty else {}
            return raw if kept == raw else kept
    return raw


def merged(first: Json, second: Json) -> Json:
    contents = [first.get("content") or "", second.get("content") or ""]
    if all(isinstance(content, str) for content in contents):
        return {**second, "content": "\n\n".join(contents)}
    lists = [[{"type": "text", "text": content}] if isinstance(content, str) else content for content in contents]
    return {**second, "content": [part for parts in lists for part in parts]}


def marked(raw: Json, mark: Json, *, translated: bool = False) -> Json | None:
    """Empty text and thinking cannot be marked, and a mark on the text before a call would leave the call out.

    A request that LiteLLM translates takes a mark on the message itself; others only on a part of its content.
    """
    content = raw.get("content")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    last = parts[-1] if parts else {}
    if raw.get("tool_calls") or not (as_text(last.get("text")).strip() or last.get("type") in ("image_url", "file")):
        return None
    if translated and (isinstance(content, str) or raw["role"] in RESULT_ROLES):
        return raw | mark
    return raw | {"content": [*parts[:-1], last | mark]}


def arranged(messages: list[Json]) -> list[Json]:
    return [_without_blank_text(raw) if raw["role"] == "assistant" else raw for raw in messages]


def pack(raw: Json, keep: Callable[[str], str]) -> Json:
    """A large part is stored apart, and a list of its id, type and size stands for it."""
    content = raw.get("content")
    if not isinstance(content, list):
        return {**raw, "content": _IN_TEXTS} if isinstance(content, str) else raw
    one_text = sum(map(is_text, content)) == 1
    parts: list[Any] = []
    for part in content:
        if is_text(part):
            parts.append({**part, "text": _IN_TEXTS} if one_text else part)
        elif len(written := dumps(part).decode()) > LARGE_PART:
            parts.append([keep(written), as_media(part).label, len(written)])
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


def _without_blank_text(reply: Json) -> Json:
    """Claude writes white space in front of a call, and refuses a text of only that when it comes back."""
    content = reply.get("content")
    if isinstance(content, str):
        return reply | {"content": ""} if content.isspace() and reply.get("tool_calls") else reply
    tidied = without_blank_parts(reply)
    return tidied if tidied is reply or tidied["content"] else reply | {"content": ""}


def _thinks_in_parts(raw: Json) -> bool:
    """Mistral, and some proxies for Claude, put thinking among the parts of a reply's content."""
    return any(part.get("type") in _THINKING_PARTS for part in media_of(raw))


def _signed_in(holder: Json) -> list[str]:
    """The fields of a message or a call that hold Gemini's signature: Google's own, or LiteLLM's."""
    return [name for name in _PLACEHOLDERS if name in holder and "thought_signature" in as_text(holder[name])]


def _unsigned(holder: Json, *, leave_placeholder: bool = False) -> Json:
    signed = _signed_in(holder)
    if leave_placeholder:
        return holder | {name: _PLACEHOLDERS[name] for name in signed}
    return {name: value for name, value in holder.items() if name not in signed}


def _reasoning_tokens(value: Any, count: Count) -> int:
    if isinstance(value, str):
        return 1 + count(value)
    tokens = 0
    for block in value if isinstance(value, list) else ():
        if isinstance(block, dict):
            tokens += 1 + sum(count(text) for name in _THOUGHT if isinstance(text := block.get(name), str))
            tokens += sealed_tokens(block.get("data"))
    return tokens


def _call(call: Json) -> ToolCall:
    detail = mapping(call.get("function") or call.get("custom"))
    arguments = as_text(detail.get("arguments", detail.get("input")) or "")
    return ToolCall(str(call.get("id") or ""), str(detail.get("name") or ""), arguments)
