"""A thread's messages, each chained to those before it.

A message knows the totals of the thread that ends with it, so nothing has to walk a long history twice.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from policies.dialects.content import ToolCall
from policies.dialects.dialect import Content, Dialect
from policies.dialects.known import CHAT
from policies.dialects.media import identity
from policies.text.jsontext import Json, digest, dumps
from policies.text.tokens import Count

T = TypeVar("T")

DOCUMENT_TOKENS = 4000
"""A user message of this size, or one with a file attached, counts as a document that the user brought."""
_RUNNING = attrgetter(
    "total",
    "turn",
    "turn_start",
    "last_result_or_media",
    "document",
    "typed",
    "replied",
    "size",
    "first_invalid",
    "state",
)
TYPED_TOKENS = 300
"""People rarely type more than this. The rest of a longer message is taken to be pasted."""
_THINKING_TAG = "(?:think|thinking|reasoning|thought)"
# Some chat templates open the reasoning in the prompt, so a reply may hold only the closing tag.
_THINKING = rf"(?is)\A\s*+<({_THINKING_TAG})>.*?(?:</\1>|\Z)|\A(?:(?!<think>).)*?(?:\n</think>|</think>\n\n)"


class Message(Struct, frozen=True, eq=False):
    content: Content
    """Its ordered parts. The next five fields repeat what is most often asked of them."""
    raw: Json
    role: str
    text: str
    calls: tuple[ToolCall, ...]
    has_media: bool
    separable: bool
    """Whether it may be parted from the message before it."""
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
    turn_start: int
    """The position of the user message that began the turn; -1 before the first."""
    last_result_or_media: int
    """The position of the latest tool result or message with media, up to this one; -1 if there is none."""
    document: int
    """The position of the latest document that the user brought, up to this message; -1 if there is none."""
    typed: int
    """Tokens that users have typed in the thread so far, without their long pastes."""
    replied: int
    """Tokens in the thread so far that did not come from a user."""
    size: int
    """Bytes in the thread so far, as JSON."""
    pending_calls: int
    """How many calls of the latest step are still without a result, after this message."""
    first_invalid: int
    """The position of the first message that follows an unanswered call or an empty reply; -1 if there is none."""
    state: int
    """The position of the latest message that holds state, up to this one; -1 if there is none."""
    last_call: int
    """The position of the latest message with a tool call, up to this one; -1 if there is none."""
    start: int
    """The position of the first message that the model may be shown. The client has dropped those before it."""
    awaits_reply: bool
    """A turn has begun, and the model has not yet answered in it."""
    _derived: dict[Hashable, Any] = {}

    @property
    def opens_turn(self) -> bool:
        return self.turn_start == self.position

    @property
    def is_result(self) -> bool:
        return bool(self.content.results)

    @property
    def said(self) -> str:
        """The text without the reasoning that some models write in front of their reply."""
        if self.role != "assistant" or "<" not in self.text:
            return self.text
        return self.derived("said", lambda: without_thinking(self.text))

    @property
    def full_text(self) -> str:
        """What was said, with the tool calls written out, and what the provider's own tools gave."""
        if self.role != "assistant" and not self.calls:
            return self.text
        calls = (f"{call.name}({call.arguments})" for call in self.calls)
        return self.derived("full text", lambda: "\n".join(filter(None, [self.said, *calls, *self.content.outputs])))

    @property
    def name(self) -> str:
        """Which of several speakers wrote it, if the client says so."""
        return " ".join(self.content.name[:64].split())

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

    def latest(self, name: Hashable, source: object, make: Callable[[], T]) -> T:
        """Works something out again only when `source`, which must be all that it depends on, has changed."""
        held: tuple[object, T] | None = self._derived.get(name)
        if held is None or held[0] != source:
            held = self._derived[name] = source, make()
        return held[1]


Thread = Sequence[Message]


def extend(thread: Thread, raws: Iterable[Json], count: Count, dialect: Dialect = CHAT) -> list[Message]:
    """Each of `raws` must have passed the dialect's check. A thread that has begun keeps its own dialect."""
    extended, dialect = list(thread), thread[0].content.dialect if thread else dialect
    for raw in raws:
        extended.append(_follow(extended[-1] if extended else None, dialect.read(raw), count))
    return extended


