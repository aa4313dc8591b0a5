"""Which history? Joins a request's messages to the thread that the gateway holds, or leaves them as they are."""

from collections.abc import Hashable, Sequence
from itertools import dropwhile, pairwise

from msgspec import Struct

from policies.jsontext import Json
from policies.messages import RESULT_ROLES, Thread, calls_of, media_of, question, text_of


class Joined(Struct, frozen=True):
    messages: list[Json]
    rule: str
    appended: bool = False
    """The request simply follows the head, so it may follow another head if a concurrent turn has moved it."""


def holds_earlier_turn(raws: Sequence[Json], *, first_request: bool = False) -> bool:
    """Whether a user speaks after an assistant: the sign of a client that keeps its own history.

    The assistant's greeting at the start of a session's first request is no such sign.
    """
    answered = False
    for before, raw in pairwise(dropwhile(lambda raw: first_request and raw.get("role") == "assistant", raws)):
        answered = answered or before.get("role") == "assistant"
        if answered and raw.get("role") == "user" and (before.get("role") not in RESULT_ROLES or _has_text(raw)):
            return True
    return False


def join(stored: Thread, raws: list[Json], *, may_regenerate: bool) -> Joined:
    if not stored:
        return Joined(raws, "the request begins the thread", appended=True)
    held = [message.raw for message in stored]
    replied = [n for n, raw in enumerate(raws) if raw["role"] == "assistant"]
    if not replied:
        if may_regenerate and _repeats_only_turn(stored, raws):
            return Joined(raws, "the only turn so far was asked again, which is a regeneration")
        return Joined(_repaired(held, raws), "appended to the stored thread", appended=True)
    start = _match(held, raws[: replied[-1] + 1])
    if start is None:
        return Joined(_repaired(held, raws), "no match in the stored thread, so appended to it", appended=True)
    return Joined(_repaired(held[:start], raws), f"continues the stored thread from message {start + 1}")


def is_side_request(stored: Thread, raws: Sequence[Json], *, same_system: bool) -> bool:
    """Tells a request for a title or tags, sent under the chat's id, from an edit of the chat's first message."""
    asked = question(stored)
    if asked is None or not raws or text_of(raws[0]) == stored[0].text:
        return False
    if not same_system:
        return True
    text = text_of(raws[-1])
    quotable = {message.text.strip()[:80] for message in (stored[0], asked, stored[-1])}
    return any(len(words) >= 8 and text.find(words) > 0 for words in quotable)


def is_trimmed(stored: Thread, raws: Sequence[Json]) -> bool:
    """Whether the client has dropped or summarised the start of its history, as against editing a message in it.

    A client that trims may keep its first turn. An edit keeps all that came before the edited message.
    """
    pairs = enumerate(zip(stored, raws, strict=False))
    shared = next((n for n, (message, raw) in pairs if _signature(message.raw) != _signature(raw)), len(raws))
    return shared <= 2 and shared < len(raws) - 1 and len(raws) <= len(stored)


def _has_text(raw: Json) -> bool:
    content = raw.get("content")
    return any(isinstance(p, dict) and p.get("text") for p in content) if isinstance(content, list) else bool(content)


def _repeats_only_turn(stored: Thread, raws: list[Json]) -> bool:
    asked = next((message.position for message in stored if message.role == "assistant"), len(stored))
    if asked != len(raws) or stored[-1].asked >= asked:
        return False
    return all(_signature(message.raw) == _signature(raw) for message, raw in zip(stored, raws, strict=False))


def _signature(raw: Json) -> Hashable:
    """What a client leaves as it was. Replies are not part of it: clients trim them and strip their reasoning."""
    if raw["role"] == "assistant":
        return "assistant", *((call.id, call.name) for call in calls_of(raw))
    if raw["role"] in RESULT_ROLES:
        return "result", str(raw.get("tool_call_id"))
    return raw["role"], text_of(raw).strip(), *map(str, media_of(raw))


def _match(held: list[Json], opening: list[Json]) -> int | None:
    """Where the longest, then latest, match of `opening` begins. Among equals, the very same reply decides."""
    lengths = _prefix_lengths([*map(_signature, opening), None, *map(_signature, held)])[len(opening) + 1 :]
    longest = max(lengths)
    if not longest:
        return None
    last = text_of(opening[longest - 1]).strip()
    starts = [start for start, length in enumerate(lengths) if length == longest]
    return max(starts, key=lambda start: (text_of(held[start + longest - 1]).strip() == last, start))


def _prefix_lengths(values: list[Hashable]) -> list[int]:
    """For each index, how far the list from there agrees with its own start (the Z algorithm, which is linear)."""
    lengths, left, right = [0] * len(values), 0, 0
    for index in range(1, len(values)):
        length = min(right - index, lengths[index - left]) if index < right else 0
        while index + length < len(values) and values[length] == values[index + length]:
            length += 1
        lengths[index] = length
        if index + length > right:
            left, right = index, index + length
    return lengths


def _repaired(held: list[Json], raws: list[Json]) -> list[Json]:
    """Leaves out stored calls that were never answered, and empty replies, which would wedge the session."""
    joined = [*held, *raws]
    repaired: list[Json] = []
    position, gap = 0, False
    while position < len(joined):
        raw, end = joined[position], position + 1
        stored_reply = position < len(held) and raw["role"] == "assistant"
        calls = len(calls_of(raw)) if stored_reply else 0
        while calls and end < len(joined) and joined[end]["role"] in RESULT_ROLES:
            end += 1
        # A request that answers only some of the calls is the client's mistake, for the upstream to name.
        unanswered = end - position - 1 < calls and end <= len(held)
        if unanswered or (stored_reply and not (calls or text_of(raw).strip() or media_of(raw))):
            gap = True
        elif gap and raw["role"] == "user" and repaired and repaired[-1]["role"] == "user":
            repaired[-1], gap = _merged(repaired[-1], raw), False
        else:
            repaired += joined[position:end]
            gap = False
        position = end
    return repaired


def _merged(first: Json, second: Json) -> Json:
    contents = [first.get("content") or "", second.get("content") or ""]
    if all(isinstance(content, str) for content in contents):
        return {**second, "content": "\n\n".join(contents)}
    lists = [[{"type": "text", "text": content}] if isinstance(content, str) else content for content in contents]
    return {**second, "content": [part for parts in lists for part in parts]}
