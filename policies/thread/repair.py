"""Makes a stored thread valid to send again, with a request's messages after it."""

from collections.abc import Sequence
from operator import attrgetter

from policies.dialects.content import SetText
from policies.dialects.dialect import Content
from policies.text.jsontext import Json
from policies.thread.messages import Thread, is_separable


def repaired(stored: Thread, new: Sequence[Content]) -> list[Json]:
    """Leaves out stored calls that were never answered, and empty replies, which would leave the session stuck.

    Only the end of the thread is gone through, unless it has a flaw.
    """
    start = max((stored[-1].first_invalid if stored[-1].first_invalid >= 0 else len(stored)) - 1, 0) if stored else 0
    while start > 0 and not stored[start].separable:
        start -= 1
    # The user message before a step that is left out may have to be merged with the one after it.
    start = max(start - 2, 0)
    while start > 0 and not stored[start].separable:
        start -= 1
    ending = [message.content for message in stored[start:]]
    if (
        len(ending) > 1
        and ending[-1].role == ending[-2].role == "assistant"
        and stored[-1].separable
        and not ending[-2].calls
    ):
        ending[-2:] = [_continued(*ending[-2:])]
    return [*map(attrgetter("raw"), stored[:start]), *_without_flaws([*ending, *new], len(ending))]


def _without_flaws(joined: list[Content], held: int) -> list[Json]:
    kept: list[Content] = []
    position, gap = 0, False
    while position < len(joined):
        first, end = joined[position], position + 1
        stored_reply = position < held and first.role == "assistant"
        while stored_reply and end < len(joined) and not is_separable(joined[end], joined[end - 1]):
            end += 1
        step = joined[position:end]
        # A request that answers only some of the calls is the client's mistake, for the upstream to name.
        unanswered = end <= held and sum(len(part.calls) - len(part.results) for part in step) > 0
        if stored_reply and (unanswered or all(part.is_empty_reply for part in step)):
            gap = True
        elif gap and first.role == "user" and kept and kept[-1].role == "user":
            kept[-1], gap = first.dialect.read(first.dialect.messages.merged(kept[-1].raw, first.raw)), False
        else:
            kept += step
            gap = False
        position = end
    return [content.raw for content in kept]


def _continued(prefill: Content, reply: Content) -> Content:
    """Some servers repeat the prefill at the start of their reply."""
    return reply if reply.text.startswith(prefill.text) else reply.edited(SetText(prefill.text + reply.text))
