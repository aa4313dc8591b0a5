"""What a model is asked in order to extend a summary, and what is made of its reply."""

from dataclasses import dataclass, replace

from policies.checkpoint import Entry, Summary
from policies.items import quote
from policies.jsontext import Json
from policies.messages import Thread
from policies.schema.summary import Record
from policies.tokens import Count, clip


class UnusableReply(ValueError):
    """Says why, without quoting anyone."""


@dataclass(frozen=True, slots=True)
class Piece:
    messages: list[Json]
    max_tokens: int
    covered: int


def next_piece(settings: Record, thread: Thread, summary: Summary, until: int, window: int, count: Count) -> Piece:
    run = thread[summary.covered : until][: max(1, window // 200)]
    text = "\n".join(f"{message.role}: {clip(message.text, 100, count)}" for message in run)
    prompt = f"{text}\n\nCopy the sentences above that are worth remembering, one a line."
    return Piece([{"role": "user", "content": prompt}], window // 4, summary.covered + len(run))


def absorb(settings: Record, thread: Thread, summary: Summary, piece: Piece, reply: str, count: Count) -> Summary:
    if not reply.strip():
        raise UnusableReply("the reply is empty")
    added = [
        Entry("facts", line, message.id, message.position, "model", tokens=quote(line, count)[1])
        for line in filter(None, reply.splitlines())
        for message in thread[summary.covered : piece.covered]
        if line in message.text
    ]
    anchor = thread[piece.covered - 1].id
    return replace(summary, anchor=anchor, covered=piece.covered, entries=(*summary.entries, *added))
