"""Scores a passage of a conversation by its own words and by those around it.

People name a subject once and then say "it", so each term lingers: strongly in the passages after it, briefly in
those before. Terms are counted apart, which puts a passage where two of them meet above one that repeats either.
"""

import numpy as np
from numpy.typing import NDArray

from policies.text.bm25 import Floats, Matches, Singles, rarest

_LINGERING_TERMS = 16
_AFTER, _AFTER_FADE, _AFTER_STEPS = 0.65, 0.89, (1, 2, 4, 8)
_BEFORE, _BEFORE_FADE, _BEFORE_STEPS = 0.45, 0.75, (1, 2, 4)
_OWN = 0.25
_ANSWER = 0.2
_TOPIC, _TOPIC_REACH = 0.7, 15
_TOPIC_SLOPE = (_TOPIC_REACH - np.abs(np.arange(1 - _TOPIC_REACH, _TOPIC_REACH))) * (_TOPIC / _TOPIC_REACH**2)
_SPEAKER = 0.8


def in_context(matches: Matches, asks: NDArray[np.bool_], named: NDArray[np.bool_] | bool) -> Floats:
    """`asks` marks the passages that put a question, and `named` those whose speaker the query names.

    A passage scores about 1 for each term of the query that is found in it and nowhere else.
    """
    own = matches.scores()
    strongest = (-matches.weights).argsort(kind="stable")[:_LINGERING_TERMS]
    table = np.ascontiguousarray(matches.table(strongest[matches.weights[strongest] > 0]))
    lingering = table.copy()
    np.maximum(lingering[1:], _AFTER * _faded(table, _AFTER_FADE, _AFTER_STEPS, 1)[:-1], out=lingering[1:])
    np.maximum(lingering[:-1], _BEFORE * _faded(table, _BEFORE_FADE, _BEFORE_STEPS, -1)[1:], out=lingering[:-1])

    scores: Floats = (1 + _OWN) * own + np.einsum("ij->i", lingering - table)
    scores[1:] += _ANSWER * (own * asks)[:-1]
    scores += np.convolve(own, _TOPIC_SLOPE)[_TOPIC_REACH - 1 : 1 - _TOPIC_REACH]
    scores *= (1 + _SPEAKER * named) / ((1 + _OWN) * rarest(matches.size))
    return scores


def _faded(table: Singles, fade: float, steps: tuple[int, ...], direction: int) -> Singles:
    """Each row becomes the most that any row within reach leaves to it. The reach doubles with each step."""
    faded = table.copy()
    for step in steps:
        source, target = (faded[:-step], faded[step:])[::direction]
        np.maximum(target, source * fade**step, out=target)
    return faded
