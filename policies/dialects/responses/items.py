"""Reads and writes the items of the Responses API. An item of an unknown type is carried as it is."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from policies.dialects.base import InvalidRequest, MessageFields
from policies.dialects.content import (
    Edit,
    Media,
    Opaque,
    Part,
    Prepend,
    RemoveMedia,
    RemoveOutputs,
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
    objects,
    sealed_tokens,
    string,
    within,
    without_nulls,
    words_within,
)
from policies.dialects.media import as_media, marker, part_tokens
from policies.dialects.packing import kept_ids as kept_ids
from policies.dialects.packing import packed
from policies.dialects.packing import unpack as unpack
from policies.text.jsontext import Json
from policies.text.tokens import Count

IN_CALLS = '"call_id"'
INSTRUCTIONS = "instructions"
"""The type of the item that stands for the body's `instructions`. It is never sent as an item."""
RESOLVED = "gateway_item"
"""Under this key, a reference holds the item that it names. The key is never sent."""
_REMOVED = {"type": "removed_reasoning"}
"""Holds the place of a reasoning item until `arranged` takes it out."""
_TEXT_TYPES = ("input_text", "output_text", "text")
_SPOKEN = ("message", "agent_message", INSTRUCTIONS)
_UPDATE = "configuration_update"
_STATE = ("additional_tools", _UPDATE, "mcp_list_tools", "tool_search_output", "compaction")
_IN_A_REPLY = ("item_reference", "mcp_list_tools")
_FAILED = ("failed", "incomplete")
_BLANK_SCREEN = {
    "type": "computer_screenshot",
    "image_url": "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==",
}
"""One black pixel. A computer call must be answered with an image."""
_GENERATED_IMAGE = 1445


def kind_of(raw: Json) -> str:
    return string(raw.get("type")) or ("message" if "role" in raw else "item_reference")


def check(raw: Json) -> None:
    kind = kind_of(raw)
    if kind == "message" and not isinstance(raw.get("role"), str):
        raise InvalidRequest('"role" must be a string')
    if kind == "item_reference" and not isinstance(raw.get("id"), str):
        raise InvalidRequest('an item needs a "role", a "type" or an "id"')
    if kind in _SPOKEN:
        check_content(raw.get("content"), _TEXT_TYPES)
    elif isinstance(raw.get("output"), list):
        check_content(raw["output"], _TEXT_TYPES, "output")
    check_depth(raw)
    if isinstance(raw.get(RESOLVED), dict):
        check(raw[RESOLVED])


def read(raw: Json) -> MessageFields:
    kind = kind_of(raw := _named(raw))
    if kind in _SPOKEN:
        # Another agent's message is what a sub-agent has for a user.
        role = "user" if kind == "agent_message" else string(raw.get("role"))
        return MessageFields(role, _parts(raw.get("content")), string(raw.get("author")), role == "assistant")
    if kind in ("reasoning", _REMOVED["type"]):
        shown = "\n".join(string(part.get("text")) for part in objects(raw.get("content") or raw.get("summary")))
        return MessageFields("assistant", (Opaque("reasoning", shown, is_reasoning=True),), attached=True)
    holds_state, in_program = kind in _STATE, within(raw, "caller", "type") == "program"
    if answered := _answered(raw, kind):
        text, media = _output(raw)
        result = ToolResult(answered, text, string(raw.get("name")), raw.get("status") in _FAILED)
        return MessageFields("tool", (result, *media), attached=True, holds_state=holds_state)
    if call := _call(raw, kind):
        return MessageFields("assistant", (call,), attached=True, dependent=in_program)
    # The tools that the provider runs leave their calls and outputs in the reply.
    ran = kind.endswith(("_call", "_output"))
    if ran and not holds_state and kind != "image_generation_call":
        return MessageFields("assistant", (Opaque(kind[:40], words_within(raw), is_output=True),), attached=True)
    in_reply = ran or kind in _IN_A_REPLY
    role = "assistant" if in_reply else string(raw.get("role")) or "system"
    return MessageFields(role, (Opaque(kind[:40]),), "", in_reply, False, holds_state, kind == "compaction")


