"""Searches the messages before the newest turn. The result depends on the thread up to that turn's question alone."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from math import hypot
from operator import attrgetter, itemgetter
from typing import overload

import numpy as np
from msgspec import Struct

from policies.retrieval.query import Query, openings, read
from policies.retrieval.scores import in_context
from policies.text.bm25 import Bm25, Floats, Ints, Matches, Singles, best
from policies.text.fusion import fused
from policies.text.passages import Span, passages
from policies.text.terms import Vocabulary, language_of, terms, with_prefixes
from policies.thread.messages import Message, Thread
from policies.thread.steps import step_of

_PASSAGE_TOKENS = 130
_BYTES_A_PASSAGE = 1500
_WORTH_A_VOCABULARY = 5000
"""In fewer tokens than this, too few words come twice."""
_PASSAGES_AT_ONCE = 2000
_MOST_HITS, _MOST_EXCHANGES = 600, 16
_USER_GAIN = 3.0
"""What a user's passage gains in a thread where users write next to nothing. Where both sides talk equally, none."""
_CLEAR_MATCH = 0.9
"""A part of a message is searched for alone only if it scores this much. A term that is found once gives about 1."""
_OPENING_GAIN = 1.5
"""The start of a message is preferred to its other parts, since a client puts its note at the end."""
_POSITION, _ASKS, _SPEAKER, _BY_USER, _COLUMNS = 0, 3, 4, 5, 6
"""A passage's row: its message's position, its start and end, whether it asks, who speaks, and if a user does."""
# Group chats, role play and transcripts put the speaker's name, and perhaps the time, in front of each message.
_SPEAKER_LABEL = re.compile(r"(?:\[[^\]\n]{1,40}\] ?)?(\w{1,20}+(?: \w{1,20}+)?)(?:: |：)")


class Hit(Struct, frozen=True, array_like=True, gc=False):
    position: int
    span: Span
    """Within the message's `full_text`."""
    score: float
    """About 1 for each term of the query that is found here and nowhere else."""


class Match(Struct, frozen=True, array_like=True, gc=False):
    """An exchange, scored as one text."""

    start: int
    """As `exchange_of` gives it."""
    score: float


class Recall(Struct, frozen=True):
    """To fuse or rerank, replace `hits`, keeping their scores falling and on the same scale: they size the block."""

    query: str = ""
    hits: Sequence[Hit] = ()
    """Best first, those still in the window included."""
    reach: float = 0.0
    """How much of the turn asks for something, from 0 to 1."""
    borrowed_from: int | None = None
    """For a follow-up, the position of the turn that named its subject."""
    typical: float = 0.0
    """The median exchange's score."""
    worth_searching: bool = True
    rewritten: bool = False
    """A model wrote the query."""
    reranked: bool = False
    words: float = 0.0
    """How many words of substance the query has."""
    exchanges: Sequence[Match] = ()
    """The best by their words, best first, those still in the window included."""


class Meaning(Struct, frozen=True):
    """The query and the history in one embedding space. All vectors have a length of 1."""

    query: Singles
    vectors: Mapping[str, Singles]
    """By message id, a row for each of its `spans`. Messages may be missing."""
    least: float
    """The similarity below which nothing counts as a match."""


class _Hits(Sequence[Hit]):
    """Makes a hit only when it is read, since most turns are settled by the first few."""

    def __init__(self, rows: Ints, scores: Floats) -> None:
        self._rows, self._scores = rows, scores

    def __len__(self) -> int:
        return len(self._scores)

    def __iter__(self) -> Iterator[Hit]:
        for start in range(0, len(self), 32):
            positions, starts, ends = self._rows[start : start + 32, :_ASKS].T.tolist()
            yield from map(Hit, positions, zip(starts, ends, strict=True), self._scores[start : start + 32].tolist())

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | list[Hit]:
        if isinstance(index, slice):
            return list(_Hits(self._rows[index], self._scores[index]))
        return next(iter(_Hits(self._rows[[index]], self._scores[[index]])))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class _Search(Struct, frozen=True):
    query: Query
    matches: Matches
    exchanges: Floats
    top: float
    median: float
    """Those two are of the exchanges' scores."""

    @property
    def is_match(self) -> bool:
        return self.top >= _CLEAR_MATCH

    @property
    def fit(self) -> float:
        """How far the best exchange stands out, scaled so that a query gains nothing from being long."""
        return (self.top - self.median) / (hypot(*self.query.weights.values()) or 1)


