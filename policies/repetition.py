"""Notices a user who asks an earlier question again, which is a sign that the model has forgotten."""

import re
from collections.abc import Iterator

from policies.messages import Message, Thread, question
from policies.search.terms import terms

_LOOK_BACK = 50
_LONGEST = 160
_ALIKE = 0.7
_QUESTION_WORD = r"\b(?:what|when|where|which|who|why|how)\b|什么|怎么|多少|哪|为何|如何"
_ASKS = rf"[?？]|[吗呢嘛]\W*$|是否|告诉我|什么|怎么|多少|哪|^\W*(?:{_QUESTION_WORD}|tell me|remind me)"
_AGAIN = r"\b(?:again|i (?:already |just )?asked(?: you)?)\b|我?再问一[遍次下]|我?刚才?问的是?|到底|来着"


def repeated_question(thread: Thread) -> int | None:
    """The turn in which the newest question was asked before, if it was."""
    asked = question(thread)
    return asked.derived("repeats", lambda: _earlier(thread, asked)) if asked else None


def _earlier(thread: Thread, asked: Message) -> int | None:
    # People rephrase a short question, and paste a long one again.
    if len(asked.text) > _LONGEST:
        same = (earlier for earlier in _before(thread, asked) if earlier.text == asked.text)
        return next((earlier.turn for earlier in same if re.search(_ASKS, asked.text, re.IGNORECASE)), None)
    # One word alone is "ready?" or "really?", which people say often without anything having been forgotten.
    if len(subject := _subject(asked)) < 2:
        return None
    for earlier in _before(thread, asked):
        shared = len(subject & (other := _subject(earlier)))
        if shared >= _ALIKE * (len(subject) + len(other) - shared) and _numbers(subject) == _numbers(other):
            return earlier.turn
    return None


def _before(thread: Thread, asked: Message) -> Iterator[Message]:
    position = asked.position
    for _ in range(_LOOK_BACK):
        if position == 0 or (position := thread[position - 1].asked) < 0:
            return
        yield thread[position]


def _subject(message: Message) -> frozenset[str]:
    def find() -> frozenset[str]:
        if len(message.text) > _LONGEST or not re.search(_ASKS, message.text, re.IGNORECASE):
            return frozenset()
        found = terms(re.sub(_AGAIN, " ", message.text, flags=re.IGNORECASE))
        # A Chinese word also yields its single characters, which would make one word look like several.
        words = [term for term in found if len(term) > 1 or term.isdigit()]
        return frozenset(words and [*words, *re.findall(_QUESTION_WORD, message.text.lower())])

    return message.derived("subject", find)


def _numbers(subject: frozenset[str]) -> set[str]:
    return {term for term in subject if any(map(str.isdigit, term))}
