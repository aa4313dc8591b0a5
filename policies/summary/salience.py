"""Ranks a user's messages for a transcript that cannot hold them all, by measures that work in any language."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from policies.summary.facts import declaration_in
from policies.summary.speech import own_words
from policies.text.bm25 import Floats
from policies.text.terms import hashed, terms
from policies.thread.checkpoint import Correction
from policies.thread.messages import Message
from policies.tool_results.names import ID, names_in

_READ = 2000
_WITH_ID, _WITH_NUMBER = 2.0, 1.5
_QUESTION = 0.6
_RECENT = 0.25
_CUED = 3.0
_CUES = (
    r"\b(?:always|never|prefer\w*|allergic|from now on|remember|my name|instead|no longer|any ?more"
    r"|siempre|nunca|prefiero|immer|niemals?|lieber|toujours|jamais|préfère|sempre|всегда|никогда|предпочита\w+)\b"
    r"|以后|总是|不要|偏好|过敏|记住|我叫|改[成到为]|いつも|必ず|ないで|دائم|أبد"
)
"""Words that often mark a lasting preference. A search would miss one, since later turns do not repeat its words."""


def most_salient(messages: Sequence[Message], sizes: Sequence[int], corrections: Sequence[Correction]) -> list[int]:
    """The messages' places, best first: by how much each says that the others do not, for the tokens that it takes.

    Statements gain over questions, and so do messages with an id, a number or a cue word, and recent ones.
    """
    words, emphases = zip(*(message.derived("salience", partial(_read, message)) for message in messages), strict=True)
    owner = np.repeat(np.arange(len(messages)), [len(hashes) // 8 for hashes in words])
    _, term, frequency = np.unique(np.frombuffer(b"".join(words), np.int64), return_inverse=True, return_counts=True)
    rarity = np.log((len(messages) + 1) / frequency) / np.sqrt(frequency)
    scores: Floats = np.bincount(owner, rarity[term], len(messages)) / np.array(sizes, np.float64)
    scores *= emphases
    scores *= np.linspace(1, 1 + _RECENT, len(messages))

    # A correction ranks above the statement that it corrects, so that the statement is never kept alone.
    place = {message.position: n for n, message in enumerate(messages)} if corrections else {}
    for correction in sorted(corrections, key=lambda correction: correction.position):
        if correction.position in place and (later := place.get(correction.later.position)) is not None:
            scores[later] = max(scores[later], 1.01 * scores[place[correction.position]])
    order: list[int] = (-scores).argsort(kind="stable").tolist()
    return order


def _read(message: Message) -> tuple[bytes, float]:
    """Its distinct terms, and its emphasis."""
    return hashed(sorted(set(terms(message.text[:_READ])))), _emphasis(message)


def _emphasis(message: Message) -> float:
    weight = 1.0
    # Each id, path and number has one of these characters, and most messages have none.
    if re.search(r"[\d@/\\]", message.text):
        written = own_words(message.text)
        if any(worth >= ID for worth in names_in(written).values()):
            weight = _WITH_ID
        elif re.search(r"\d", written):
            weight = _WITH_NUMBER
    if message.text.rstrip().endswith(("?", "？", "؟")):
        weight *= _QUESTION
    return weight * (_CUED if re.search(_CUES, message.text[:_READ].lower()) or declaration_in(message) else 1)