def spans(message: Message) -> list[Span]:
    """Its passages, within its `full_text`."""
    text = message.full_text
    return passages(text, max(len(text) * _PASSAGE_TOKENS // message.tokens, _PASSAGE_TOKENS))


class HistoryIndex:
    """Follows one thread as it grows or is edited. It keeps no text, and takes one caller at a time."""

    __slots__ = ("_bm25", "_exchanges", "_groups", "_ids", "_languages", "_rows", "_speakers")

    def __init__(self) -> None:
        self._bm25 = Bm25()
        self._ids: list[str] = []
        self._languages: list[str] = []
        self._rows = array("q")
        self._exchanges: dict[int, int] = {}
        """By where it begins, the number of each exchange. `_groups` has that number for each passage."""
        self._groups = array("q")
        self._speakers: set[int] = set()

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return _BYTES_A_PASSAGE * len(self._rows) // _COLUMNS

    def pending(self, thread: Thread) -> int:
        """The tokens that a search of `thread` would have to index first."""
        end, shared = _searched(thread), self._shared(thread)
        return thread[end - 1].total - (thread[shared - 1].total if shared else 0) if end else 0

    def search(self, thread: Thread, query: str | None = None, meaning: Meaning | None = None) -> Recall:
        """Ranks passages for the newest turn's user message, or for `query`, a rewrite of it."""
        if not _searched(thread):
            return Recall()
        if not (self._ids or meaning or read(thread, query).weights):
            return Recall(worth_searching=False)
        self._sync(thread)
        languages = sorted(set(self._languages), key=lambda name: (name != self._languages[-1], name))
        asked = read(thread, query, languages)
        if not (len(self._bm25) and (asked.weights or meaning)):
            return Recall(worth_searching=bool(asked.weights))

        # A long message may hold a paste or a client's note beside its request, so its parts are tried alone too.
        queries = [asked, *filter(None, [asked.request]), *(() if query else openings(thread, languages))]
        whole, *parts = self._searches(queries)
        request = parts.pop(0) if asked.request else None
        fits = [(whole.fit, whole), *([(request.fit, request)] if request and request.is_match else ())]
        fits += [(_OPENING_GAIN * part.fit, part) for part in parts if part.is_match]
        chosen = max(fits, key=itemgetter(0))[1]
        top, starts = best(chosen.exchanges, _MOST_EXCHANGES), list(self._exchanges)
        exchanges = list(map(Match, map(starts.__getitem__, top.tolist()), chosen.exchanges[top].tolist()))
        typical = chosen.median
        if chosen is whole and request and request.is_match:
            chosen = request
        asked = chosen.query
        hits = () if asked.is_monologue else self._hits(thread, chosen, meaning)
        return Recall(
            asked.text, hits, asked.reach, asked.borrowed_from, typical, words=asked.words, exchanges=exchanges
        )

    def _searches(self, queries: list[Query]) -> Iterator[_Search]:
        each = self._bm25.match_each([query.weights for query in queries])
        scores = self._bm25.group_scores(each, np.array(self._groups))
        ordered = np.sort(scores)
        tops, medians = ordered[:, -1].tolist(), ordered[:, (len(self._exchanges) - 1) // 2].tolist()
        return map(_Search, queries, each, scores, tops, medians)

    def _hits(self, thread: Thread, search: _Search, meaning: Meaning | None) -> Sequence[Hit]:
        if not (search.matches.weights.any() or meaning):
            return ()
        rows = np.array(self._rows).reshape(-1, _COLUMNS)
        speakers = list(self._speakers.intersection(map(hash, search.query.weights)))
        named = np.isin(rows[:, _SPEAKER], speakers) if speakers else False
        scores = in_context(search.matches, rows[:, _ASKS] > 0, named)
        scores *= 1 + _USER_GAIN * thread[_searched(thread)].terseness * rows[:, _BY_USER]
        if meaning:
            scores = fused(scores, _similarities(thread, rows[:, _POSITION], meaning), meaning.least)
        top = best(scores, _MOST_HITS)
        return _Hits(rows.take(top, axis=0), scores[top])

    def _shared(self, thread: Thread) -> int:
        """An id stands for all that precedes it, so the first one that differs can be found by halving."""
        most = min(len(self._ids), _searched(thread))
        if not most or self._ids[most - 1] == thread[most - 1].id:
            return most
        return bisect_left(range(most), True, key=lambda n: self._ids[n] != thread[n].id)

    def _sync(self, thread: Thread) -> None:
        if (shared := self._shared(thread)) < len(self._ids):
            kept = bisect_left(range(len(self._bm25)), shared, key=lambda n: self._rows[n * _COLUMNS + _POSITION])
            self._bm25.truncate(kept)
            del self._ids[shared:], self._languages[shared:], self._rows[kept * _COLUMNS :], self._groups[kept:]
            self._exchanges = dict(islice(self._exchanges.items(), max(self._groups, default=-1) + 1))
        new = (passage for message in thread[shared : _searched(thread)] for passage in self._read(thread, message))
        if self.pending(thread) <= _WORTH_A_VOCABULARY:
            self._bm25.add(*(with_prefixes(terms(text, language)) for text, language in new))
            return
        vocabulary = cache(Vocabulary)
        while batch := [vocabulary(language).hashed(text) for text, language in islice(new, _PASSAGES_AT_ONCE)]:
            self._bm25.add_hashed(batch)

    def _read(self, thread: Thread, message: Message) -> Iterator[tuple[str, str]]:
        """Adds the message's rows, and gives the text and the language of each."""
        text, speaker, by_user = message.full_text, _speaker(message), message.role == "user"
        language = language_of(text) or (self._languages[-1] if self._languages else "english")
        exchange = exchange_of(thread, message)
        for start, end in spans(message):
            passage = text[start:end]
            asks = "?" in passage or "？" in passage
            self._rows.extend((message.position, start, end, asks, speaker, by_user))
            self._groups.append(self._exchanges.setdefault(exchange, len(self._exchanges)))
            yield passage, language
        self._ids.append(message.id)
        self._speakers.add(speaker)
        self._languages.append(language)


def exchange_of(thread: Thread, message: Message) -> int:
    """Where the message's exchange begins. An exchange is a question and its reply, or a call and its results."""
    if message.calls or message.is_result:
        return step_of(thread, message.position).start
    return max(message.turn_start, 0)


def messages_of(thread: Thread, start: int) -> list[Message]:
    """Of the exchange that begins at `start`: the results of a call, or else the question and its final reply."""
    step = [thread[at] for at in step_of(thread, start)]
    if any(message.calls for message in step):
        return [message for message in step if message.is_result]
    end = bisect_right(thread, thread[start].turn_start, key=attrgetter("turn_start")) - 1
    last = [thread[at] for at in step_of(thread, end) if at != start]
    is_reply = not any(message.calls for message in last)
    return [message for message in (thread[start], *last * is_reply) if message.full_text.strip()]


def _searched(thread: Thread) -> int:
    """Where the newest turn begins. Some clients send a note as a second user message, after the user's own."""
    asked = max(thread[-1].turn_start, 0) if thread else 0
    return asked - 1 if asked and thread[asked - 1].opens_turn else asked


def _similarities(thread: Thread, positions: Ints, meaning: Meaning) -> Singles:
    """NaN for a passage that has no vector."""
    similarities = np.full(len(positions), np.nan, np.float32)
    for position, first, count in np.transpose(np.unique(positions, return_index=True, return_counts=True)).tolist():
        vectors = meaning.vectors.get(thread[position].id)
        if vectors is not None and vectors.shape == (count, len(meaning.query)):
            similarities[first : first + count] = vectors @ meaning.query
    return similarities


def _speaker(message: Message) -> int:
    """The hash of the term that names who is speaking; 0 if nobody is named."""
    label = None if message.is_result else _SPEAKER_LABEL.match(message.text)
    found = terms(name) if (name := message.name or (label[1] if label else "")) else []
    return hash(found[0] if name.isascii() else found[-1]) if found else 0
