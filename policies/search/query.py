"""What a turn is about, and how strongly its wording reaches for the past."""

import re
from dataclasses import dataclass

from policies.messages import Thread
from policies.search.passages import sentences
from policies.search.terms import terms


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    weights: dict[str, float]
    reach: float


def read(thread: Thread, rewrite: str | None = None) -> Query:
    text = (rewrite or thread[thread[-1].asked].text)[-1000:]
    return Query(text, dict.fromkeys(terms(text), 1.0), 1.0 if re.search("[?？]", text) and sentences(text) else 0.2)
