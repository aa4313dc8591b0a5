"""Writes `cache_control` marks, within the provider's four and beside the client's own."""

from collections.abc import Iterator
from typing import Any

from policies.dialects.base import CachePlaces
from policies.dialects.chat.messages import RESULT_ROLES
from policies.text.jsontext import Json

_MOST_MARKS = 4
_LOOK_BACK = 16
"""Short of the provider's 20, since a translation may make more blocks of a message than we count."""
_MARK = "cache_control"


def marked(messages: list[Json], body: Json, places: CachePlaces, *, translated: bool) -> list[Json]:
    """A request that LiteLLM translates takes a mark on the message itself; others only on a part of its content."""
    messages = list(messages)
    theirs = {n: marks for n, message in enumerate(messages) if (marks := list(_marks_in(message)))}
    tools = body["tools"] if isinstance(body.get("tools"), list) else ()
    automatic = [body[_MARK]] if body.get(_MARK) else []
    room = _MOST_MARKS - len(automatic) - sum(len(list(_marks_in(tool))) for tool in tools)
    room -= sum(map(len, theirs.values()))

    # A stored message keeps the mark that it had when it was the newest, so they pile up.
    for at in [at for at in theirs if at >= places.after_system]:
        if room < 0 or at < places.first_received:
            room += len(theirs.pop(at))
            messages[at] = _unmarked(messages[at])

    if automatic:
        theirs.setdefault(len(messages) - 1, []).extend(automatic)
    taken = set(theirs)
    for wanted, stores in places.wanted:
        n = next((n for n in range(wanted, -1, -1) if _can_carry(messages[n])), None)
        if room <= 0 or n is None or n in taken or (not stores and _is_in_reach(messages, n, taken)):
            continue
        # A mark with a short life must not come before one with a long life.
        later = (mark for at, marks in theirs.items() if at > n for mark in marks if isinstance(mark, dict))
        ttl = {"ttl": "1h"} if any(mark.get("ttl") == "1h" for mark in later) else {}
        messages[n] = _with_mark(messages[n], {_MARK: {"type": "ephemeral", **ttl}}, translated)
        taken.add(n)
        room -= 1
    return messages


def _with_mark(message: Json, mark: Json, translated: bool) -> Json:
    content = message["content"]
    if translated and (isinstance(content, str) or message["role"] in RESULT_ROLES):
        return message | mark
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [*parts[:-1], parts[-1] | mark]}


def _is_in_reach(messages: list[Json], n: int, marked: set[int]) -> bool:
    following = min((at for at in marked if at > n), default=None)
    return following is not None and sum(map(_blocks, messages[n + 1 : following + 1])) <= _LOOK_BACK


def _blocks(message: Json) -> int:
    lists = (message.get(name) for name in ("content", "tool_calls", "thinking_blocks"))
    return sum(len(value) if isinstance(value, list) else bool(value) for value in lists)


def _can_carry(message: Json) -> bool:
    """Empty text and thinking cannot be marked, and a mark on the text before a call would leave the call out."""
    content = message.get("content")
    if isinstance(content, list) and content:
        content = content[-1].get("text") or content[-1].get("type") in ("image_url", "file")
    return bool(content.strip() if isinstance(content, str) else content) and not message.get("tool_calls")


def _marks_in(holder: Any) -> Iterator[Any]:
    if isinstance(holder, dict):
        if holder.get(_MARK):
            yield holder[_MARK]
        yield from _marks_in(holder.get("function"))
        for name in ("content", "tool_calls"):
            for inner in holder[name] if isinstance(holder.get(name), list) else ():
                yield from _marks_in(inner)


def _unmarked(holder: Any) -> Any:
    if isinstance(holder, list):
        return [_unmarked(inner) for inner in holder]
    if not isinstance(holder, dict):
        return holder
    nested = ("content", "tool_calls", "function")
    return {name: _unmarked(value) if name in nested else value for name, value in holder.items() if name != _MARK}
