"""BM25 over an index in the store, of which a search reads only each term's newest postings.

So the work of a search is bounded, however long the user's past. A rare word still finds a memory of any age.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec import Struct

from policies.memory.turns import Memory
from policies.text.bm25 import Singles, rarest, rarity_of
from policies.text.fusion import fused
from policies.text.passages import Span
from policies.text.terms import terms, with_prefixes

MOST_TERMS, POSTINGS_A_TERM = 32, 100
WINDOW = 500
"""How many of the newest memories stand for the whole past, in judging how rare a term is. They alone are embedded."""
_UNIT = 100
"""A posting's weight is stored as a whole number, in parts of this."""
_USUAL_QUESTION, _USUAL_REPLY, _USUAL_PASSAGE = 40, 250, 70
"""In terms."""
_IN_REPLY = 0.6
_HALF_AS_RECENT = 30
"""The newest memory scores double. One with this many after it gains half as much."""
_FROM_CHAT = 0.5
"""What a memory gains of the best score in its chat."""
_LONG_QUESTION = 400
"""A user's message of more tokens is found by its passages."""
_READ_CLOSELY, _PASSAGES_EMBEDDED, _EMBEDDED_CHARACTERS = 16, 7, 1000

Postings = Mapping[str, Sequence[tuple[int, int]]]
"""By term, the stamp and the weight of each memory that holds it."""


class Hit(Struct, frozen=True):
    memory: Memory
    span: Span | None
    """None stands for all of the user's message."""
    score: float
    in_reply: bool = False

    @property
    def text(self) -> str:
        return (self.memory.reply if self.in_reply else self.memory.question)[slice(*self.span or (None,))]


class Found(Struct, frozen=True):
    hits: Sequence[Hit] = ()
    """Best first."""
    reach: float = 0
    """How much of the turn asks for something, from 0 to 1."""
    reranked: bool = False


class Scores(Struct, frozen=True):
    by_stamp: Mapping[int, float]
    weights: Mapping[str, float]
    """By term, the query's weight times its rarity."""
    similarities: Mapping[int, Singles] = {}
    """By stamp, the closeness to the query of each of its `embedded_texts`."""

    def best(self, most: int) -> list[int]:
        return sorted(self.by_stamp, key=lambda stamp: (-self.by_stamp[stamp], -stamp))[:most]


def postings_of(memory: Memory) -> dict[str, int]:
    asked = _parts(memory.question, memory.language, _USUAL_QUESTION)
    replied = _parts(memory.reply, memory.language, _USUAL_REPLY)
    return {t: round(_UNIT * (asked.get(t, 0) + _IN_REPLY * replied.get(t, 0))) or 1 for t in {**asked, **replied}}


def embedded_texts(memory: Memory) -> list[str]:
    replies = [memory.reply[start:end] for start, end in memory.reply_spans[:_PASSAGES_EMBEDDED]]
    return [(memory.question or memory.reply)[:_EMBEDDED_CHARACTERS], *replies]


def scored(
    query: Mapping[str, float],
    postings: Postings,
    window: Sequence[int],
    similarities: Mapping[int, Singles],
    least_similarity: float,
) -> Scores:
    """`window` holds the stamps of the newest memories, oldest first. A term that is found once gives about 1."""
    size, scores, weights = len(window), defaultdict[int, float](float), {}
    for term, found in postings.items():
        holders = min(len(found), size)
        if len(found) >= POSTINGS_A_TERM:
            # There are more than were read, as densely as these.
            holders = min(holders * size // max(size - bisect_left(window, min(found)[0]), 1), size)
        weights[term] = query[term] * float(rarity_of(holders, size) / rarest(size))
        for stamp, weight in found:
            scores[stamp] += weights[term] * weight / _UNIT
    if similarities:
        stamps = list({**scores, **similarities})
        closest = np.array([similarities[s].max() if s in similarities else np.nan for s in stamps], np.float32)
        together = fused(np.array([scores[stamp] for stamp in stamps]), closest, least_similarity)
        scores.update(zip(stamps, together.tolist(), strict=True))

    def recency(stamp: int) -> float:
        return 1 + _HALF_AS_RECENT / (_HALF_AS_RECENT + size - bisect_left(window, stamp))

    return Scores({stamp: score * recency(stamp) for stamp, score in scores.items() if score}, weights, similarities)


def hits_in(memories: Iterable[Memory], scores: Scores) -> list[Hit]:
    """Best first. A reply's passages come behind the user's message, which is short and says what they are about."""
    by_chat: defaultdict[str, float] = defaultdict(float)
    own = [(scores.by_stamp[memory.stamp], memory) for memory in memories]
    for score, memory in own:
        by_chat[memory.session] = max(by_chat[memory.session], score)
    ranked = [Hit(memory, None, score + _FROM_CHAT * by_chat[memory.session]) for score, memory in own]
    ranked.sort(key=lambda hit: (-hit.score, -hit.memory.stamp))
    parts = [hit for hit in ranked if 0 < hit.memory.question_tokens <= _LONG_QUESTION]
    for hit in ranked[:_READ_CLOSELY]:
        parts += _passages(hit, scores, in_reply=True)
        parts += _passages(hit, scores, in_reply=False) if hit.memory.question_tokens > _LONG_QUESTION else []
    return sorted(parts, key=lambda hit: -hit.score)


def _passages(hit: Hit, scores: Scores, *, in_reply: bool) -> list[Hit]:
    memory = hit.memory
    text, spans = (memory.reply, memory.reply_spans) if in_reply else (memory.question, memory.question_spans)
    parts = (_parts(text[start:end], memory.language, _USUAL_PASSAGE) for start, end in spans)
    matches = [sum(weight * held.get(term, 0) for term, weight in scores.weights.items()) for held in parts]
    if spans and not any(matches):
        # It answers, or asks, in other words than those that were found.
        closeness = scores.similarities.get(memory.stamp, np.zeros(0))[1 : len(spans) * in_reply + 1]
        matches[int(closeness.argmax()) if len(closeness) else 0] = 1
    order = sorted((n for n, match in enumerate(matches) if match), key=lambda n: -matches[n])
    best = hit.score / (1 + in_reply)
    return [
        Hit(memory, spans[n], best * matches[n] / matches[order[0]] / (1 + place), in_reply)
        for place, n in enumerate(order)
    ]


def _parts(text: str, language: str, usual_length: int) -> dict[str, float]:
    """BM25's factor for how often each term is in the text."""
    counts = Counter(with_prefixes(terms(text, language)))
    damping = 0.3 + 0.9 * counts.total() / usual_length
    return {term: 2.2 * count / (count + damping) for term, count in counts.items()}
