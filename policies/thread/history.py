"""Which history? Joins a request's messages to the thread that the gateway holds, or leaves them as they are."""

from collections.abc import Hashable
from itertools import dropwhile, pairwise, takewhile

from msgspec import Struct
from msgspec.structs import replace

from policies.dialects.content import RemoveMedia, Text
from policies.dialects.dialect import Content, Contents
from policies.dialects.media import identity
from policies.text.jsontext import Json, digest
from policies.text.reasons import Reason, because
from policies.text.similarity import is_close_edit
from policies.thread.messages import Message, Thread, question
from policies.thread.repair import repaired

_NEAR_THE_END = 8


class Joined(Struct, frozen=True):
    messages: list[Json]
    rule: Reason
    appended: bool = False
    """The request is only a new turn, so it may follow another head if a concurrent turn has moved it."""
    sets_aside: bool = False
    """The stored thread is left out on a guess, so it comes back if the client proves to send only new messages."""


def holds_earlier_turn(messages: Contents, *, first_request: bool = False) -> bool:
    """Whether a user speaks after an assistant: the sign of a client that keeps its own history.

    The assistant's greeting at the start of a session's first request is no such sign.
    """
    answered = False
    for before, sent in pairwise(dropwhile(lambda sent: first_request and sent.role == "assistant", messages)):
        answered = answered or before.role == "assistant"
        if answered and sent.role == "user" and not sent.results and (not before.results or _has_text(sent)):
            return True
    return False


def join(stored: Thread, messages: Contents, *, preamble: int = 0) -> Joined:
    """For a client that leaves its history to the gateway. Its thread was seeded with `preamble` messages."""
    if not stored:
        return Joined(messages.raws, because("begins_thread"), appended=True)
    if _is_compacted(messages):
        return Joined(messages.raws, because("compacted"))
    if opens_with(stored, messages, preamble):
        joined = join(stored, messages[preamble:])
        return Joined(joined.messages, because("after_preamble", joined.rule), joined.appended)
    if len(messages) == 1 and messages[0].outputs and messages[0].outputs == stored[-1].content.outputs:
        # The provider paused its own tools, and the client has sent that reply back for it to go on.
        return Joined(repaired(stored[:-1], messages), because("continues_thread", len(stored)))
    if not (opening := through_last_reply(messages)):
        return Joined(repaired(stored, messages), because("appended"), appended=True)
    start = _match(stored, opening)
    if start is None:
        return Joined(repaired(stored, messages), because("appended_without_match"), appended=True)
    return Joined(repaired(stored[:start], messages), because("continues_thread", start + 1))


class Evidence(Struct, frozen=True):
    """What a session's earlier requests, and this one's headers, say about a client."""

    aside: Thread = ()
    """The turns that earlier guesses have left out."""
    may_edit: bool = True
    resends_steps: bool = False
    """Its last request held the whole of its tool loop."""
    is_new_turn: bool = False
    """The request has an `Idempotency-Key` that has not been seen."""


def guess(stored: Thread, messages: Contents, evidence: Evidence) -> Joined:
    """For a client that has not shown who holds its history."""
    if not (stored and messages) or _is_compacted(messages):
        return join(stored, messages)
    if opening := through_last_reply(messages):
        first_reply = list(takewhile(lambda sent: sent.role == "assistant", opening))
        if _match(stored, opening) is not None and (not first_reply or any(sent.calls for sent in first_reply)):
            return join(stored, messages)
        known = {call.id for message in stored for call in message.calls}
        is_new = known.isdisjoint(call.id for sent in opening for call in sent.calls)
        return Joined(messages.raws, because("own_steps"), sets_aside=is_new)
    if evidence.resends_steps and stored[-1].owed and stored[-1].turn == 1 and messages[0].role == "user":
        return Joined(messages.raws, because("replaced_loop"), sets_aside=True)
    if asked := _only_turn(stored, messages):
        if _same(stored, messages) and not evidence.is_new_turn:
            return Joined(messages.raws, because("regeneration"))
        pairs = zip(asked, messages, strict=True)
        if evidence.may_edit and all(old.role == new.role and is_close_edit(old.text, new.text) for old, new in pairs):
            return Joined(messages.raws, because("close_edit"), appended=True, sets_aside=True)
    if evidence.aside:
        whole = repaired(evidence.aside, [*(message.content for message in stored), *messages], held=len(stored))
        return Joined(whole, because("appended_with_edits"), appended=True)
    return join(stored, messages)


def moved_to(stored: Thread, messages: Contents, *, anywhere: bool) -> int | None:
    """Where in the stored thread the history of a client that keeps its last messages now begins.

    All of it up to its last reply must be there. Unless it may be `anywhere` near the end, as after an edit, it must
    be the thread's own start or reach its last reply. Where a user repeats a message, the replies' texts decide.
    """
    if not (opening := through_last_reply(messages)):
        return None
    latest = len(stored) - len(opening)
    starts = range(latest, max(latest - len(messages) - _NEAR_THE_END, 0) - 1, -1) if anywhere else (0, max(latest, 0))
    # Nothing but its text identifies a reply that no user message precedes.
    lead = next((n for n, sent in enumerate(opening) if sent.role != "assistant"), len(opening))
    for replies in (True, False):
        for start in starts:
            part = stored[start : start + len(opening)]
            if _same(part, opening, replies=replies) and _same(part, opening[:lead], replies=True):
                return start
    return None


