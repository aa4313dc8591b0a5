"""Which records or lines of a result a request names in plain words. The rarer a word is there, the more it tells."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from policies.text.terms import UNSPACED, terms

_ENDS = 300
_MOST_WORDS, _MOST_FOUND = 64, 12
_NEAR_THE_BEST = 0.5
_LETTER = f"[^\\W_{UNSPACED}]"


def plain_words(text: str) -> list[str]:
    """Those at its ends, without stop words. A script that has no spaces gives its pairs of characters."""
    ends = text if len(text) <= 2 * _ENDS else f"{text[-_ENDS:]} {text[:_ENDS]}"
    words: list[str] = []
    for run, word in re.findall(f"([{UNSPACED}]+)|({_LETTER}{{2,}})", ends.casefold()):
        words += map("".join, pairwise(run)) if run else [word]
    return [word for word in dict.fromkeys(words) if terms(word)][:_MOST_WORDS]


def named(texts: Sequence[str], words: Sequence[str]) -> list[int]:
    """The places of the few texts that hold most of `words`, best first."""
    folded = [text.casefold() for text in texts]
    whole = "\n".join(folded)
    scores: dict[int, float] = defaultdict(float)
    for word in (word for word in words if word in whole):
        holding = [n for n, text in enumerate(folded) if word in text]
        if 2 * len(holding) > len(texts):
            continue
        if re.match(_LETTER, word):
            alone = re.compile(f"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])")
            holding = [n for n in holding if alone.search(folded[n])]
        for n in holding:
            scores[n] += math.log(len(texts) / len(holding))
    best = sorted(scores, key=lambda n: (-scores[n], n))[:_MOST_FOUND]
    return [n for n in best if scores[n] >= _NEAR_THE_BEST * scores[best[0]]]
