"""Checks for traffic that has no labelled questions: what each reply took from earlier messages."""

import re
from collections.abc import Iterator, Sequence

from gateway.evaluation.evidence import Prompt
from policies.dialects.dialect import Content
from policies.text.terms import UNSPACED
from policies.thread.messages import Message, Thread
from policies.tool_results.mentions import names_of

_WORDS = 5
"""So many words in a row are taken to be quoted, and not said again by chance. Two Chinese characters make a word."""
_MOST_PHRASES = 3
_READ = 20_000
_CHARACTERS = 2 * _WORDS


def taken_from(thread: Thread, system: Thread, reply: Sequence[Content]) -> list[str]:
    """The ids, paths and phrases of a reply that a user or a tool gave earlier.

    What the system prompt or the last exchange holds is left out, since every policy sends that.
    """
    written = [text for content in reply for text in (content.text, *(call.arguments for call in content.calls))]
    start = next((m.position for m in reversed(thread) if m.role == "assistant" and m.separable), 0)
    near = Prompt(message.content for message in (*system, *thread[max(start - 1, 0) :]))
    sources = [message for message in thread[: max(start - 1, 0)] if message.role != "assistant"]
    if not sources:
        return []
    phrases = {phrase: None for text in written for phrase in _phrases(text)}
    shared = set[str]()
    for message in sources if phrases else ():
        shared |= phrases.keys() & _phrases_in(message)
    quoted = [phrase for phrase in phrases if phrase in shared and not near.has(phrase)][::_WORDS][:_MOST_PHRASES]
    if names := [name for text in written for name in names_of(text) if not near.has(name)]:
        names = list(filter(Prompt(message.content for message in sources).has, dict.fromkeys(names)))
    return [*names, *quoted]


def _phrases_in(message: Message) -> set[str]:
    return message.derived("phrases", lambda: set(_phrases(message.text)))


def _phrases(text: str) -> Iterator[str]:
    for run in re.findall(f"[{UNSPACED}]{{{_CHARACTERS},}}", text[:_READ]):
        yield from (run[n : n + _CHARACTERS] for n in range(len(run) - _CHARACTERS + 1))
    words = text[:_READ].split()
    yield from (" ".join(words[n : n + _WORDS]) for n in range(len(words) - _WORDS + 1))
