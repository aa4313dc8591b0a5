"""Ranks a user's messages for a transcript that cannot hold them all, by measures that work in any language."""

import re
from collections.abc import Sequence

import numpy as np

from policies.summary.facts import declaration_in, facts_of
from policies.text.bm25 import Floats, Ints
from policies.text.terms import terms
from policies.thread.checkpoint import Correction
from policies.thread.messages import Message

_READ = 2000
_LENGTH = 1.0
"""How much a message's length counts against it."""
_QUESTION = 0.6
_RECENT = 0.25
_CUED = 3.0
_CUES = (
    r"(?i)\b(?:always|never|prefer\w*|allergic|from now on|remember|my name|instead|no longer|any ?more"
    r"|siempre|nunca|prefiero|immer|niemals?|lieber|toujours|jamais|préfère|sempre|всегда|никогда|предпочита\w+)\b"
    r"|以后|总是|不要|偏好|过敏|记住|我叫|改[成到为]|いつも|必ず|ないで|دائم|أبد"
)
"""A lasting wish is the last thing that a search would find, since later turns do not repeat its words."""


def salience(asked: Sequence[Message], sizes: Sequence[int], corrections: Sequence[Correction]) -> Floats:
    """A score for each message: how much it says that the others do not, for the tokens that it takes.

    Statements gain over questions, and so do messages with an id, an amount or a cue word, and recent ones.
    """
    words = [message.derived("distinct terms", lambda m=message: _hashed_terms(m)) for message in asked]  # type: ignore[misc]
    owner = np.repeat(np.arange(len(asked)), list(map(len, words)))
    _, term, frequency = np.unique(np.concatenate(words), return_inverse=True, return_counts=True)
    rarity = np.log((len(asked) + 1) / frequency) / np.sqrt(frequency)
    scores: Floats = np.bincount(owner, rarity[term], len(asked)) / np.array(sizes, np.float64) ** _LENGTH
    scores *= [message.derived("emphasis", lambda m=message: _emphasis(m)) for message in asked]  # type: ignore[misc]
    scores *= np.linspace(1, 1 + _RECENT, len(asked))

    # A statement must not outlast its correction.
    place = {message.position: n for n, message in enumerate(asked)}
    for correction in sorted(corrections, key=lambda correction: correction.position):
        if correction.position in place and (later := place.get(correction.later.position)) is not None:
            scores[later] = max(scores[later], 1.01 * scores[place[correction.position]])
    return scores


def _hashed_terms(message: Message) -> Ints:
    return np.array([hash(term) for term in sorted(set(terms(message.text[:_READ])))], np.int64)


def _emphasis(message: Message) -> float:
    weight = 1 + max((entry.weight for entry in facts_of(message, {})), default=0)
    if message.text.rstrip().endswith(("?", "？", "؟")):
        weight *= _QUESTION
    return weight * (_CUED if re.search(_CUES, message.text[:_READ]) or declaration_in(message) else 1)
