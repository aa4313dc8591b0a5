"""A memory is one turn of a chat: what the user said, and the reply that ended it."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from policies.text.passages import Span, passages
from policies.text.terms import language_of
from policies.text.tokens import Count
from policies.thread.checkpoint import key_of
from policies.thread.messages import Message, Thread

LONGEST_TEXT = 20_000
"""The characters of a message that are remembered."""
_PASSAGE_TOKENS = 130


class Memory(Struct, frozen=True):
    id: str
    """That of the user's message."""
    turn: int
    question: str
    question_tokens: int
    reply: str = ""
    reply_tokens: int = 0
    language: str = "english"
    session: str = ""
    """The key of its chat."""
    chat: str = ""
    """The name that people know its chat by."""
    stamp: int = 0
    """When it was first stored, in microseconds. It orders a user's memories, and names one in the index."""

    @property
    def at(self) -> float:
        return self.stamp / 1e6

    @property
    def handle(self) -> str:
        """What the model calls its chat."""
        return self.session[:6]

    @property
    def reply_spans(self) -> list[Span]:
        return _spans(self.reply, self.reply_tokens)

    @property
    def question_spans(self) -> list[Span]:
        return _spans(self.question, self.question_tokens)


def _spans(text: str, tokens: int) -> list[Span]:
    return passages(text, max(_PASSAGE_TOKENS * len(text) // max(tokens, 1), 1))


def stamp_of(at: float) -> int:
    return int(at * 1e6)


def turns_backwards(thread: Thread) -> Iterator[tuple[Message, Message]]:
    """The first and the last message of each turn, from the newest."""
    end = len(thread)
    while end and (last := thread[end - 1]).turn_start >= 0:
        yield thread[last.turn_start], last
        end = last.turn_start


def memory_of(asked: Message, last: Message, struck: Collection[str], count: Count) -> Memory | None:
    """Tools' calls and results are no part of it. None if it has no words, or if the user's have been struck."""
    question = asked.text.strip()[:LONGEST_TEXT]
    reply = last.said.strip()[:LONGEST_TEXT] if last.role == "assistant" and not last.calls else ""
    if struck and key_of(reply) in struck:
        reply = ""
    if not (question or reply) or (struck and key_of(question) in struck):
        return None
    language = language_of(question) or language_of(reply) or "english"
    return Memory(asked.id, asked.turn, question, count(question), reply, count(reply), language)
