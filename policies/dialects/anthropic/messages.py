"""Reads and writes the messages of Anthropic's API. A user message that holds tool results counts as a tool's."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from policies.dialects.base import InvalidRequest, MessageFields
from policies.dialects.content import (
    Edit,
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
    objects,
    parsed,
    sealed_tokens,
    string,
    within,
    without_blank_parts,
    words_within,
)
from policies.dialects.media import as_media, marker, part_tokens
from policies.dialects.packing import kept_ids as kept_ids
from policies.dialects.packing import packed
from policies.dialects.packing import unpack as unpack
from policies.text.jsontext import Json
from policies.text.tokens import Count

IN_CALLS = '"tool_use"'
SYSTEM = "system"
"""The type of the message that stands for the body's `system`. It is never sent as a message."""
_THINKING = ("thinking", "redacted_thinking")
_STATE = ("compaction", "tool_reference", "tool_search_tool_result", "tool_addition", "tool_removal")
_MEDIA = ("image", "document")
_MARKABLE = (*_MEDIA, "tool_use", "tool_result")


def check(raw: Json) -> None:
    if not isinstance(raw.get("role"), str):
        raise InvalidRequest('"role" must be a string')
    check_content(content := raw.get("content"), ("text",))
    for block in content if isinstance(content, list) else ():
        if _is_result(block):
            check_content(block.get("content"), ("text",))
    check_depth(raw)


def read(raw: Json) -> MessageFields:
    role, content = raw["role"], raw.get("content")
    is_reply, holds_state = role == "assistant", role == "system" and bool(raw.get("output_config"))
    if raw.get("clear_at") and not holds_state:
        # The model reads it for one turn only, so no layer may bring it back.
        return MessageFields(role, (Opaque("for one turn", words_within(content)),))
    if isinstance(content, str):
        return MessageFields(role, (Text(content),), "", is_reply, False, holds_state)
    parts = tuple(part for block in content or () for part in _parts(block, role))
    has_results = role == "user" and any(isinstance(part, ToolResult) for part in parts)
    labels = {part.label for part in parts if isinstance(part, Opaque)}
    return MessageFields(
        "tool" if has_results else role,
        parts,
        attached=is_reply or has_results,
        dependent=is_reply and _finishes_earlier_call(content or ()),
        holds_state=holds_state or not labels.isdisjoint(_STATE),
        compacts="compaction" in labels,
    )


def new(role: str, text: str) -> Json:
    return {"role": role, "content": text} | ({"type": SYSTEM} if role == "system" else {})


def composed(role: str, parts: Sequence[Text | ToolCall | ToolResult]) -> list[Json]:
    def block(part: Text | ToolCall | ToolResult) -> Json:
        if isinstance(part, ToolCall):
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": parsed(part.arguments)}
        if isinstance(part, ToolResult):
            return {"type": "tool_result", "tool_use_id": part.call_id, "content": part.text}
        return _text(part.text)

    return [{"role": "user" if role == "tool" else role, "content": list(map(block, parts))}]


def tokens_of(raw: Json, count: Count) -> int:
    return MESSAGE_FRAMING + _tokens(raw.get("content"), count)


def apply(raw: Json, edit: Edit) -> Json:
    content = raw.get("content")
    match edit:
        case SetText(text, None):
            changed = _with_text(content, text)
        case SetText(text, nth):
            at = [n for n, block in enumerate(objects(content)) if _is_result(block)][nth or 0]
            changed = list(objects(content))
            changed[at] = changed[at] | {"content": _with_text(changed[at].get("content"), text)}
        case Prepend(text):
            # Clients write a message as blocks while it bears their cache mark, and as a string afterwards.
            changed = [_text(text), *_blocks(content)]
        case RemoveMedia():
            changed = _without_media(content)
        case RemoveReasoning():
            changed = [b for b in content if b.get("type") not in _THINKING] if isinstance(content, list) else content
        case RemoveOutputs():
            ran = _ids(content, "id") & _ids(content, "tool_use_id")
            changed = [b for b in objects(content) if _call_id(b) not in ran] if ran else content
    return raw if changed == content else raw | {"content": changed}


def merged(first: Json, second: Json) -> Json:
    return first | second | {"content": [*_blocks(first.get("content")), *_blocks(second.get("content"))]}


def marked(raw: Json, mark: Json, *, translated: bool = False) -> Json | None:
    """A message that the provider clears after a turn must be sent again unchanged."""
    *blocks, last = _blocks(raw.get("content")) or [{}]
    can_carry = string(last.get("text")).strip() or last.get("type") in _MARKABLE
    return raw | {"content": [*blocks, last | mark]} if can_carry and not raw.get("clear_at") else None


def arranged(messages: list[Json]) -> list[Json]:
    """A system message may stand only after the user's and before a reply, so one that has lost its place moves on.

    One that was for a single turn is left out instead, since moving it would show it in a later one.
    """
    sent: list[Json] = []
    waiting: list[Json] = []
    for raw in map(_without_blank_text, _without_abandoned_calls(messages)):
        if raw["role"] == "system" and raw.get("type") != SYSTEM:
            stands_alone = not waiting or raw.get("clear_at") or waiting[-1].get("clear_at")
            waiting.append(raw if stands_alone else merged(waiting.pop(), raw))
        elif raw["role"] != "assistant":
            sent.append(raw)
            waiting = [held for held in waiting if not held.get("clear_at")]
        elif raw.get("content"):
            if waiting and sent and sent[-1]["role"] == "user":
                sent, waiting = [*sent, *waiting], []
            sent.append(_without_numbered_citations(raw))
    return [*sent, *waiting]


