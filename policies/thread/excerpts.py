"""How an old message is quoted: by its number and speaker, with its indentation, and with each gap marked."""

import re
from collections.abc import Iterable

from policies.text.passages import Span
from policies.text.tokens import Count
from policies.thread.messages import Message

GAP = "[…]"
_LIKE_A_LABEL = r"\n(?=\d+ (?:user|assistant|tool|system|developer)\b|\[(?:after |chat \w+, )?\d{4}-\d\d-\d\d\])"


def labelled(message: Message, text: str, role: str = "") -> str:
    return spoken(message.position + 1, f"{role or message.role} {message.name}".rstrip(), text)


def spoken(number: int, speaker: str, text: str) -> str:
    """For example `12 user Ines: Hello`. A line within the text cannot pass for the start of another message."""
    if "\n" in text:
        text = re.sub(_LIKE_A_LABEL, "\n> ", text)
    # Before Chinese, a space is a token of its own.
    space = "\n" if text[:1].isspace() else " " if text[:1].isascii() else ""
    return f"{number} {speaker}:{space}{text}"


def excerpt(message: Message, spans: Iterable[Span]) -> str:
    """The given parts of the message's `full_text`, with its label."""
    return labelled(message, with_gaps(message.full_text, spans))


def excerpt_tokens(message: Message, span: Span, count: Count) -> int:
    """What one part costs as an excerpt. That includes its line break, which mostly shares a token with a full stop."""
    return message.derived(("excerpt tokens", span), lambda: count(excerpt(message, [span]) + "\n"))


def with_gaps(text: str, spans: Iterable[Span]) -> str:
    """The given parts of the text, in order. They may overlap."""
    parts, done = list[str](), 0
    for start, end in sorted(spans):
        if start - done > 200 or text[done:start].strip():
            before = text[max(done, start - 200) : start]
            indentation = before[before.rfind("\n") :] if re.search(r"\n[ \t]*\Z", before) else " "
            parts.append(f"{' ' * bool(parts)}{GAP}{indentation}")
            done = start
        parts.append(text[done:end])
        done = max(done, end)
    if text[done : done + 200].strip():
        parts.append(f" {GAP}")
    return "".join(parts).lstrip("\r\n")
