"""Finds what was said to an agent in the middle of its work, by where it stands and never by its words."""

import re
from collections.abc import Iterator

from policies.dialects.content import Text
from policies.schema.tool_results import ToolResultsSettings
from policies.thread.messages import Message, Thread
from policies.thread.steps import calls_answered_by

_SHORT = 200
_LOOK_BACK = 2000


def aside_in(message: Message) -> str:
    """The text of a system message within the thread, or what the client has sent beside tool results."""
    if message.role == "assistant" or message.opens_turn or message.content.holds_state:
        return ""
    return "\n".join(part.text for part in message.content.parts if isinstance(part, Text)).strip()


def asides(thread: Thread, cut: int) -> Iterator[Message]:
    """The messages before `cut` that have one, newest first. One that has been repeated counts once."""
    seen = {""}
    for message in reversed(thread):
        text = aside_in(message)
        if text not in seen and message.position < cut:
            yield message
        seen.add(text)


def unusual_results(thread: Thread, reach: int, rules: ToolResultsSettings) -> list[Message]:
    """The short results before `reach` that are unlike every later one of their tool, such as a refusal.

    A user's refusal, and their reasons, arrive as a tool's result. Failures come first, and then the wordiest.
    """
    seen, found = set[tuple[str, str]](), list[tuple[bool, int, int]]()
    for message in reversed(thread[-_LOOK_BACK:]):
        if not message.is_result or message.tokens > _SHORT * len(message.content.results):
            continue
        for result, call in zip(message.content.results, calls_answered_by(thread, message), strict=True):
            rule = rules.keeping(call.name) if call else None
            pattern = message.derived(("pattern", result), lambda text=result.text: _pattern(text))  # type: ignore[misc]
            kind = call.name if call else "", pattern
            is_superseded = rule is not None and not rule.by and not result.failed
            if pattern and kind not in seen and message.position < reach and not is_superseded:
                found.append((result.failed, len(pattern), message.position))
            seen.add(kind)
    return [thread[position] for _, _, position in sorted(found, reverse=True)]


def _pattern(text: str) -> str:
    """The text's plain words, which results of one kind have in common. Empty if it is mostly names and code."""
    words = [word for word in text.split() if not re.search(r"[\d_/\\=(){}<>]|\w\.\w", word)]
    plain = " ".join(words)
    return plain if 2 * len(plain) >= len(text.strip()) and text.strip().count("\n") < 4 else ""
