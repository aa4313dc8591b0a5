"""Writes Anthropic's `cache_control` marks and OpenAI's breakpoints, beside the client's own."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from policies.dialects.dialect import Dialect
from policies.dialects.fields import mapping, objects
from policies.dialects.media import MARKS
from policies.text.jsontext import Json

_MOST_MARKS = 4
_LOOK_BACK = 16
"""Short of the provider's 20, since a translation may make more blocks of a message than we count."""
_MARK = "cache_control"
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_NESTED = ("content", "tool_calls", "output")


class CachePlaces(Struct, frozen=True):
    """Where the planner wants the provider to cache. All numbers are places among the messages that are sent."""

    wanted: Sequence[tuple[int, bool]]
    """Best first: the last message of a prefix, and whether that prefix is to be stored or only to be found."""
    after_system: int
    first_received: int
    """The messages between the system prompt and this one came from the stored thread."""
    past: tuple[int, int] | None = None
    """A message, and how many of its first parts the next cut will leave as they are."""
    end_is_passing: bool = False
    """The next request will not repeat the last message, so storing it would be paid for in vain."""


def with_breakpoints(dialect: Dialect, messages: list[Json], places: CachePlaces) -> list[Json]:
    """The provider adds one at the last message, stores the latest three of these, and looks for all of them."""
    messages = list(messages)
    for wanted in {wanted for wanted, _ in places.wanted} - {len(messages) - 1}:
        for n in range(wanted, -1, -1):
            if messages[n].get("role") != "assistant" and (marked := dialect.messages.marked(messages[n], _BREAKPOINT)):
                messages[n] = marked
                break
    return _with_past_marked(messages, places, _BREAKPOINT)


def with_cache_control(
    dialect: Dialect, messages: list[Json], body: Json, places: CachePlaces, *, translated: bool
) -> list[Json]:
    """Within the provider's four. `translated`: LiteLLM will translate the request for its provider."""
    messages = list(messages)
    theirs = {n: marks for n, message in enumerate(messages) if (marks := list(marks_in(message)))}
    tools = body["tools"] if isinstance(body.get("tools"), list) else ()
    automatic = [body[_MARK]] if body.get(_MARK) else []
    room = _MOST_MARKS - len(automatic) - sum(len(list(marks_in(tool))) for tool in tools)
    room -= sum(map(len, theirs.values()))

    # A stored message keeps the mark that it had when it was the newest, so they pile up.
    for at in [at for at in theirs if at >= places.after_system]:
        if room < 0 or at < places.first_received or (places.end_is_passing and at == len(messages) - 1):
            room += len(theirs.pop(at))
            messages[at] = unmarked(messages[at])

    if automatic:
        theirs.setdefault(len(messages) - 1, []).extend(automatic)
    taken = set(theirs)
    # The end of the prompt matters most, and then the end of the past.
    marks_past = places.past is not None and room > (len(messages) - 1 not in taken)
    room -= marks_past
    for wanted, stores in places.wanted:
        n = next((n for n in range(wanted, -1, -1) if dialect.messages.marked(messages[n], {})), None)
        if room <= 0 or n is None or n in taken or (not stores and _is_in_reach(messages, n, taken)):
            continue
        messages[n] = (
            dialect.messages.marked(messages[n], _mark_before(n + 1, theirs), translated=translated) or messages[n]
        )
        taken.add(n)
        room -= 1
    if places.past and marks_past:
        return _with_past_marked(messages, places, _mark_before(places.past[0], theirs))
    return messages


def caching_no_more(dialect: Dialect, body: Json, messages: list[Json]) -> tuple[Json, list[Json]]:
    """For a request that appends to `messages` what no later one will repeat.

    A mark that the provider would put at the new end is fixed at the old one, where the last request left its entry.
    """
    if body.get(_MARK):
        mark, changed = {_MARK: body[_MARK]}, {name: value for name, value in body.items() if name != _MARK}
    elif any(_BREAKPOINT.keys() <= part.keys() for raw in messages for part in objects(raw.get("content"))):
        options = mapping(body.get("prompt_cache_options"))
        if options.get("mode") == "explicit":
            return body, messages
        mark, changed = _BREAKPOINT, body | {"prompt_cache_options": options | {"mode": "explicit"}}
    else:
        return body, messages
    last = dialect.messages.marked(messages[-1], mark)
    return (changed, [*messages[:-1], last]) if last else (body, messages)


def _mark_before(place: int, theirs: dict[int, list[Any]]) -> Json:
    """A mark with a short life must not come before one with a long life."""
    later = (mark for at, marks in theirs.items() if at >= place for mark in marks if isinstance(mark, dict))
    ttl = {"ttl": "1h"} if any(mark.get("ttl") == "1h" for mark in later) else {}
    return {_MARK: {"type": "ephemeral", **ttl}}


def _with_past_marked(messages: list[Json], places: CachePlaces, mark: Json) -> list[Json]:
    if places.past:
        place, length = places.past
        parts = list(messages[place]["content"])
        parts[length - 1] = parts[length - 1] | mark
        messages[place] = messages[place] | {"content": parts}
    return messages


def unmarked(message: Json) -> Json:
    """Returns the message itself if it has no marks of either kind."""
    bare: Json = _unmarked(message)
    return message if bare == message else bare


def _is_in_reach(messages: list[Json], n: int, marked: set[int]) -> bool:
    following = min((at for at in marked if at > n), default=None)
    return following is not None and sum(map(_blocks, messages[n + 1 : following + 1])) <= _LOOK_BACK


def _blocks(message: Json) -> int:
    lists = (message.get(name) for name in ("content", "tool_calls", "thinking_blocks"))
    return max(sum(len(value) if isinstance(value, list) else bool(value) for value in lists), 1)


def is_marked(holder: Any) -> bool:
    """Whether a body, a message or a part has a mark of either kind."""
    if not isinstance(holder, dict):
        return False
    lists = (inner for name in _NESTED if isinstance(inner := holder.get(name), list))
    return any(map(holder.get, MARKS)) or any(is_marked(part) for inner in lists for part in inner)


def marked_parts(message: Json) -> list[int]:
    """The numbers of the message's marked parts. A mark on anything else counts as one after its last part."""
    if not is_marked(message):
        return []
    parts = message["content"] if isinstance(message.get("content"), list) else [None]
    return [n for n, part in enumerate(parts) if is_marked(part)] or [len(parts)]


def marks_in(holder: Any) -> Iterator[Any]:
    if isinstance(holder, dict):
        if holder.get(_MARK):
            yield holder[_MARK]
        if "function" in holder:
            yield from marks_in(holder["function"])
        for name in _NESTED:
            for inner in holder[name] if isinstance(holder.get(name), list) else ():
                yield from marks_in(inner)


def _unmarked(holder: Any) -> Any:
    if isinstance(holder, list):
        return [_unmarked(inner) for inner in holder]
    if not isinstance(holder, dict):
        return holder
    nested = (*_NESTED, "function")
    return {name: _unmarked(value) if name in nested else value for name, value in holder.items() if name not in MARKS}
