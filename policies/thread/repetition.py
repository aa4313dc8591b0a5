"""Notices a user who asks an earlier question again, which is a sign that the model has forgotten."""

import re
from functools import partial

from policies.text.terms import UNSPACED, terms
from policies.thread.messages import Message, Thread, question

_LOOK_BACK = 50
_LONGEST = 160
_ALIKE = 0.7
_NONE = frozenset[str]()
_QUESTION_WORD = r"\b(?:what|when|where|which|who|why|how)\b|什么|怎么|多少|哪|为何|如何"
_ASKS = rf"[?？]|[吗呢嘛]\W*$|是否|告诉我|什么|怎么|多少|哪|^\W*(?:{_QUESTION_WORD}|tell me|remind me)"
_FRAMING = (
    r"\b(?:again|i (?:already |just )?asked(?: you)?|please|tell me|remind me|do you know)\b"
    "|我?再问一[遍次下]|我?(?:刚才?|已经)问(?:的是?|过?你?了|过)|到底|来着|请问|告诉我"
)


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
        if shared := len(subject & (other := _subject(earlier))):
            alike = shared >= _ALIKE * (len(subject) + len(other) - shared)
            if alike and _numbers(subject) == _numbers(other) and not _swapped(asked.text, earlier.text):
                return earlier.turn
    return None


def _before(thread: Thread, asked: Message) -> list[Message]:
    """The messages that began the turns before, latest first."""
    found, position = list[Message](), asked.position
    while position and len(found) < _LOOK_BACK and (position := thread[position - 1].turn_start) >= 0:
        found.append(thread[position])
    return found


def _subject(message: Message) -> frozenset[str]:
    return message.derived("subject", partial(_asked_about, message.text)) if len(message.text) <= _LONGEST else _NONE


def _asked_about(text: str) -> frozenset[str]:
    if not re.search(_ASKS, text, re.IGNORECASE):
        return _NONE
    found = _terms(text)
    # A Chinese word also yields its single characters, which would make one word look like several.
    words = [term for term in found if len(term) > 1 or term.isdigit()]
    return frozenset(words and [*words, *re.findall(_QUESTION_WORD, text.lower())])


def _numbers(subject: frozenset[str]) -> set[str]:
    return {term for term in subject if any(map(str.isdigit, term))}


def _swapped(one: str, other: str) -> bool:
    """Each has a word that the other lacks, as with "blue" and "red". Chinese goes by its characters."""
    ours, theirs = ({t for t in _terms(text) if not re.fullmatch(f"[{UNSPACED}]{{2}}", t)} for text in (one, other))
    return bool(ours - theirs and theirs - ours)


def _terms(text: str) -> list[str]:
    return terms(re.sub(_FRAMING, " ", text, flags=re.IGNORECASE))
