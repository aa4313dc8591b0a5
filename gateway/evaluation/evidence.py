"""Whether words reached the model. White space does not count, since layers put a message on one line."""

import re
from collections.abc import Iterable

from policies.dialects.dialect import Content
from policies.summary.speech import own_words
from policies.thread.messages import Thread
from policies.tool_results.mentions import names_of
from policies.tool_results.names import ID, names_in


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


def facts_in(thread: Thread) -> set[str]:
    """The ids, paths and e-mail addresses that the user wrote, apart from those in pasted text."""
    written = (own_words(message.text) for message in thread if message.opens_turn)
    return {name for text in written for name, weight in names_in(text).items() if weight >= ID}


def names_reused(reply: Iterable[Content], history: Iterable[Content]) -> list[str]:
    """The paths, ids and symbols that a reply's tool calls took from the history."""
    if not (names := {name for content in reply for call in content.calls for name in names_of(call.arguments)}):
        return []
    return list(filter(Prompt(history).has, names))


def _unspaced(text: str) -> str:
    return "".join(text.split())
