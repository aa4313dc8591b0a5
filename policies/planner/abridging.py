"""Shortens a message that must be sent and cannot fit: the previous exchange, or a client's request for a summary."""

from collections import Counter
from collections.abc import Iterator
from functools import reduce

from policies.dialects.content import RemoveMedia, RemoveOutputs, RemoveReasoning, SetText
from policies.layers.plan_input import PlanInput
from policies.text.fitting import head_and_tail
from policies.text.passages import Span, passages
from policies.text.reasons import because
from policies.text.terms import terms
from policies.text.tokens import clip
from policies.thread.adaptation import Shown
from policies.thread.excerpts import with_gaps
from policies.thread.messages import Message

_GAP_TOKENS = 12
_PASSAGE, _MOST_READ = 500, 2000
_RECOGNISED_BY, _MOST_SOUGHT = 80, 500


def abridged(inputs: PlanInput, message: Message, tokens: int, *, about_turn: bool = True) -> Shown:
    """The message within `tokens`.

    Its reasoning goes first, then its attachments, and what the provider's tools gave becomes text. Of its text, the
    start and the end stay, and with `about_turn` the passages that the newest turn is about.
    """
    count, text = inputs.count, message.said
    content = (message.content.edited(SetText(text)) if text != message.text else message.content).edited(
        RemoveReasoning()
    )
    if message.has_media and content.tokens(count) > tokens:
        content = content.edited(RemoveMedia())
        text = content.text if message.role == "user" else text
    if content.outputs and not content.calls and content.tokens(count) > tokens:
        content = content.edited(RemoveOutputs()).edited(SetText(text := message.full_text))
    if content.tokens(count) > tokens:
        room = tokens - content.edited(SetText("")).tokens(count)
        spans, left = [], room // 2
        wanted = _said_in(inputs, text) if inputs.quoted else _asked_about(inputs, text)
        for span, size in wanted if about_turn else ():
            if size <= left:
                spans.append(span)
                left -= size
        left += room // 2 - _GAP_TOKENS
        head, tail = clip(text, left // 2, count), clip(text, left // 2, count, tail=True)
        kept = [(0, len(head)), *spans, (len(text) - len(tail), len(text))]
        content = content.edited(SetText(with_gaps(text, kept)))
    return Shown.counted(content, count, because("too_large"))


def without_middle(inputs: PlanInput, message: Message, tokens: int) -> Shown:
    """A message of tool results within `tokens`, for a policy that has no layer to shorten them better."""
    content, count = message.content.edited(RemoveMedia()), inputs.count
    bare = reduce(lambda so_far, n: so_far.edited(SetText("", n)), range(len(content.results)), content)
    room = (tokens - bare.tokens(count)) // len(content.results)
    for n, result in enumerate(content.results):
        content = content.edited(SetText(head_and_tail(result.text, room, count), n))
    return Shown.counted(content, count, because("too_large"))


def _asked_about(inputs: PlanInput, text: str) -> Iterator[tuple[Span, int]]:
    """The passages that have the newest question's rarer words, best first."""
    asked = set(terms(inputs.thread[inputs.thread[-1].turn_start].text[:_MOST_READ]))
    shared = {span: asked.intersection(terms(text[slice(*span)])) for span in passages(text, _PASSAGE)}
    frequency = Counter(term for found in shared.values() for term in found)
    scores = {span: sum(1 / frequency[term] for term in found) for span, found in shared.items() if found}
    best = sorted(scores, key=lambda span: -scores[span])
    return (
        (span, inputs.count(text[slice(*span)]) + _GAP_TOKENS) for span in best if 2 * scores[span] >= scores[best[0]]
    )


def _said_in(inputs: PlanInput, text: str) -> Iterator[tuple[Span, int]]:
    """Where the text quotes the user, and then the assistant. The newest come first."""
    spoken = [m for m in reversed(inputs.quoted) if (m.opens_turn or m.role == "assistant") and m.said.strip()]
    for message in sorted(spoken, key=lambda message: not message.opens_turn)[:_MOST_SOUGHT]:
        words = message.said.strip()
        if (start := text.find(words[:_RECOGNISED_BY])) >= 0:
            # The client's label for the speaker stands on the same line.
            span = max(text.rfind("\n", 0, start) + 1, start - _RECOGNISED_BY), start + len(words)
            yield span, inputs.count(text[slice(*span)]) + _GAP_TOKENS
