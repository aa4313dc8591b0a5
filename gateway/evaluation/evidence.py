"""Whether words reached the model. White space does not count, since layers put a message on one line."""

import re
from collections.abc import Iterable, Sequence

from policies.dialects.dialect import Content
from policies.summary.facts import facts_of
from policies.summary.values import INCIDENTAL
from policies.thread.messages import Thread
from policies.tool_results.mentions import names_of


class Prompt:
    def __init__(self, messages: Iterable[Content]) -> None:
        parts = (part for sent in messages for part in (sent.text, *(c.name + c.arguments for c in sent.calls)))
        self._text = _unspaced("".join(parts))

    def has(self, words: str) -> bool:
        return _unspaced(words) in self._text

    def has_evidence(self, piece: str) -> bool:
        """Each sentence must be there word for word. They need not be together, as a layer may quote them apart."""
        # The stop in 3.14 or example.com ends no sentence: "3." and "14" are in many a prompt.
        return all(map(self.has, re.split(r"(?<=[。！？\n])|(?<=[.!?])\s", piece)))


def facts_in(thread: Thread) -> list[Sequence[str]]:
    """The ids, amounts, dates and contact details that the user gave: each as its ids, or else as its sentence."""
    said = (e for message in thread for e in facts_of(message, {}) if e.speaker == "user" and e.weight > INCIDENTAL)
    return list(dict.fromkeys(entry.ids or (entry.text,) for entry in said))


def names_reused(reply: Iterable[Content], history: Iterable[Content]) -> list[str]:
    """The paths, ids and symbols that a reply's tool calls took from the history."""
    if not (names := {name for content in reply for call in content.calls for name in names_of(call.arguments)}):
        return []
    return list(filter(Prompt(history).has, names))


def _unspaced(text: str) -> str:
    return "".join(text.split())
