"""The user's own words from their other chats, and how a memory is quoted."""

from collections.abc import Sequence

from msgspec import Struct

from policies.candidates import Item, source_of
from policies.memory.search import Hit
from policies.memory.turns import Memory
from policies.text.blocks import Wording
from policies.text.passages import Span
from policies.text.tokens import Count, clip
from policies.thread.excerpts import GAP, spoken, with_gaps

LABEL_TOKENS = 5


class Words(Struct, frozen=True):
    """Memories without their replies, newest first."""

    latest: Sequence[Memory] = ()
    is_all: bool = True
    """`latest` holds all that the user has said."""
    openings: Sequence[Memory] = ()
    """If it does not, the first turns of the latest chats."""


def question_item(memory: Memory, wording: Wording, count: Count, most: int, score: float = 0) -> Item:
    """A message of more than `most` tokens is quoted by its two ends."""
    text, tokens = memory.question, memory.question_tokens
    if tokens > most:
        text = f"{clip(text, most * 2 // 3, count)} {GAP} {clip(text, most // 3, count, tail=True)}"
    return _item(memory, wording, spoken(memory.turn, "user", text), -1, score)


def passage_item(hit: Hit, wording: Wording) -> Item:
    memory, span = hit.memory, hit.span or (0, len(hit.text))
    if hit.in_reply:
        return reply_item(memory, wording, span, hit.score)
    text = spoken(memory.turn, "user", with_gaps(memory.question, [span]))
    return _item(memory, wording, text, span[0] - len(memory.question) - 1 if hit.span else -1, hit.score)


def reply_item(memory: Memory, wording: Wording, span: Span | None = None, score: float = 0) -> Item:
    text = with_gaps(memory.reply, [span]) if span else memory.reply
    return _item(memory, wording, spoken(memory.turn, "assistant", text), span[0] if span else 0, score)


def page_item(memory: Memory, wording: Wording, page: str, is_reply: bool) -> Item:
    return _item(memory, wording, spoken(memory.turn, "assistant" if is_reply else "user", page), 0, 0)


def _item(memory: Memory, wording: Wording, text: str, start: int, score: float) -> Item:
    return Item(
        text,
        order=(memory.stamp, start),
        heading=f"chat {memory.handle}, {wording.day(memory.at)}",
        origin=f"chat {memory.chat}, turn {memory.turn}",
        score=score,
        key=f"{memory.id} {start}",
        source=source_of(memory.session, memory.id),
    )
