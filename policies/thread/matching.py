"""Finds where a request's messages stand in a stored thread. Messages match exactly or not at all."""

from collections.abc import Hashable
from itertools import dropwhile, pairwise

from msgspec.structs import replace

from policies.dialects.content import RemoveMedia, Text
from policies.dialects.dialect import Content, Contents
from policies.dialects.media import identity
from policies.text.jsontext import digest
from policies.thread.messages import Message, Thread, question

_NEAR_THE_END = 8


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


def start_in(stored: Thread, messages: Contents, *, anywhere: bool) -> int | None:
    """The position in the stored thread at which the request begins, or None.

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
            if begins_with(part, opening, replies=replies) and begins_with(part, opening[:lead], replies=True):
                return start
    return latest if latest > 0 and _ends_alike(stored, opening) else None


def _ends_alike(stored: Thread, opening: Contents) -> bool:
    """Whether both end in the same messages, but for the first and the last question, to which clients add text."""
    start = len(stored) - len(opening)
    if start < 0 or not stored[-1].said.strip():
        return False
    for n in reversed(range(len(opening))):
        message = stored[start + n]
        may_differ = message.role == opening[n].role == "user" and (n == 0 or message.position == stored[-1].turn_start)
        if not (may_differ or begins_with([message], opening[n : n + 1], replies=True)):
            return False
    return True


def opens_with(stored: Thread, messages: Contents, preamble: int) -> bool:
    """Whether the request repeats the thread's first `preamble` messages, and goes on after them."""
    return 0 < preamble < len(messages) and begins_with(stored, messages[:preamble], replies=True)


def begins_with(stored: Thread, messages: Contents, *, replies: bool = False) -> bool:
    """Whether `stored` begins with these messages. With `replies`, the replies' texts must agree too."""
    if len(messages) > len(stored):
        return False
    for n, (message, raw) in enumerate(zip(stored, messages.raws, strict=False)):
        if message.raw == raw:
            continue
        if _signature_of(message) != signature(messages[n]):
            return False
        if replies and message.said.strip() != messages[n].text.strip():
            return False
    return True


def repeats_only_turn(stored: Thread, messages: Contents) -> bool:
    """Whether the stored thread has one turn, and the request is exactly what was asked in it."""
    length = next((message.position for message in stored if message.role == "assistant"), len(stored))
    has_prefill = length == len(messages) - 1 and messages[-1].role == "assistant"
    return length + has_prefill == len(messages) > stored[-1].turn_start and begins_with(stored, messages)


def differs_only_at_first(stored: Thread, messages: Contents) -> bool:
    """Whether the request has another first message, and then the stored ones up to the last question."""
    end = stored[-1].turn_start if stored else 0
    if end < 3 or len(messages) <= end or stored[0].role != "user" or messages[0].role != "user":
        return False
    return not begins_with(stored, messages[:1]) and begins_with(stored[1:end], messages[1:end])


def continues_calls(stored: Thread, messages: Contents) -> bool:
    """Whether the request has results for the stored thread's last calls, or resends the turn that made them."""
    if not through_last_reply(messages):
        waiting = {call.id for message in stored[max(stored[-1].turn_start, 0) :] for call in message.calls}
        return any(result.call_id in waiting for sent in messages[:1] for result in sent.results)
    asked = question(stored)
    has_question = asked is not None and _signature_of(asked) in map(signature, reversed(messages))
    return has_question or start_in(stored, messages, anywhere=True) is not None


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


def _has_text(content: Content) -> bool:
    return any(isinstance(part, Text) and part.text for part in content.parts)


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


def longest_match(stored: Thread, opening: Contents) -> int | None:
    """Where the longest, then latest, match of `opening` begins. Among equals, the very same reply decides."""
    last, latest = opening[-1].text.strip(), len(stored) - len(opening)
    for start in range(latest, max(latest - _NEAR_THE_END, -1), -1):
        part = stored[start : start + len(opening)]
        if part[-1].text.strip() == last and begins_with(part, opening):
            return start
    if _ends_alike(stored, opening):
        return latest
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
