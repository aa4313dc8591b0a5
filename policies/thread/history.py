"""Which history? Joins a request's messages to the thread that the gateway holds, or leaves them as they are."""

from collections.abc import Hashable, Sequence
from itertools import dropwhile, pairwise

from msgspec import Struct
from msgspec.structs import replace

from policies.dialects.chat import RESULT_ROLES, calls_of, media_of, text_of, without_media
from policies.text.jsontext import Json, digest, dumps
from policies.text.similarity import is_close_edit
from policies.thread.messages import Message, Thread, question
from policies.thread.repair import repaired

_NEAR_THE_END = 8


class Joined(Struct, frozen=True):
    messages: list[Json]
    rule: str
    appended: bool = False
    """The request is only a new turn, so it may follow another head if a concurrent turn has moved it."""
    sets_aside: bool = False
    """The stored thread is left out on a guess, so it comes back if the client proves to send only new messages."""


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


def join(stored: Thread, raws: list[Json], *, preamble: int = 0) -> Joined:
    """For a client that leaves its history to the gateway. Its thread was seeded with `preamble` messages."""
    if not stored:
        return Joined(raws, "the request begins the thread", appended=True)
    if opens_with(stored, raws, preamble):
        joined = join(stored, raws[preamble:])
        return Joined(joined.messages, f"after its fixed opening, {joined.rule}", joined.appended)
    if not (opening := through_last_reply(raws)):
        return Joined(repaired(stored, raws), "appended to the stored thread", appended=True)
    start = _match(stored, opening)
    if start is None:
        return Joined(repaired(stored, raws), "no match in the stored thread, so appended to it", appended=True)
    return Joined(repaired(stored[:start], raws), f"continues the stored thread from message {start + 1}")


class Evidence(Struct, frozen=True):
    """What a session's earlier requests, and this one's headers, say about a client."""

    aside: Thread = ()
    """The turns that earlier guesses have left out."""
    may_edit: bool = True
    resends_steps: bool = False
    """Its last request held the whole of its tool loop."""
    is_new_turn: bool = False
    """The request has an `Idempotency-Key` that has not been seen."""


def guess(stored: Thread, raws: list[Json], evidence: Evidence) -> Joined:
    """For a client that has not shown who holds its history."""
    if not (stored and raws):
        return join(stored, raws)
    if opening := through_last_reply(raws):
        if _match(stored, opening) is not None and (opening[0]["role"] != "assistant" or calls_of(opening[0])):
            return join(stored, raws)
        known = {call.id for message in stored for call in message.calls}
        is_new = known.isdisjoint(call.id for raw in opening for call in calls_of(raw))
        return Joined(
            raws, "the request has steps of its own that do not continue the stored thread", sets_aside=is_new
        )
    if evidence.resends_steps and stored[-1].calls and stored[-1].turn == 1 and raws[0]["role"] == "user":
        return Joined(raws, "the client held its own tool loop, and has replaced it", sets_aside=True)
    if asked := _only_turn(stored, raws):
        if _same(stored, raws) and not evidence.is_new_turn:
            return Joined(raws, "the only turn so far was asked again, which is a regeneration")
        pairs = zip(asked, raws, strict=True)
        if evidence.may_edit and all(
            old.role == new["role"] and is_close_edit(old.text, text_of(new)) for old, new in pairs
        ):
            return Joined(
                raws, "a close edit of the only turn so far, which it replaces", appended=True, sets_aside=True
            )
    if evidence.aside:
        messages = repaired(evidence.aside, [*(message.raw for message in stored), *raws], held=len(stored))
        return Joined(
            messages, "appended to the stored thread, with the turns that had been taken for edits", appended=True
        )
    return join(stored, raws)


def moved_to(stored: Thread, raws: list[Json], *, anywhere: bool) -> int | None:
    """Where in the stored thread the history of a client that keeps its last messages now begins.

    All of it up to its last reply must be there. Unless it may be `anywhere` near the end, as after an edit, it must
    be the thread's own start or reach its last reply. Where a user repeats a message, the replies' texts decide.
    """
    if not (opening := through_last_reply(raws)):
        return None
    latest = len(stored) - len(opening)
    starts = range(latest, max(latest - len(raws) - _NEAR_THE_END, 0) - 1, -1) if anywhere else (0, max(latest, 0))
    # Nothing but its text identifies a reply that no user message precedes.
    lead = next((n for n, raw in enumerate(opening) if raw["role"] != "assistant"), len(opening))
    for replies in (True, False):
        for start in starts:
            part = stored[start : start + len(opening)]
            if _same(part, opening, replies=replies) and _same(part, opening[:lead], replies=True):
                return start
    return None


