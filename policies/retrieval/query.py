"""What a turn is about, and how strongly it asks for information. The work is bounded, whatever its length."""

import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from policies.text.passages import sentences
from policies.text.phrases import ASKS, POINTS, RECALLS, TELLS
from policies.text.terms import HAN, UNSPACED, prefixes, stop_words_kept, terms
from policies.thread.messages import Message, Thread

_ENDS = 400
"""Characters read at each end of a long message. What lies between is pasted material, not the request."""
_ASIDE = 0.5
_PREFIX = 0.5
_TURNS_BORROWED = 3
_FOLLOW_UP_WORDS = 4
BRIEF_WORDS = 12
_LONGEST_NOTE = 4000
_PARAGRAPH = r"\n[^\S\n]*+\n|\n(?=[<\[(【])|(?<=[.?!。？！] )(?=[<\[])"
"""A client's note follows a blank line, or opens with a tag or a bracket."""
_SHORT_LINE = 240
_PER_WORD = 0.2
_ASKING = 0.3

_LIKELY_REQUEST, _BRIEF_REMARK = 0.9, 0.25
"""The reach of one short sentence that is no question, such as "the pier number" or "I took the ferry"."""
_WITH_PRONOUN = 0.35
"""The reach of a longer question whose subject is a pronoun."""
_REQUEST = 0.6
"""The reach of a request that stands in a long message."""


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
    request: "Query | None" = None
    """In a long message, the part that asks for something. The rest may have nothing to do with it."""
    words: float = 0
    """How many words it has, apart from common ones. A turn with many needs less context from the past."""

    @property
    def is_monologue(self) -> bool:
        """The turn is long and asks nothing. A search for it would match much of the past by chance."""
        return not self.reach and not self.request and self.words > BRIEF_WORDS

    @property
    def asks(self) -> bool:
        return self.reach >= _ASKING


class _Reading(Struct, frozen=True):
    text: str
    weights: dict[str, float]
    reach: float
    follows_up: bool
    request: Query | None
    words: float


def read(thread: Thread, rewrite: str | None = None, languages: Sequence[str] = ("english",)) -> Query:
    """The newest turn's query. A model's `rewrite` adds to the user's own words, since it may be wrong.

    A short query does not show its language, so its words are stemmed in each of the `languages` that are searched.
    """
    if rewrite and (better := _read(rewrite, languages)).weights:
        return _with_rewrite(read(thread, None, languages), better)
    asked = thread[thread[-1].turn_start]
    own = _read(_typed(thread, asked), languages)
    if not own.follows_up:
        return Query(own.text, own.weights, own.reach, request=own.request, words=own.words)

    # Go back through earlier follow-ups, as far as the turn that named the subject.
    weights, texts = dict(own.weights), [own.text]
    for _ in range(_TURNS_BORROWED):
        if asked.position == 0 or thread[asked.position - 1].turn_start < 0:
            break
        reply = thread[asked.position - 1]
        asked = thread[reply.turn_start]
        earlier = _read(_typed(thread, asked), languages)
        if reply.role == "assistant":
            _borrow(weights, _read(reply.said, languages), _ASIDE)
        _borrow(weights, earlier, 1.0)
        texts.insert(0, earlier.text)
        if earlier.weights and not earlier.follows_up:
            break
    return Query("\n".join(texts), weights, own.reach, asked.position, frozenset(own.weights))


def openings(thread: Thread, languages: Sequence[str]) -> list[Query]:
    """The newest turn as it reads if its end is a client's note: its first paragraph, and all before the note."""
    text = _typed(thread, thread[thread[-1].turn_start]).strip()
    start = text[:_LONGEST_NOTE]
    breaks = [found.start() for found in re.finditer(_PARAGRAPH, start)] or [start.find("\n")]
    # A note in tags may have several paragraphs of its own.
    last = next((end for end in breaks if re.match(r"\s*+<\w", text[end : end + _ENDS])), breaks[-1])
    readings = (_read(text[:end], languages) for end in sorted({breaks[0], last}) if end > 0)
    return [Query(own.text, own.weights, own.reach, words=own.words) for own in readings if own.weights]


