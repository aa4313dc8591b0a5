"""How an entry reads to the model. It is priced once, when it is stored, so offering it needs no tokenizer."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from policies.checkpoint import Entry
from policies.items import Block, Item, day, quote
from policies.schema.summary import FIELDS, Record
from policies.tokens import Count


def line(entry: Entry) -> str:
    """One line, so that no text can pose as a heading or as another entry."""
    when = "" if entry.said_at is None else f"{day(entry.said_at)} "
    named = f" ({entry.pattern})" if entry.pattern else ""
    if entry.standing or (entry.depth and entry.speaker == "user"):
        who = ""
    else:
        who = f"{'from ' if entry.depth else ''}{entry.speaker}{named}: "
    return quote(f"- {when}{who}{' '.join(entry.text.split())}", len)[0]


def priced(entry: Entry, count: Count) -> Entry:
    return replace(entry, tokens=1 + count(line(entry)))


def dated(entry: Entry, dates: Mapping[str, float], count: Count) -> Entry:
    said_at = dates.get(entry.origin, entry.said_at)
    return entry if entry.tokens and said_at == entry.said_at else priced(replace(entry, said_at=said_at), count)


def headings(settings: Record | None) -> list[str]:
    """The fields in their order. What rules lift keeps its own heading when the fields are others."""
    return list(dict.fromkeys([*(settings.fields if settings else ()), *FIELDS]))


def item(entry: Entry, block: Block, fields: Sequence[str], time: int, position: int | None) -> Item:
    place = fields.index(entry.field) if entry.field in fields else len(fields)
    if entry.standing and entry.by == "rule":
        return Item(Block.STANDING, line(entry), entry.tokens, (time,), "", entry.origin, position, entry.weight)
    return Item(block, line(entry), entry.tokens, (place, time), entry.field, entry.origin, position, entry.weight)