def opens_with(stored: Thread, messages: Contents, preamble: int) -> bool:
    """Whether the request repeats the thread's first `preamble` messages, and goes on after them."""
    return 0 < preamble < len(messages) and _same(stored, messages[:preamble], replies=True)


def answers_calls(stored: Thread, messages: Contents) -> bool:
    """Whether the request begins with results for the stored thread's last calls, or with those calls themselves."""
    if not (stored and stored[-1].owed and messages):
        return False
    return bool(messages[0].results) or _same(stored[-1:], messages[:1])


def through_last_reply(messages: Contents) -> Contents:
    """An assistant message without calls at the very end is no reply, but a prefill for the model to continue."""
    end = len(messages) - (bool(messages) and messages[-1].role == "assistant" and not messages[-1].calls)
    while end and messages[end - 1].role != "assistant":
        end -= 1
    return messages[:end]


def before_last_reply(messages: Contents) -> Contents:
    """Without the reply, of however many items, that ends them."""
    end = len(messages)
    while end and messages[end - 1].role == "assistant":
        end -= 1
    return messages[:end]


def is_side_request(stored: Thread, messages: Contents, *, same_system: bool) -> bool:
    """Tells a request for a title or tags, sent under the chat's id, from an edit of the chat's first message."""
    if question(stored) is None or not messages or messages[0].text == stored[0].text:
        return False
    return not same_system or quotes(stored, messages[-1].text)


def quotes(stored: Thread, text: str) -> bool:
    """Whether the text holds the thread's first message, its newest question or its last reply."""
    quotable = {message.text.strip()[:80] for message in (stored[0], question(stored), stored[-1]) if message}
    return any(len(words) >= 8 and text.find(words) > 0 for words in quotable)


def is_trimmed(stored: Thread, messages: Contents) -> bool:
    """Whether the client has dropped or summarised the start of its history, as against editing a message in it.

    A client that trims may keep its first turn. An edit keeps all that came before the edited message.
    """
    pairs = enumerate(zip(stored, messages[:4], strict=False))
    shared = next((n for n, (message, sent) in pairs if _signature_of(message) != signature(sent)), len(messages))
    return shared <= 2 and shared < len(messages) - 1 and len(messages) <= len(stored)


def lightened(message: Message) -> Message:
    """With markers for its media. It keeps its id, form and tokens, and a client's copy of it still matches."""
    if (light := message.content.edited(RemoveMedia())) is message.content:
        return message
    content = light.dialect.read(light.raw)
    return replace(message, content=content, raw=content.raw, _derived={"signature": _signature_of(message)})


def _is_compacted(messages: Contents) -> bool:
    return any(sent.compacts for sent in messages)


def _has_text(content: Content) -> bool:
    return any(isinstance(part, Text) and part.text for part in content.parts)


def _only_turn(stored: Thread, messages: Contents) -> Thread:
    """What was asked in the stored thread's only turn, if the request has as many messages."""
    asked = next((message.position for message in stored if message.role == "assistant"), len(stored))
    asked += asked == len(messages) - 1 and messages[-1].role == "assistant"
    return stored[:asked] if asked == len(messages) and stored[-1].asked < asked else ()


def _same(stored: Thread, messages: Contents, *, replies: bool = False) -> bool:
    """Whether `stored` begins with these messages. With `replies`, their texts must agree too."""
    return len(messages) <= len(stored) and all(
        message.raw == sent.raw
        or (_signature_of(message) == signature(sent) and not (replies and message.said.strip() != sent.text.strip()))
        for message, sent in zip(stored, messages, strict=False)
    )


def signature(content: Content) -> Hashable:
    """What a client leaves as it was. Replies are not part of it: clients trim them and strip their reasoning."""
    if content.role == "assistant":
        return "assistant", *((call.id, call.name) for call in content.calls)
    if content.results:
        return "result", *(result.call_id for result in content.results)
    media = (digest(identity(part)) for part in content.media)
    return content.role, content.text.strip(), *media


def _signature_of(message: Message) -> Hashable:
    return message.derived("signature", lambda: signature(message.content))


def _match(stored: Thread, opening: Contents) -> int | None:
    """Where the longest, then latest, match of `opening` begins. Among equals, the very same reply decides."""
    last, latest = opening[-1].text.strip(), len(stored) - len(opening)
    for start in range(latest, max(latest - _NEAR_THE_END, -1), -1):
        part = stored[start : start + len(opening)]
        if part[-1].text.strip() == last and _same(part, opening):
            return start
    lengths = _prefix_lengths([*map(signature, opening), None, *map(_signature_of, stored)])[len(opening) + 1 :]
    longest = max(lengths)
    if not longest:
        return None
    last = opening[longest - 1].text.strip()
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