def _with_rewrite(plain: Query, better: _Reading) -> Query:
    """If the rewrite shares a term with the query, it replaces the borrowed terms. Otherwise it only adds its own."""
    own = plain.own if plain.borrowed_from is not None else frozenset(plain.weights)
    related = not plain.weights.keys().isdisjoint(better.weights)
    weights = {term: weight for term, weight in plain.weights.items() if term in own or not related}
    weights |= {term: max(weight, weights.get(term, 0)) for term, weight in better.weights.items()}
    text = better.text if related else f"{plain.text}\n{better.text}"
    return Query(
        text, weights, max(plain.reach, better.reach), None, own, frozenset(better.weights), None, better.words
    )


def _borrow(weights: dict[str, float], source: _Reading, weight: float) -> None:
    """Adds an earlier message's terms, scaled so that a long message adds no more weight than a short one."""
    scale = weight * min(1.0, _FOLLOW_UP_WORDS / max(_words(source.weights), 1))
    for term, value in source.weights.items():
        weights[term] = max(weights.get(term, 0), scale * value)


def own_text(thread: Thread, asked: Message) -> str:
    """A user's message without a note that the client puts at the end of every one."""

    def strip() -> str:
        earlier = thread[asked.position - 1].turn_start if asked.position else -1
        return _without_note(asked.text.rstrip(), thread[earlier].text.rstrip()) if earlier >= 0 else asked.text

    return asked.derived("own text", strip)


def _typed(thread: Thread, asked: Message) -> str:
    """The turn's words. Some clients send their note as a second user message, after the user's own."""
    if not (asked.position and (first := thread[asked.position - 1]).opens_turn):
        return own_text(thread, asked)
    earlier = thread[first.position - 1].turn_start if first.position else -1
    both = f"{first.text}\n\n{asked.text}".rstrip()
    return _without_note(both, f"…\n{thread[earlier].text}".rstrip()) if earlier >= 0 else both


def _without_note(text: str, before: str) -> str:
    """A note is a closing tag block, or a run of sentences, that ended the previous message too, but for its digits."""
    if re.sub(r"\d", "", text[-8:]) != re.sub(r"\d", "", before[-8:]):
        return text
    if (tag := re.search(r"</([\w-]+)>\Z", text[-60:])) and before.endswith(tag[0]):
        return text[: max(text.rfind(f"<{tag[1]}"), 0)].rstrip() or text
    tails = text[-_LONGEST_NOTE:], before[-_LONGEST_NOTE:]
    ours, theirs = (sentences(tail) for tail in tails)
    shared = 0
    for pair in zip(reversed(ours), reversed(theirs), strict=False):
        if len({re.sub(r"\d", "", tail[start:end]) for tail, (start, end) in zip(tails, pair, strict=True)}) > 1:
            break
        shared += 1
    if not shared or shared in (len(ours), len(theirs)):
        return text
    return text[: len(text) - len(tails[0]) + ours[-shared][0]].rstrip()


def _request_in(text: str, asking: list[str]) -> str:
    """What a long message asks: its questions, or else a short line at either end, or its last sentence."""
    if len(text) <= _ENDS and (asking or "\n" not in text):
        return "\n".join(asking)
    middle, tail = text[_ENDS:-_ENDS][-_LONGEST_NOTE:], text[-_ENDS:]
    parts = [middle[start:end] for start, end in sentences(middle) if middle[end - 1] in "?？؟"][-2:]
    if not asking:
        first, last = text[:_ENDS].partition("\n")[0], tail.rpartition("\n")[2]
        last = last if _is_short(last) else tail[slice(*sentences(tail)[-1])]
        parts += filter(_is_short, (first, last))
    return "\n".join([*asking, *(RECALLS.without(part.lower()) for part in parts)])


def _is_short(text: str) -> bool:
    return len(text.encode(errors="replace")) <= _SHORT_LINE


