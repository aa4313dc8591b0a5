"""Lifts facts from a message word for word, with bounded work however long the message is.

Who the user is and what they ask for is taken from their own words alone.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from msgspec.structs import replace

from policies.checkpoint import Entry
from policies.memory.lines import priced
from policies.memory.speech import Sentence, own_words, sentences, undelimited
from policies.memory.statements import phrase, statements
from policies.memory.values import Value, may_hold_values, values
from policies.messages import Message
from policies.schema.summary import ProfileSettings, Record
from policies.tokens import Count

_PER_MESSAGE = 24
_EXCERPT = 160
_LINES = 100
_SEARCHED_FOR_IDS = 6_000
_SEARCHED_FOR_PATTERNS = 100_000


def lift_all(messages: Iterable[Message], settings: Record, count: Count) -> list[Entry]:
    """The facts of each message, in the order in which they were said."""
    key = ("facts", *settings.patterns.items())
    return [entry for m in messages for entry in m.derived(key, partial(_lift, m, settings, count))]


def lift_for(messages: Iterable[Message], settings: Record, count: Count) -> list[Entry]:
    """The facts that belong in this kind of record. A profile takes only what lasts."""
    entries = lift_all(messages, settings, count)
    if not isinstance(settings, ProfileSettings):
        return entries
    # What several people share, such as a project, learns who one of them is only if it has a field for that.
    personal = settings.scope.lower() == "x-user-id"
    return [
        entry
        for entry in entries
        if entry.speaker == "user"
        and (entry.pattern or (entry.lasting and (personal or entry.field in settings.fields)))
    ]


def speaker_of(message: Message) -> str:
    return message.role if message.role in ("user", "assistant") else "tool"


def _lift(message: Message, settings: Record, count: Count) -> tuple[Entry, ...]:
    blank = Entry("facts", "", message.id, message.position, "rule", speaker=speaker_of(message))
    found: list[Entry] = []
    if message.role == "user":
        found = _from_user(message.text, blank)
    elif message.role == "assistant" and may_hold_values(said := undelimited(message.text[:_SEARCHED_FOR_IDS])):
        found = [
            entry
            for s in islice(sentences(said), _LINES)
            for entry in _valued(s, list(values(s.text, "assistant")), blank)
        ]
    for name, pattern in settings.patterns.items():
        found = _with_matches(found, message.text, pattern, replace(blank, pattern=name))
    distinct = list({entry.text: entry for entry in found if entry.text}.values())
    best = {entry.text for entry in sorted(distinct, key=lambda entry: -entry.weight)[:_PER_MESSAGE]}
    return tuple(priced(entry, count) for entry in distinct if entry.text in best)


def _from_user(text: str, blank: Entry) -> list[Entry]:
    own = own_words(text)
    entries = [entry for sentence in own for entry in _from_sentence(sentence, blank)]
    held = {id for entry in entries for id in entry.ids}
    if held and not phrase("CORRECTION").search(" ".join(sentence.masked for sentence in own)):
        # "Ship it to Rome" beside a new order number says nothing about the order before it.
        entries = [replace(entry, tentative=True) if entry.topic == "shipping" else entry for entry in entries]
    if any(map(_replaces_identity, entries)):
        said = " ".join(sentence.masked for sentence in own)
        if phrase("COMPOSING").search(said):
            entries = [replace(entry, tentative=True) if _replaces_identity(entry) else entry for entry in entries]
    if len(text) - sum(len(sentence.text) + 1 for sentence in own) > 8:
        # Of pasted text only a label and its id are taken, which leaves no room for an instruction.
        entries += [
            replace(blank, text=line[value.start : value.end], speaker="document", weight=0.5, ids=(value.text,))
            for line in text[:_SEARCHED_FOR_IDS].splitlines()[:_LINES]
            for value in values(line, "user")
            if value.kind == "id" and value.weight >= 0.95 and value.text not in held
        ]
    return entries


def _replaces_identity(entry: Entry) -> bool:
    return entry.field == "identity" and bool(entry.topic) and not entry.tentative


def _from_sentence(sentence: Sentence, blank: Entry) -> Iterator[Entry]:
    found, done = list(values(sentence.text, "user")), 0
    for statement in statements(sentence, [value.start for value in found if value.kind == "id" or value.own]):
        yield from _between(sentence, done, statement.start, blank) if found else ()
        done = statement.end
        inside = [value for value in found if statement.start <= value.start < statement.end]
        yield replace(
            blank,
            field=statement.field,
            text=_trimmed(sentence.text[statement.start : statement.end]),
            topic=statement.topic,
            standing=statement.standing,
            weight=max([statement.weight, *(value.weight for value in inside)]),
            ids=_ids(inside),
            tentative=statement.tentative,
            lasting=statement.lasting and not (statement.field == "facts" and inside),
        )
    if found:
        yield from _between(sentence, done, len(sentence.text), blank) if done else _valued(sentence, found, blank)


def _between(sentence: Sentence, start: int, end: int, blank: Entry) -> Iterator[Entry]:
    part = Sentence(sentence.text[start:end], sentence.masked[start:end])
    return _valued(part, list(values(part.text, "user")), blank)


def _valued(sentence: Sentence, found: list[Value], blank: Entry) -> Iterator[Entry]:
    found = sorted(found, key=lambda value: -value.weight)[:_PER_MESSAGE]
    while found:
        best = found[0]
        start, end = sentence.excerpt(best.start, best.end, _EXCERPT)
        inside = [value for value in found if start <= value.start and value.end <= end]
        found = [value for value in found[1:] if value not in inside]
        entry = replace(blank, text=_trimmed(sentence.text[start:end]), weight=best.weight, ids=_ids(inside))
        if best.own and best.text in sentence.masked and not sentence.reports(best.start):
            # People have several addresses and numbers, so only a correction replaces one.
            corrects = bool(phrase("CORRECTION").search(sentence.masked) or re.search(r"\bnew\b|新", sentence.masked))
            topic = best.kind if len(inside) == 1 else ""
            entry = replace(entry, field="identity", topic=topic, tentative=not corrects, lasting=True)
        yield entry


def _with_matches(entries: list[Entry], text: str, pattern: str, blank: Entry) -> list[Entry]:
    """Adds what an operator's pattern matches: with its sentence where that was said, and bare where it was not."""
    matches = islice(filter(lambda m: m[0].strip(), re.finditer(pattern, text[:_SEARCHED_FOR_PATTERNS])), _PER_MESSAGE)
    if not (matched := dict.fromkeys(match[0].strip()[:_EXCERPT] for match in matches)):
        return entries
    said = [] if blank.speaker == "tool" else own_words(text)
    for value in matched:
        entry = replace(blank, text=value, ids=(value,), weight=0.6)
        if sentence := next((sentence for sentence in said if value in sentence.text), None):
            at = sentence.text.index(value)
            start, end = sentence.excerpt(at, at + len(value), _EXCERPT)
            weight = 1.0 if blank.speaker == "user" else 0.8
            entry = replace(entry, text=_trimmed(sentence.text[start:end]), weight=weight)
        elif blank.speaker == "user":
            entry = replace(entry, speaker="document")
        holders = [other for other in entries if value in other.text]
        entries = [other for other in entries if other not in holders] + [
            replace(e, pattern=blank.pattern, weight=max(e.weight, entry.weight), ids=tuple({*e.ids, value}))
            for e in holders or [entry]
        ]
    return [replace(entry, ids=tuple(sorted(entry.ids))) for entry in entries]


def _ids(found: Iterable[Value]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(value.text for value in found if value.kind == "id"))


def _trimmed(text: str) -> str:
    return text.strip(" \t,;，；、—–(（").removeprefix("and ")