def as_shown(thread: Thread, hidden: int, first: Content | None, count: Count) -> list[Message]:
    """The thread with its first `hidden` messages blank, or with `first` as its first. Positions and ids stay."""
    blank = Content(thread[0].content.dialect, {}, "", "", (), "", False, False, False, False)
    shown: list[Message] = []
    for message in thread:
        parent, content, tokens = shown[-1] if shown else None, message.content, message.tokens
        size = message.size - (thread[message.position - 1].size if parent else 0)
        if message.position < hidden:
            content, tokens, size = blank, 0, 0
        elif first and not parent:
            content, tokens, size = first, first.tokens(count), len(dumps(first.raw))
        made = _message(parent, content, count, tokens, size, message.id, message.form)
        shown.append(replace(made, _derived=message._derived) if content is message.content else made)
    return shown


def tokens_between(first: Message, last: Message) -> int:
    """Of both messages, and of all between them in their thread."""
    return last.total - first.total + first.tokens


def question(thread: Thread) -> Message | None:
    """The user message that began the newest turn."""
    return thread[thread[-1].turn_start] if thread and thread[-1].turn_start >= 0 else None


def is_separable(content: Content, before: Content | None) -> bool:
    if content.results or content.dependent:
        return False
    return not (content.attached and before and before.role == "assistant")


def without_thinking(reply: str) -> str:
    found = re.match(_THINKING, reply) if "</think>" in reply or re.match(r"\s*<", reply) else None
    return reply[found.end() :].lstrip() if found else reply


def chain(parent_id: str, parent_form: str, content: Content, written: bytes = b"") -> tuple[str, str]:
    """The id and the form of a message whose parent has these. `written` is its JSON, if that is at hand."""
    media = map(identity, content.media)
    calls = (dumps([call.name, call.arguments]) for call in content.calls)
    id = digest(parent_id, content.role, content.text, *media, *calls)
    return id, digest(parent_form, written or dumps(content.raw))


def _follow(parent: Message | None, content: Content, count: Count) -> Message:
    written = dumps(content.raw)
    id, form = chain(parent.id, parent.form, content, written) if parent else chain("", "", content, written)
    return _message(parent, content, count, content.tokens(count), len(written), id, form)


def _message(
    parent: Message | None, content: Content, count: Count, tokens: int, own_size: int, id: str, form: str
) -> Message:
    role, text, media, results = content.role, content.text, content.media, len(content.results)
    position, total, turn, turn_start, last_result_or_media, document, typed, replied, size, first_invalid, state = (
        (parent.position + 1, *_RUNNING(parent)) if parent else (0, 0, 0, -1, -1, -1, 0, 0, 0, -1, -1)
    )
    separable = is_separable(content, parent.content if parent else None)
    if (
        first_invalid < 0
        and parent
        and separable
        and (parent.pending_calls or (parent.separable and parent.content.is_empty_reply))
    ):
        first_invalid = position
    # Agents hand a tool's screenshot over as a user message without text. That is not a new task.
    if role == "user" and separable and (text.strip() or not (parent and parent.is_result)):
        turn, turn_start, typed = turn + 1, position, typed + min(tokens, TYPED_TOKENS)
        is_long = tokens >= DOCUMENT_TOKENS and (not media or count(text) >= DOCUMENT_TOKENS)
        if is_long or any(part.is_file for part in media):
            document = position
    else:
        replied += tokens
    return Message(
        content=content,
        raw=content.raw,
        role=role,
        text=text,
        calls=content.calls,
        has_media=bool(media),
        separable=separable,
        tokens=tokens,
        id=id,
        form=form,
        position=position,
        total=total + tokens,
        turn=turn,
        turn_start=turn_start,
        last_result_or_media=position if media or results else last_result_or_media,
        document=document,
        typed=typed,
        replied=replied,
        size=size + own_size,
        pending_calls=max(parent.pending_calls - results, 0) + len(content.calls)
        if parent and not separable
        else len(content.calls),
        first_invalid=first_invalid,
        state=position if content.holds_state else state,
        last_call=position if content.calls else parent.last_call if parent else -1,
        start=position + 1 if not content.raw else parent.start if parent else 0,
        awaits_reply=turn_start == position
        or bool(parent and parent.awaits_reply and separable and role != "assistant"),
    )