def _terms(text: str, languages: Sequence[str]) -> tuple[list[str], float]:
    """The text's terms in all the languages, and how many words of substance it has in the first."""
    if not text:
        return [], 0
    found = terms(text, languages[0])
    words = max(0, _words(found) - stop_words_kept(text, languages[0]))
    return found + [term for language in languages[1:] for term in terms(text, language)], words


def _weights(wanted: list[str], said: list[str]) -> dict[str, float]:
    """Lower weights are set first, so that a term that occurs twice keeps its higher weight."""
    weights: dict[str, float] = {}
    for found, weight in ((said, _ASIDE if wanted else 1.0), (wanted, 1.0)):
        weights |= dict.fromkeys(prefixes(found), weight * _PREFIX)
        weights |= dict.fromkeys(found, weight)
    return weights


def _read(whole: str, languages: Sequence[str]) -> _Reading:
    text = whole = whole.strip()
    if len(text) > 2 * _ENDS:
        text = f"{text[:_ENDS]}\n{text[-_ENDS:]}"
    asking, aside, recalls, points = [], [], False, False
    lower = text.lower().replace("’", "'")
    for start, end in sentences(lower):
        sentence = lower[start:end].strip()
        if not re.search(r"\w", sentence):
            continue
        if (recalled := bool(RECALLS.search(sentence))) or ASKS.search(sentence):
            asking.append(RECALLS.without(sentence))
            recalls, points = recalls or recalled, points or _points_back(sentence)
        else:
            aside.append(sentence)

    wanted, asked_words = _terms(question := "\n".join(asking), languages)
    said, said_words = _terms("\n".join(aside), languages)
    weights = _weights(wanted, said)
    follows_up = (points or (bool(asking) and not weights)) and asked_words + said_words <= _FOLLOW_UP_WORDS
    if recalls:
        reach = min(1.0, BRIEF_WORDS / max(said_words, 1))
    elif asking:
        reach = max(asked_words, 1) / (max(asked_words, 1) + said_words)
        if not follows_up:
            # "Who directed?" leaves its subject to the window just as a pronoun does.
            reach *= _WITH_PRONOUN if points else min(1.0, _WITH_PRONOUN + _PER_WORD * asked_words)
    elif len(aside) == 1 and said_words <= BRIEF_WORDS:
        reach = _BRIEF_REMARK if TELLS.search(aside[0]) else _LIKELY_REQUEST
    else:
        reach = 0.0
    request = None
    if said_words > BRIEF_WORDS and reach < _REQUEST:
        part = _request_in(whole, asking)
        found, words = (wanted, asked_words) if part == question else _terms(part, languages)
        request = Query(part, _weights(found, []), _REQUEST, words=words) if found else None
    # One word of a request is usually the verb that asks, as in "tell me" or "list", and gives no context.
    context_words = said_words + (0 if recalls else max(asked_words - 1, 0))
    return _Reading(text, weights, reach, follows_up, request, context_words)


def _points_back(sentence: str) -> bool:
    """A pronoun refers to an earlier turn, unless its own clause has named a subject: "did Ana sell her car?".

    One word before it is taken for a verb if the clause is about the speakers, as in "do you know his age?".
    The same goes for Chinese, which often leaves the "you" out.
    """
    found = POINTS.search(sentence)
    if found is None:
        return False
    before = re.split("[，,]", sentence[: found.start()])[-1]
    verbs = 1 if re.search(rf"\b(?:you|me|i)\b|[{HAN}]", before) else 0
    return _words(terms(RECALLS.without(before))) <= verbs or _words(terms(RECALLS.without(sentence))) <= 1


def _words(found: Collection[str]) -> float:
    """A Chinese word gives about four terms: two characters, their pair and a pair with a neighbour.

    Words in other scripts without spaces, such as Thai, are about twice as long.
    """
    if "".join(found).isascii():
        return len(found)
    unspaced = [term for term in found if not term.isascii() and re.match(f"[{UNSPACED}]", term)]
    return len(found) - len(unspaced) + sum(0.25 if re.match(f"[{HAN}]", term) else 0.125 for term in unspaced)
