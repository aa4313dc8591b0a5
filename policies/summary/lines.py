"""How an entry reads to the model. It is priced once, when it is stored, so offering it needs no tokenizer."""

from collections.abc import Mapping

from msgspec.structs import replace

from policies.candidates import day, quote
from policies.text.tokens import Count
from policies.thread.checkpoint import Entry


def line(entry: Entry) -> str:
    """One line, so that no text can pose as a heading or as another entry.

    A note is followed by the words that it rests on, so that the reader can see if it has them wrong.
    """
    when = "" if entry.said_at is None else f"{day(entry.said_at)} "
    who = " ".join(filter(None, [entry.speaker, entry.name, entry.pattern and f"({entry.pattern})"]))
    if entry.by == "rule":
        text = f"{who}: {entry.text}"
    elif entry.text in entry.quote:
        text = f"{who}: {entry.quote}"
    else:
        text = f'{entry.text} ({who}: "{entry.quote}")' if entry.quote else f"{entry.text} (from {who})"
    return quote(f"- {when}{' '.join(text.split())}", len)[0]


def priced(entry: Entry, count: Count) -> Entry:
    return replace(entry, tokens=1 + count(line(entry)))


def dated(entry: Entry, dates: Mapping[str, float], count: Count) -> Entry:
    return priced(replace(entry, said_at=dates.get(entry.origin, entry.said_at)), count)
