"""A document's terms, worked out when it is added, so that loading a collection is only arithmetic."""

from array import array
from collections import Counter
from functools import cache

import numpy as np
from msgspec import Struct

from policies.knowledge.document import Document
from policies.text.jsontext import digest
from policies.text.terms import language_of, prefixes, terms

_REVISION = "2"
"""Raise it with any change to `terms` that the sample below does not show."""
_SAMPLED, _LEAST_SHARE = 40, 0.2
"""A document has a language if this share of so many of its passages are in it."""
_SAMPLE = (
    "The children bought running shoes: order A-1042, getUserName(), src/app.py, café, 1,250.50. 我的订单号是多少？"
)


class Postings(Struct, frozen=True):
    analysis: str
    """Names the way that the terms were made. Those made another way would not meet a query's."""
    vocabulary: list[str]
    terms: bytes
    """For each posting, passage by passage, its term's place in the vocabulary."""
    counts: bytes
    sizes: bytes
    """How many postings each passage has."""
    languages: frozenset[str] = frozenset()
    """Those in which its passages were stemmed."""


@cache
def analysis() -> str:
    return digest(_REVISION, *terms(_SAMPLE), *prefixes(terms(_SAMPLE)))


def postings_of(document: Document) -> Postings:
    places: dict[str, int] = {}
    numbers, counts, sizes = array("i"), array("B"), array("i")
    file = document.name.rpartition("/")[2]
    title = terms(file.rpartition(".")[0] or file)
    sampled = map(document.quoted, range(0, len(document), len(document) // _SAMPLED + 1))
    languages = Counter(filter(None, map(language_of, sampled)))
    # A passage of figures or code does not show its language, and one that seems to may be mistaken.
    usual = [name for name, n in languages.most_common() if n >= _LEAST_SHARE * languages.total()] or ["english"]
    for number in range(len(document)):
        language = language_of(document.quoted(number)) if len(usual) > 1 else None
        found = terms(document.with_headings(number), language if language and language in usual else usual[0]) + title
        counted = Counter(found + prefixes(found))
        numbers.extend([places.setdefault(term, len(places)) for term in counted])
        counts.extend([min(count, 255) for count in counted.values()])
        sizes.append(len(counted))
    portable = [np.array(column, "<i4").tobytes() for column in (numbers, sizes)]
    return Postings(analysis(), list(places), portable[0], counts.tobytes(), portable[1], frozenset(usual))
