"""What a turn is about, and how strongly its wording reaches for the past. The work is bounded, whatever its length."""

import re
from collections.abc import Collection

from msgspec import Struct

from policies.messages import Thread
from policies.search.passages import sentences
from policies.search.terms import UNSPACED, prefixes, terms
from policies.search.wording import ASKS, EMBEDS, FILLERS, PLEASANTRIES, POINTS, RECALLS, SMALL_TALK, TELLS

_ENDS = 400
"""Characters read at each end of a long message. What lies between is pasted material, not the request."""
_ASIDE = 0.5
_PREFIX = 0.5
_TURNS_BORROWED = 3
_FOLLOW_UP_WORDS = 4
_BRIEF_WORDS = 12
_PER_WORD = 0.2
_SMALL_TALK = 60
_ASKING = 0.3

# The reach of one brief sentence that is not plainly a request, and of a longer question that opens with a pronoun.
_LIKELY_REQUEST, _BRIEF_REMARK, _LEANING = 0.9, 0.25, 0.35


class Query(Struct, frozen=True):
    text: str
    weights: dict[str, float]
    """By term. Empty when the turn has no subject."""
    reach: float
    """From 0, a passing remark, to 1, nothing but a request for information."""
    borrowed_from: int | None = None
    """For a follow-up, the position of the turn that named its subject."""
    own: frozenset[str] = frozenset()
    """For a follow-up or a rewrite, the terms of the user's own message."""
    rewritten: frozenset[str] = frozenset()
    """The terms of a model's rewrite."""

    @property
    def is_monologue(self) -> bool:
        """It says much and asks nothing. It brings its own context, and would match much of the past by chance."""
        return not self.reach and _words([term for term, weight in self.weights.items() if weight == 1]) > _BRIEF_WORDS

    @property
    def asks(self) -> bool:
        return self.reach >= _ASKING


class _Reading(Struct, frozen=True):
    text: str
    weights: dict[str, float]
    reach: float
    follows_up: bool


def read(thread: Thread, rewrite: str | None = None) -> Query:
    """The newest turn's query. A model's `rewrite` adds to the user's own words, since it may be wrong."""
    if rewrite and (better := _read(rewrite)).weights:
        return _with_rewrite(read(thread), better)
    asked = thread[thread[-1].asked]
    own = _read(asked.text)
    if not own.follows_up:
        return Query(own.text, own.weights, own.reach)

    # Back through a chain of follow-ups to the turn that named the subject, and no further.
    weights, texts = dict(own.weights), [own.text]
    for _ in range(_TURNS_BORROWED):
        if asked.position == 0 or thread[asked.position - 1].asked < 0:
            break
        reply = thread[asked.position - 1]
        asked = thread[reply.asked]
        earlier = _read(asked.text)
        if reply.role == "assistant":
            _borrow(weights, _read(reply.text), _ASIDE)
        _borrow(weights, earlier, 1.0)
        texts.insert(0, earlier.text)
        if earlier.weights and not earlier.follows_up:
            break
    return Query("\n".join(texts), weights, own.reach, asked.position, frozenset(own.weights))


def _with_rewrite(plain: Query, better: _Reading) -> Query:
    """A rewrite that keeps some of the words settles what a follow-up is about. Others are not trusted to."""
    own = plain.own if plain.borrowed_from is not None else frozenset(plain.weights)
    related = not plain.weights.keys().isdisjoint(better.weights)
    weights = {term: weight for term, weight in plain.weights.items() if term in own or not related}
    weights |= {term: max(weight, weights.get(term, 0)) for term, weight in better.weights.items()}
    text = better.text if related else f"{plain.text}\n{better.text}"
    return Query(text, weights, max(plain.reach, better.reach), None, own, frozenset(better.weights))


def _borrow(weights: dict[str, float], source: _Reading, weight: float) -> None:
    """A long message lends no more, all told, than a short one."""
    scale = weight * min(1.0, _FOLLOW_UP_WORDS / max(_words(source.weights), 1))
    for term, value in source.weights.items():
        weights[term] = max(weights.get(term, 0), scale * value)


def _read(text: str) -> _Reading:
    if len(text := text.strip()) > 2 * _ENDS:
        text = f"{text[:_ENDS]}\n{text[-_ENDS:]}"
    asking, aside, recalls, points = [], [], False, False
    lower = text.lower().replace("’", "'")
    for start, end in sentences(lower):
        sentence = PLEASANTRIES.without(lower[start:end]).strip()
        if not re.search(r"\w", SMALL_TALK.without(sentence) if len(sentence) <= _SMALL_TALK else sentence):
            continue
        if (recalled := bool(RECALLS.search(sentence))) or ASKS.search(sentence):
            asking.append(_subject(sentence))
            recalls, points = recalls or recalled, points or _points_back(sentence)
        else:
            aside.append(sentence)

    wanted, said = terms("\n".join(asking)), terms(FILLERS.without("\n".join(aside)))
    weights: dict[str, float] = {}
    for found, weight in ((said, _ASIDE if wanted else 1.0), (wanted, 1.0)):
        weights |= {term: max(weights.get(term, 0), weight * _PREFIX) for term in prefixes(found)}
        weights |= dict.fromkeys(found, weight)

    asked_words, said_words = _words(wanted), _words(said)
    follows_up = (points or (bool(asking) and not weights)) and asked_words + said_words <= _FOLLOW_UP_WORDS
    if recalls:
        reach = min(1.0, _BRIEF_WORDS / max(said_words, 1))
    elif asking:
        reach = max(asked_words, 1) / (max(asked_words, 1) + said_words)
        if not follows_up:
            # "Who directed?" leaves its subject to the window just as a pronoun does.
            reach *= _LEANING if points else min(1.0, _LEANING + _PER_WORD * asked_words)
    elif len(aside) == 1 and said_words <= _BRIEF_WORDS:
        reach = _LIKELY_REQUEST if EMBEDS.search(aside[0]) or not TELLS.search(aside[0]) else _BRIEF_REMARK
    else:
        reach = 0.0
    return _Reading(text, weights, reach, follows_up)


def _points_back(sentence: str) -> bool:
    """A pronoun stands for something in an earlier turn, unless its own clause has named something first."""
    found = POINTS.search(sentence)
    if found is None:
        return False
    before = re.split("[，,]", sentence[: found.start()])[-1]
    return not terms(_subject(before)) or _words(terms(_subject(sentence))) <= 1


def _subject(text: str) -> str:
    return FILLERS.without(RECALLS.without(text))


def _words(found: Collection[str]) -> float:
    """A word of two characters gives about four terms: the characters, their pair and a pair with a neighbour."""
    if "".join(found).isascii():
        return len(found)
    return sum(0.25 if not term.isascii() and re.match(f"[{UNSPACED}]", term) else 1.0 for term in found)