def pack(raw: Json, keep: Callable[[str], str]) -> Json:
    return packed(raw, read(raw), keep)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _blocks(content: Any) -> list[Json]:
    return [_text(content)] if content and isinstance(content, str) else objects(content)


def _is_result(block: Json) -> bool:
    return block.get("type") == "tool_result"


def _is_text(block: Json) -> bool:
    """A search result, and a document that is given as text, are searched and shortened like any other text."""
    kind = block.get("type")
    return kind in ("text", "search_result") or (kind == "document" and within(block, "source", "type") == "text")


def _text_of(block: Json) -> str:
    return string(block["text"]) if block["type"] == "text" else words_within(block)


def _ids(content: Any, name: str) -> set[str]:
    return {string(block.get(name)) for block in objects(content)} - {""}


def _call_id(block: Json) -> str:
    return string(block.get("id") or block.get("tool_use_id"))


def _parts(block: Json, role: str) -> Iterator[Part]:
    kind = string(block.get("type"))
    if _is_text(block):
        yield Text(_text_of(block))
    elif kind == "tool_use":
        yield ToolCall(string(block.get("id")), string(block.get("name")), as_text(block.get("input")))
    elif kind == "tool_result":
        inner = _blocks(block.get("content"))
        text = "\n".join(map(_text_of, filter(_is_text, inner)))
        yield ToolResult(string(block.get("tool_use_id")), text, failed=bool(block.get("is_error")))
        yield from (_other(part, role) for part in inner if not _is_text(part))
    else:
        yield _other(block, role)


def _other(block: Json, role: str) -> Part:
    kind = string(block.get("type"))
    if kind in _MEDIA or (role == "user" and kind not in _STATE):
        return as_media(block)
    if kind.endswith(("_tool_use", "_tool_result")) and kind not in _STATE:
        return Opaque(kind[:40], words_within(block), is_output=True)
    return Opaque(kind[:40], string(block.get("thinking") or block.get("content")), is_reasoning=kind in _THINKING)


def _finishes_earlier_call(blocks: Sequence[Json]) -> bool:
    """A tool that the provider runs may call the client's tools, and give its own result in a later reply."""
    made = {string(block.get("id")) for block in blocks}
    named = (block.get("tool_use_id") or within(block, "caller", "tool_id") for block in blocks)
    return any(string(id) not in made for id in named if id)


def _tokens(content: Any, count: Count) -> int:
    if isinstance(content, str):
        return count(content)
    tokens = 0
    for block in content or ():
        kind = block.get("type")
        if kind == "text":
            tokens += count(block["text"])
        elif kind == "tool_use":
            tokens += CALL_FRAMING + count(string(block.get("name"))) + count(as_text(block.get("input")))
        elif kind == "tool_result":
            tokens += MESSAGE_FRAMING + _tokens(_blocks(block.get("content")), count)
        elif kind in _THINKING:
            # The text may be a summary, or empty. The signature holds the whole.
            sealed = sealed_tokens(block.get("signature") or block.get("data"))
            tokens += 1 + max(count(string(block.get("thinking"))), sealed)
        elif kind == "web_search_tool_result":
            tokens += sealed_tokens(as_text(block))
        else:
            tokens += part_tokens(block, count)
    return tokens


def _with_text(content: Any, text: str) -> Any:
    """The text takes the place of the last text block, and keeps its cache mark. An empty block would be refused."""
    if not isinstance(content, list):
        return text
    places = [n for n, block in enumerate(content) if _is_text(block)]
    last = places[-1] if places else len(content)
    mark = {
        name: value for block in content[last : last + 1] for name, value in block.items() if name == "cache_control"
    }
    before = [block for block in content[:last] if not _is_text(block)]
    return [*before, *([_text(text) | mark] if text else ()), *content[last + 1 :]]


def _without_media(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    return [
        block | {"content": _without_media(block["content"])}
        if _is_result(block) and "content" in block
        else marker(block)
        if block.get("type") in _MEDIA and not _is_text(block)
        else block
        for block in content
    ]


def _without_abandoned_calls(messages: list[Json]) -> Iterator[Json]:
    """The provider paused in a call of its own tool, and the user has spoken instead of letting it go on."""
    for raw, following in pairwise([*messages, {}]):
        *before, last = objects(raw.get("content")) or [{}]
        is_paused = last.get("type") in ("server_tool_use", "mcp_tool_use") and following.get("role") == "user"
        yield raw | {"content": before} if is_paused and not _ids(following.get("content"), "tool_use_id") else raw


def _without_blank_text(raw: Json) -> Json:
    """The provider writes text blocks of only white space, and refuses them when they come back."""
    return without_blank_parts(raw) if raw["role"] == "assistant" else raw


def _without_numbered_citations(raw: Json) -> Json:
    """Those name a document by its place in the request, which a cut changes."""

    def is_numbered(block: Json) -> bool:
        return any("document_index" in cited or "search_result_index" in cited for cited in objects(block["citations"]))

    content = raw["content"]
    if isinstance(content, str) or not any("citations" in block for block in content):
        return raw
    plain = (
        {name: value for name, value in block.items() if name != "citations"}
        if "citations" in block and is_numbered(block)
        else block
        for block in content
    )
    return raw | {"content": list(plain)}
