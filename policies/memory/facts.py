"""Lifts facts from a message word for word."""

import re

from policies.checkpoint import Entry
from policies.items import quote
from policies.messages import Message
from policies.schema.summary import Record
from policies.tokens import Count


def lift(message: Message, settings: Record, count: Count) -> tuple[Entry, ...]:
    def make() -> tuple[Entry, ...]:
        entries = []
        for sentence in re.split(r"(?<=[.!?])\s|(?<=[。！？\n])", message.text[:4000]):
            standing = bool(re.match(r"(?i)(please )?(always|never)\b|以后", sentence))
            field = "preferences" if standing else "identity" if re.search("(?i)my name|我叫", sentence) else "facts"
            if field != "facts" or re.search(r"\d{3}", sentence):
                text = sentence[:200].strip()
                tokens = quote(text, count)[1]
                entries.append(Entry(field, text, message.id, message.position, "rule", "", standing, tokens=tokens))
        return tuple(entries)

    return message.derived("facts", make) if message.role == "user" else ()
