"""A read-only view of the client's own message dicts, each chained to the messages before it.

A message knows the totals of the thread that ends with it, so nothing has to walk a long history twice.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import Struct

from policies.jsontext import Json, deeper_than, digest, dumps
from policies.tokens import CALL_FRAMING, MESSAGE_FRAMING, Count, is_file, part_tokens

T = TypeVar("T")

MAX_NESTING = 200
SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
DOCUMENT_TOKENS = 4000
"""A user message of this size, or one with a file attached, counts as a document that the user brought."""
_OTHER_TEXT = ("name", "refusal")
_THOUGHT = ("thinking", "text", "summary")
_CHARACTERS_A_SEALED_TOKEN = 6
"""Encrypted reasoning is about half as long again as its text, at four characters a token."""
_RUNNING = attrgetter("total", "turn", "asked", "bulky", "document", "typed", "replied", "size", "flaw")
_TYPED_TOKENS = 300
"""People rarely type more than this. The rest of a longer message is taken to be pasted."""
_THINKING_TAG = "(?:think|thinking|reasoning|thought)"
# Some chat templates open the reasoning in the prompt, so a reply may hold only the closing tag.
_THINKING = rf"(?is)\A\s*+<({_THINKING_TAG})>.*?(?:</\1>|\Z)|\A(?:(?!<think>).)*?(?:\n</think>|</think>\n\n)"


class InvalidMessage(ValueError):
    """Says which message is malformed, and how."""


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True, eq=False):
    raw: Json
    role: str
    text: str
    calls: tuple[ToolCall, ...]
    has_media: bool
    tokens: int
    id: str
    """A hash of the parent's id and this message's meaning. All that is derived from a thread hangs on it."""
    form: str
    """The same over the exact fields, cache markers and all. The store's copy of a thread hangs on it."""
    position: int
    total: int
    """Tokens in the thread up to and including this message."""
    turn: int
    """The number of this message's turn, from 1; 0 before the first user message."""
    asked: int
    """The position of the user message that began the turn; -1 before the first."""
    bulky: int
    """The position of the latest tool result or message with media, up to this one; -1 if there is none."""
    document: int
    """The position of the latest document that the user brought, up to this message; -1 if there is none."""
    typed: int
    """Tokens that users have typed in the thread so far, without their long pastes."""
    replied: int
    """Tokens in the thread so far that did not come from a user."""
    size: int
    """Bytes in the thread so far, as JSON."""
    owed: int
    """How many calls of the latest step are still without a result, after this message."""
    flaw: int
    """The position of the first message that follows an unanswered call or an empty reply; -1 if there is none."""
    _derived: dict[Hashable, Any] = {}

    @property
    def opens_turn(self) -> bool:
        return self.asked == self.position

    @property
    def is_result(self) -> bool:
        return self.role in RESULT_ROLES

    @property
    def said(self) -> str:
        """The text without the reasoning that some models write in front of their reply."""
        if self.role != "assistant" or "<" not in self.text:
            return self.text
        return self.derived("said", lambda: without_thinking(self.text))

    @property
    def full_text(self) -> str:
        """What was said, with the tool calls written out."""
        if not self.calls:
            return self.said
        calls = (f"{call.name}({call.arguments})" for call in self.calls)
        return self.derived("full text", lambda: "\n".join(filter(None, [self.said, *calls])))

    @property
    def name(self) -> str:
        """Which of several speakers wrote it, if the client says so."""
        name = None if self.is_result else self.raw.get("name")
        return " ".join(name[:64].split()) if isinstance(name, str) else ""

    @property
    def terseness(self) -> float:
        """How little users write beside the replies, in the thread so far: from 0, as much or more, to 1, nothing."""
        return max(0.0, 1 - self.typed / max(self.replied, 1))

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        """Works something out once. It may depend on `key`, this message and those before it, and on nothing else."""
        if key not in self._derived:
            self._derived[key] = make()
        value: T = self._derived[key]
        return value


Thread = Sequence[Message]


def extend(thread: Thread, raws: Iterable[Json], count: Count) -> list[Message]:
    """Each of `raws` must have passed `check`."""
    extended = list(thread)
    for raw in raws:
        extended.append(_follow(extended[-1] if extended else None, raw, count))
    return extended


def split_system(raws: list[Json]) -> tuple[list[Json], list[Json]]:
    """Only the leading run is the system prompt. Later system messages keep their place in the thread."""
    lead = next((n for n, raw in enumerate(raws) if raw.get("role") not in SYSTEM_ROLES), len(raws))
    return raws[:lead], raws[lead:]


def question(thread: Thread) -> Message | None:
    """The user message that began the newest turn."""
    return thread[thread[-1].asked] if thread and thread[-1].asked >= 0 else None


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


def without_thinking(reply: str) -> str:
    found = re.match(_THINKING, reply) if "</think>" in reply or re.match(r"\s*<", reply) else None
    return reply[found.end() :].lstrip() if found else reply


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


def chain(parent_id: str, parent_form: str, raw: Json, written: bytes = b"") -> tuple[str, str]:
    """The id and the form of `raw` as the child of a message with these. `written` is its JSON, if that is at hand."""
    meaning: list[str | bytes] = [parent_id, raw["role"], text_of(raw)]
    for part in media_of(raw):
        meaning.append(dumps({key: value for key, value in part.items() if key != "cache_control"}))
    for call in calls_of(raw):
        meaning.append(dumps([call.name, call.arguments]))
    return digest(*meaning), digest(parent_form, written or dumps(raw))


def _call(call: Json) -> ToolCall:
    detail = call.get("function") or call.get("custom")
    detail = detail if isinstance(detail, dict) else {}
    arguments = detail.get("arguments", detail.get("input")) or ""
    written = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return ToolCall(str(call.get("id") or ""), str(detail.get("name") or ""), written)


def _follow(parent: Message | None, raw: Json, count: Count) -> Message:
    text, tokens, media, calls, written = text_of(raw), tokens_of(raw, count), media_of(raw), calls_of(raw), dumps(raw)
    position, total, turn, asked, bulky, document, typed, replied, size, flaw = (
        (parent.position + 1, *_RUNNING(parent)) if parent else (0, 0, 0, -1, -1, -1, 0, 0, 0, -1)
    )
    answers = raw["role"] in RESULT_ROLES
    if flaw < 0 and parent and ((parent.owed and not answers) or (not parent.calls and is_empty_reply(parent.raw))):
        flaw = position
    # Agents hand a tool's screenshot over as a user message without text. That is not a new task.
    if raw["role"] == "user" and (text.strip() or not (parent and parent.is_result)):
        turn, asked, typed = turn + 1, position, typed + min(tokens, _TYPED_TOKENS)
        if any(map(is_file, media)) or (tokens >= DOCUMENT_TOKENS and (not media or count(text) >= DOCUMENT_TOKENS)):
            document = position
    else:
        replied += tokens
    id, form = chain(parent.id, parent.form, raw, written) if parent else chain("", "", raw, written)
    return Message(
        raw=raw,
        role=raw["role"],
        text=text,
        calls=calls,
        has_media=bool(media),
        tokens=tokens,
        id=id,
        form=form,
        position=position,
        total=total + tokens,
        turn=turn,
        asked=asked,
        bulky=position if media or answers else bulky,
        document=document,
        typed=typed,
        replied=replied,
        size=size + len(written),
        owed=max(parent.owed - 1, 0) if parent and answers else len(calls),
        flaw=flaw,
    )
