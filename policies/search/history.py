"""Searches the messages before the newest turn. The result depends on the thread up to that turn's question alone."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policies.items import quote
from policies.messages import Message, Thread
from policies.search.bm25 import Bm25, best
from policies.search.passages import Span, passages
from policies.search.query import read
from policies.search.terms import terms
from policies.tokens import Count

_PASSAGE_TOKENS = 130
_MOST_HITS = 400


class Hit(NamedTuple):
    position: int
    span: Span
    """Within the message's `full_text`."""
    tokens: int
    """What its `excerpt` costs with a line break."""
    score: float


@dataclass(frozen=True, slots=True)
class Recall:
    query: str = ""
    hits: Sequence[Hit] = ()
    reach: float = 0.0


def excerpt(message: Message, span: Span) -> str:
    text = message.full_text[span[0] : span[1]]
    return f"{message.role}:{' ' * text[0].isascii()}{text}"


class HistoryIndex:
    def __init__(self, count: Count) -> None:
        self._count = count
        self._bm25 = Bm25()
        self._ids: list[str] = []
        self._rows = array("i")

    def pending(self, thread: Thread) -> int:
        """The tokens that a search of `thread` would have to index first."""
        end, shared = _searched(thread), self._shared(thread)
        return thread[end - 1].total - (thread[shared - 1].total if shared else 0) if end else 0

    def search(self, thread: Thread, query: str | None = None) -> Recall:
        if not _searched(thread):
            return Recall()
        self._sync(thread)
        asked = read(thread, query)
        values = self._bm25.score(asked.weights).values
        rows = np.array(self._rows).reshape(-1, 4)
        top = best(values, _MOST_HITS)
        return Recall(
            asked.text,
            [Hit(p, (s, e), t, v) for (p, s, e, t), v in zip(rows[top].tolist(), values[top].tolist())],
            asked.reach,
        )

    def _shared(self, thread: Thread) -> int:
        """An id stands for all that precedes it, so the first one that differs can be found by halving."""
        most = min(len(self._ids), _searched(thread))
        return bisect_left(range(most), True, key=lambda n: self._ids[n] != thread[n].id)

    def _sync(self, thread: Thread) -> None:
        shared = self._shared(thread)
        kept = bisect_left(range(len(self._bm25)), shared, key=lambda n: self._rows[4 * n])
        self._bm25.truncate(kept)
        del self._ids[shared:], self._rows[4 * kept :]
        for message in thread[shared : _searched(thread)]:
            text = message.full_text
            for start, end in passages(text, max(len(text) * _PASSAGE_TOKENS // message.tokens, 100)):
                self._rows.extend((message.position, start, end, quote(excerpt(message, (start, end)), self._count)[1]))
                self._bm25.add(terms(text[start:end]))
            self._ids.append(message.id)


def _searched(thread: Thread) -> int:
    return max(thread[-1].asked, 0) if thread else 0
