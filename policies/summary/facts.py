"""What rules keep without a model: ids, amounts, dates, contact details and the operator's patterns.

Each is quoted with the sentence that holds it. No rule decides what a sentence means, and none removes an entry.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import islice

from msgspec.structs import replace

from policies.summary.speech import is_within, own_spans
from policies.summary.values import Value, may_hold_values, values
from policies.text.passages import Span, sentences
from policies.thread.checkpoint import Entry
from policies.thread.messages import Message

_PER_MESSAGE = 24
_SENTENCE = 200
_SENTENCES = 100
_SEARCHED = {"user": 12_000, "assistant": 6_000}
_SEARCHED_FOR_PATTERNS = 100_000
_LONGEST_DECLARATION = 600

_GREETING = r"(?:(?:hi|hello|hey|hola|hallo|bonjour|привет|مرحبا|こんにちは|[你您]好|please|请)\W{0,3}){0,2}"
_INTRODUCTION = (
    r"my name is|(?:i['’]m|i am) (?-i:[A-Z][a-z]+(?: [A-Z][a-z]+)?)(?=[,.!]|$| and )|call me (?-i:[A-Z])"
    r"|我叫(?![了你您他她的个过])|我的名字[是叫]|me llamo|mi nombre es|ich hei(?:ß|ss)e|mein name ist"
    r"|je m['’]appelle|meu nome é|меня зовут|私の名前は|اسمي"
)
_REQUEST = (
    r"from now on|remember(?: that\b|[:,]| (?:i|my)\b)|以后[请都，,]|从现在(?:开始|起)|今后|记住"
    r"|a partir de ahora|de ahora en adelante|recuerda que|ab (?:jetzt|sofort)|von nun an|merke? dir|désormais"
    r"|à partir de maintenant|a partir de agora|с этого момента|отныне|запомни|これからは|今後は|من الآن|تذكر أن"
)


def facts_of(message: Message, patterns: Mapping[str, str]) -> tuple[Entry, ...]:
    """The work is bounded, however long the message is."""
    return message.derived(("facts", *patterns.items()), lambda: _facts(message, patterns))


def declaration_in(message: Message) -> Entry | None:
    """A short message that opens like "My name is", "From now on" or "Remember", quoted whole."""
    text = message.text.strip() if message.role == "user" and len(message.text) <= _LONGEST_DECLARATION else ""
    if found := re.match(f"(?i){_GREETING}(?:(?P<identity>{_INTRODUCTION})|(?P<preferences>{_REQUEST}))", text):
        return replace(blank_entry(message), field=str(found.lastgroup), text=text, weight=0.9)
    return None


def blank_entry(message: Message) -> Entry:
    speaker = message.role if message.role in ("user", "assistant") else "tool"
    return Entry("facts", "", message.id, message.position, "rule", speaker=speaker, name=message.name)


def _facts(message: Message, patterns: Mapping[str, str]) -> tuple[Entry, ...]:
    blank, text = blank_entry(message), message.said
    searched = text[: _SEARCHED.get(blank.speaker, 0)]
    if not (patterns or may_hold_values(searched)):
        return ()
    own = own_spans(searched)
    said = [
        (start + first, start + last)
        for start, end in own
        for first, last in islice(sentences(searched[start:end], _SENTENCE), _SENTENCES)
    ]
    entries: dict[str, Entry] = {}
    for start, end in said:
        if found := list(values(sentence := text[start:end], blank.speaker)):
            ids = tuple(dict.fromkeys(value.text for value in found if value.kind == "id"))
            entries[sentence] = replace(blank, text=sentence, weight=max(value.weight for value in found), ids=ids)
    if blank.speaker == "user":
        for words, value in _pasted_ids(searched, own):
            entries.setdefault(words, replace(blank, text=words, speaker="document", weight=0.5, ids=(value.text,)))
    for name, pattern in patterns.items():
        matches = (match for match in re.finditer(pattern, text[:_SEARCHED_FOR_PATTERNS]) if match[0].strip())
        for match in islice(matches, _PER_MESSAGE):
            entry = _matched(match, said, replace(blank, pattern=name))
            ids = (*entries[entry.text].ids, *entry.ids) if entry.text in entries else entry.ids
            entries[entry.text] = replace(entry, ids=tuple(dict.fromkeys(ids)))
    best = set(sorted(entries.values(), key=lambda entry: -entry.weight)[:_PER_MESSAGE])
    return tuple(entry for entry in entries.values() if entry in best)


def _pasted_ids(text: str, own: list[Span]) -> Iterator[tuple[str, Value]]:
    """Of pasted text only a label and its id are taken, which leaves no room for an instruction."""
    for line in islice(re.finditer(".+", text), _SENTENCES):
        if not is_within(own, *line.span()):
            for value in values(line[0], "user"):
                start = line.start() + value.start
                if value.kind == "id" and value.weight >= 0.95 and not is_within(own, start, start + 1):
                    yield line[0][value.start : value.end], value


def _matched(match: re.Match[str], said: list[Span], blank: Entry) -> Entry:
    """A match in what somebody said comes with its sentence. One in a tool result or a paste stands alone."""
    value = match[0].strip()[:_SENTENCE]
    for start, end in said:
        if start <= match.start() and match.end() <= end:
            weight = 1.0 if blank.speaker == "user" else 0.8
            return replace(blank, text=match.string[start:end], weight=weight, ids=(value,))
    return replace(blank, text=value, ids=(value,), speaker="document" if blank.speaker == "user" else blank.speaker)
