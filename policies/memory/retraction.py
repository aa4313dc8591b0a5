"""What a user takes back. A retraction removes an entry only if that has all its words and says nothing besides."""

import re
from collections.abc import Sequence

from policies.checkpoint import Entry
from policies.memory import chinese, english
from policies.memory.words import terms

RETRACTS = "retracts"
"""The first word of a retraction's topic. The rest is its subject."""

_MOST_TERMS = 12
_SEVERAL = r"(?i)\b(?:and|or|nor|but|so)\b|\w{6}, |[、和或及与，]"
_SUBJECTS = (*chinese.SAME, *english.SUBJECTS, *chinese.SUBJECTS)


def topic_of(clause: str) -> str:
    subject = terms(re.sub(f"(?i){english.RETRACTING}|{chinese.RETRACTING}", " ", _plain(clause)))
    return " ".join([RETRACTS, *sorted(subject)]) if 0 < len(subject) <= _MOST_TERMS else ""


def retracted(retraction: Entry, earlier: Sequence[Entry], known: dict[str, set[str]]) -> list[Entry]:
    """Those of `earlier` that it takes back. `known` holds the words of the entries that have been looked at before."""
    subject, named = set(retraction.topic.split()[1:]), []
    for entry in earlier:
        if entry.origin == retraction.origin or entry.topic.startswith(RETRACTS):
            continue
        if entry.text not in known:
            known[entry.text] = terms(f"{_plain(entry.text)} {entry.topic}")
        whole_topic = subject == terms(entry.topic.partition("/")[0])
        if whole_topic or (subject <= known[entry.text] and not re.search(_SEVERAL, entry.text)):
            named.append(entry)
    if retraction.field == "identity":
        return named
    # "Forget what I said about French" means the reply language, and not that the user teaches it.
    return [entry for entry in named if entry.standing] or (
        named if len(named) == 1 and not retraction.standing else []
    )


def _plain(text: str) -> str:
    for pattern, word in _SUBJECTS:
        text = re.sub(pattern, word, text, flags=re.I)
    return text