def opens_with(stored: Thread, raws: list[Json], preamble: int) -> bool:
    """Whether the request repeats the thread's first `preamble` messages, and goes on after them."""
    return 0 < preamble < len(raws) and _same(stored, raws[:preamble], replies=True)


def answers_calls(stored: Thread, raws: list[Json]) -> bool:
    """Whether the request begins with results for the stored thread's last calls, or with those calls themselves."""
    if not (stored and stored[-1].calls and raws):
        return False
    return raws[0]["role"] in RESULT_ROLES or _same(stored[-1:], raws[:1])


def through_last_reply(raws: list[Json]) -> list[Json]:
    """An assistant message without calls at the very end is no reply, but a prefill for the model to continue."""
    end = len(raws) - (bool(raws) and raws[-1]["role"] == "assistant" and not calls_of(raws[-1]))
    while end and raws[end - 1]["role"] != "assistant":
        end -= 1
    return raws[:end]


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
    pairs = enumerate(zip(stored, raws[:4], strict=False))
    shared = next((n for n, (message, raw) in pairs if _signature_of(message) != _signature(raw)), len(raws))
    return shared <= 2 and shared < len(raws) - 1 and len(raws) <= len(stored)


def lightened(message: Message) -> Message:
    """With markers for its media. It keeps its id, form and tokens, and a client's copy of it still matches."""
    if (raw := without_media(message.raw)) is message.raw:
        return message
    return replace(message, raw=raw, _derived={"signature": _signature_of(message)})


def _has_text(raw: Json) -> bool:
    content = raw.get("content")
    return any(isinstance(p, dict) and p.get("text") for p in content) if isinstance(content, list) else bool(content)


def _only_turn(stored: Thread, raws: list[Json]) -> Thread:
    """What was asked in the stored thread's only turn, if the request has as many messages."""
    asked = next((message.position for message in stored if message.role == "assistant"), len(stored))
    asked += asked == len(raws) - 1 and raws[-1]["role"] == "assistant"
    return stored[:asked] if asked == len(raws) and stored[-1].asked < asked else ()


def _same(stored: Thread, raws: list[Json], *, replies: bool = False) -> bool:
    """Whether `stored` begins with these messages. With `replies`, their texts must agree too."""
    return len(raws) <= len(stored) and all(
        message.raw == raw
        or (
            _signature_of(message) == _signature(raw) and not (replies and message.said.strip() != text_of(raw).strip())
        )
        for message, raw in zip(stored, raws, strict=False)
    )


def _signature(raw: Json) -> Hashable:
    """What a client leaves as it was. Replies are not part of it: clients trim them and strip their reasoning."""
    if raw["role"] == "assistant":
        return "assistant", *((call.id, call.name) for call in calls_of(raw))
    if raw["role"] in RESULT_ROLES:
        return "result", str(raw.get("tool_call_id"))
    return raw["role"], text_of(raw).strip(), *(digest(dumps(part)) for part in media_of(raw))


def _signature_of(message: Message) -> Hashable:
    return message.derived("signature", lambda: _signature(message.raw))


def _match(stored: Thread, opening: list[Json]) -> int | None:
    """Where the longest, then latest, match of `opening` begins. Among equals, the very same reply decides."""
    last, latest = text_of(opening[-1]).strip(), len(stored) - len(opening)
    for start in range(latest, max(latest - _NEAR_THE_END, -1), -1):
        part = stored[start : start + len(opening)]
        if part[-1].text.strip() == last and _same(part, opening):
            return start
    lengths = _prefix_lengths([*map(_signature, opening), None, *map(_signature_of, stored)])[len(opening) + 1 :]
    longest = max(lengths)
    if not longest:
        return None
    last = text_of(opening[longest - 1]).strip()
    starts = [start for start, length in enumerate(lengths) if length == longest]
    return max(starts, key=lambda start: (stored[start + longest - 1].text.strip() == last, start))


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