def new(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def composed(role: str, parts: Sequence[Text | ToolCall | ToolResult]) -> list[Json]:
    def item(part: Text | ToolCall | ToolResult) -> Json:
        if isinstance(part, ToolCall):
            return {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
        if isinstance(part, ToolResult):
            return {"type": "function_call_output", "call_id": part.call_id, "output": part.text}
        return new(role, part.text)

    return list(map(item, parts))


def tokens_of(raw: Json, count: Count) -> int:
    raw, tokens = _named(raw), 0
    if raw == _REMOVED:
        return 0
    for part in read(raw).parts:
        if isinstance(part, Text | ToolResult):
            tokens += count(part.text)
        elif isinstance(part, ToolCall):
            tokens += CALL_FRAMING + count(part.name) + count(part.arguments)
        elif isinstance(part, Media):
            tokens += part_tokens(part.wire, count)
        elif part.label == "image_generation_call":
            tokens += _GENERATED_IMAGE
        elif part.is_reasoning or part.label == "compaction":
            tokens += max(count(part.text), sealed_tokens(raw.get("encrypted_content")))
        else:
            tokens += count(part.text if kind_of(raw) in _SPOKEN else as_text(raw))
    return MESSAGE_FRAMING + tokens


def apply(raw: Json, edit: Edit) -> Json:
    item = _named(raw)
    changed = _edited(item, kind_of(item), edit)
    return raw if changed is item else changed


def merged(first: Json, second: Json) -> Json:
    return second | {"content": [*_as_list(first, "content"), *_as_list(second, "content")]}


def marked(raw: Json, mark: Json, *, translated: bool = False) -> Json | None:
    kind = kind_of(raw)
    field = "output" if kind in ("function_call_output", "custom_tool_call_output") else "content"
    if field == "content" and (kind != "message" or raw["role"] == "assistant"):
        return None
    *parts, last = _as_list(raw, field) or [{}]
    can_carry = string(last.get("text")).strip() or last.get("type") in ("input_image", "input_file")
    return raw | {field: [*parts, last | mark]} if can_carry else None


def arranged(messages: list[Json]) -> list[Json]:
    """References become their items. A reply that has lost its reasoning loses its ids, which would ask for it."""
    last = len(messages) - 1
    items = [_named(raw) for n, raw in enumerate(messages) if raw.get("type") != "compaction_trigger" or n == last]
    if _REMOVED in items:
        replies = (list(run) for _, run in groupby(items, lambda item: read(item).role == "assistant"))
        items = [item for run in replies for item in (without_reasoning(run) if _REMOVED in run else run)]
    return _without_adjacent_updates(items)


def without_reasoning(reply: list[Json]) -> list[Json]:
    """The calls of the provider's own tools cannot stand without an id, so they go with the reasoning."""
    kept = (item for item in reply if kind_of(item) == "message" or "call_id" in item or kind_of(item) in _STATE)
    return [item if kind_of(item) in _STATE else {k: v for k, v in item.items() if k != "id"} for item in kept]


def pack(raw: Json, keep: Callable[[str], str]) -> Json:
    return packed(raw, read(raw), keep)


def _without_adjacent_updates(items: list[Json]) -> list[Json]:
    """The provider refuses two together. Each setting holds until it is set again, so the two can usually be one.

    Changes to the tools build on each other, so a message goes between two of those instead.
    """
    sent: list[Json] = []
    for item in items:
        if item.get("type") != _UPDATE or not sent or sent[-1].get("type") != _UPDATE:
            sent.append(item)
        elif sent[-1].get("tools") and item.get("tools"):
            sent += [new("developer", "(Earlier messages are left out here.)"), item]
        else:
            sent[-1] = sent[-1] | without_nulls(item)
    return sent


def _named(raw: Json) -> Json:
    return mapping(raw[RESOLVED]) or raw if RESOLVED in raw else raw


def _parts(content: Any) -> tuple[Part, ...]:
    if not isinstance(content, list):
        return () if content is None else (Text(content),)
    return tuple(
        Text(part["text"])
        if part.get("type") in _TEXT_TYPES
        else Opaque("refusal", string(part.get("refusal")))
        if part.get("type") == "refusal"
        else as_media(part)
        for part in content
    )


def _answered(raw: Json, kind: str) -> str:
    """The id of the call that a client's item answers. Empty for any other item."""
    if kind == "mcp_approval_response":
        return string(raw.get("approval_request_id"))
    if not kind.endswith("_output") or raw.get("execution") == "server":
        return ""
    return string(raw.get("call_id") or (kind == "local_shell_call_output" and raw.get("id")))


def _call(raw: Json, kind: str) -> ToolCall | None:
    id = string(raw.get("id" if kind == "mcp_approval_request" else "call_id"))
    if not id or raw.get("execution") == "server":
        return None
    given = (raw[name] for name in ("arguments", "input", "action", "actions", "operation", "code") if raw.get(name))
    return ToolCall(id, string(raw.get("name")) or kind.removesuffix("_call"), as_text(next(given, "")))


def _output(raw: Json) -> tuple[str, list[Part]]:
    output = raw.get("output", raw.get("result"))
    if kind_of(raw) == "shell_call_output":
        return "\n".join(string(run.get(name)) for run in objects(output) for name in ("stdout", "stderr")), []
    if isinstance(output, dict):
        return "", [] if output == _BLANK_SCREEN else [as_media(output)]
    if "tools" in raw:
        return "", [Opaque("tools")]
    parts = _parts(output) if isinstance(raw.get("output"), list) else (Text(as_text(output)),)
    return "\n".join(p.text for p in parts if isinstance(p, Text)), [p for p in parts if isinstance(p, Media)]


def _as_list(raw: Json, field: str) -> list[Json]:
    value = raw.get(field)
    return [{"type": _text_type(raw), "text": value}] if isinstance(value, str) else objects(value)


def _text_type(raw: Json) -> str:
    return "output_text" if raw.get("role") == "assistant" else "input_text"


def _edited(raw: Json, kind: str, edit: Edit) -> Json:
    field = "content" if kind in _SPOKEN else "output" if _answered(raw, kind) else ""
    value = raw.get(field) if field else None
    match edit:
        case RemoveReasoning() if kind == "reasoning":
            return _REMOVED
        case RemoveOutputs() if any(isinstance(part, Opaque) and part.is_output for part in read(raw).parts):
            return new("assistant", "")
        case SetText(text) if kind == "shell_call_output":
            return raw | {"output": [run | {"stdout": text, "stderr": ""} for run in objects(value)[-1:]]}
        case SetText(text) if isinstance(value, list):
            others = [part for part in value if part.get("type") not in _TEXT_TYPES]
            annotations: Json = {"annotations": []} if raw.get("role") == "assistant" else {}
            return raw | {field: [{"type": _text_type(raw), "text": text, **annotations}, *others]}
        case SetText(text) if isinstance(value, str):
            return raw | {field: text}
        case Prepend(text) if isinstance(value, list):
            return raw | {field: [{"type": "input_text", "text": text}, *value]}
        case Prepend(text, True):
            return raw | {field: [{"type": "input_text", "text": part} for part in (text, value) if part]}
        case Prepend(text):
            return raw | {field: text + (value or "")}
        case RemoveMedia() if isinstance(value, dict) and value != _BLANK_SCREEN:
            return raw | {field: _BLANK_SCREEN}
        case RemoveMedia() if isinstance(value, list):
            parts = [marker(part, _text_type(raw)) for part in value]
            return raw if parts == value else raw | {field: parts}
    return raw
