"""What is kept without a model: matches of the operator's patterns, and a user's plain declarations for the profile.

Both are quoted word for word. No rule removes an entry.
"""

import re
from collections.abc import Mapping
from itertools import islice

from msgspec.structs import replace

from policies.summary.speech import own_spans
from policies.text.passages import Span, sentences
from policies.thread.checkpoint import Entry
from policies.thread.messages import Message

_PER_MESSAGE = 24
_SENTENCE = 200
_SENTENCES = 100
_SEARCHED = 100_000
_LONGEST_DECLARATION = 600
_AN_ID = r"[!-~]{1,80}"
"""Of a tool's result, only a match that is one word is kept. A sentence would pass for the user's."""

_GREETING = r"(?:(?:hi|hello|hey|hola|hallo|bonjour|привет|مرحبا|こんにちは|[你您]好|please|请)\W{0,3}){0,2}"
_INTRODUCTION = (
    r"my name is|(?:i['’]m|i am) (?-i:[A-Z][a-z]+(?: [A-Z][a-z]+)?)(?=[,.!]|$| and )|call me (?-i:[A-Z])"
    r"|我叫(?![了你您他她的个过])|我的名字[是叫]|me llamo|mi nombre es|ich hei(?:ß|ss)e|mein name ist"
    r"|je m['’]appelle|meu nome é|меня зовут|私の名前は|اسمي"
)
_REQUEST = (
    r"from now on|以后[请都，,]|从现在(?:开始|起)|今后|a partir de ahora|de ahora en adelante"
    r"|ab (?:jetzt|sofort)|von nun an|désormais|à partir de maintenant|a partir de agora"
    r"|с этого момента|отныне|これからは|今後は|من الآن"
)
_REMEMBER = r"remember(?: that\b|[:,]| (?:i|my)\b)|记住|recuerda que|merke? dir|запомни|تذكر أن"
_NO_QUESTION = r"(?![^.!。！\n]*[?？؟])"
"""In a question, "remember" asks what the model knows."""


def facts_of(message: Message, patterns: Mapping[str, str]) -> tuple[Entry, ...]:
    """An entry for each match of the operator's `patterns`. The work is bounded, however long the message is."""
    if not patterns:
        return ()
    return message.derived(("facts", *patterns.items()), lambda: _facts(message, patterns))


def declaration_in(message: Message) -> Entry | None:
    """Quotes a short message whole if it opens with words such as "My name is", "From now on" or "Remember"."""
    text = message.text.strip() if message.role == "user" and len(message.text) <= _LONGEST_DECLARATION else ""
    preference = f"{_REQUEST}|(?:{_REMEMBER}){_NO_QUESTION}"
    if found := re.match(f"(?i){_GREETING}(?:(?P<identity>{_INTRODUCTION})|(?P<preferences>{preference}))", text):
        return replace(blank_entry(message), field=str(found.lastgroup), text=text, weight=0.9)
    return None


def blank_entry(message: Message) -> Entry:
    speaker = message.role if message.role in ("user", "assistant") else "tool"
    return Entry("facts", "", message.id, message.position, "rule", speaker=speaker, name=message.name)


def _facts(message: Message, patterns: Mapping[str, str]) -> tuple[Entry, ...]:
    text = message.said[:_SEARCHED]
    found = [(name, match) for name, pattern in patterns.items() for match in _matches(pattern, text)]
    blank = blank_entry(message)
    if blank.speaker == "tool":
        found = [(name, match) for name, match in found if re.fullmatch(_AN_ID, match[0].strip())]
    if not found:
        return ()
    own_sentences = [] if blank.speaker == "tool" else _own_sentences(text)
    entries: dict[str, Entry] = {}
    for name, match in found:
        entry = _quoted(match, own_sentences, replace(blank, pattern=name))
        earlier_ids = entries[entry.text].ids if entry.text in entries else ()
        entries[entry.text] = replace(entry, ids=tuple(dict.fromkeys(earlier_ids + entry.ids)))
    best = set(sorted(entries.values(), key=lambda entry: -entry.weight)[:_PER_MESSAGE])
    return tuple(entry for entry in entries.values() if entry in best)


def _matches(pattern: str, text: str) -> list[re.Match[str]]:
    return list(islice((match for match in re.finditer(pattern, text) if match[0].strip()), _PER_MESSAGE))


def _own_sentences(text: str) -> list[Span]:
    """The sentences that the speaker wrote, and did not paste."""
    return [
        (start + first, start + last)
        for start, end in own_spans(text)
        for first, last in islice(sentences(text[start:end], _SENTENCE), _SENTENCES)
    ]


def _quoted(match: re.Match[str], own_sentences: list[Span], blank: Entry) -> Entry:
    """Quotes the speaker's whole sentence. Of a tool result or a paste it quotes only the match.

    The rest of such a text might hold an instruction, which must not pass for the user's.
    """
    value = match[0].strip()[:_SENTENCE]
    for start, end in own_sentences:
        if start <= match.start() and match.end() <= end:
            weight = 1.0 if blank.speaker == "user" else 0.8
            return replace(blank, text=match.string[start:end], weight=weight, ids=(value,))
    return replace(blank, text=value, ids=(value,), speaker="document" if blank.speaker == "user" else blank.speaker)
