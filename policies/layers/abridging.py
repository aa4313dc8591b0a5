"""Shortens a message that must be sent and cannot fit: the previous exchange, or a client's request for a summary."""

from collections.abc import Iterator

from policies.dialects.content import RemoveMedia, RemoveOutputs, RemoveReasoning, SetText
from policies.layers.adaptation import Shown
from policies.layers.plan_input import PlanInput
from policies.text.passages import Span
from policies.text.reasons import because
from policies.text.tokens import clip
from policies.thread.excerpts import excerpt_tokens, with_gaps
from policies.thread.messages import Message

_GAP_TOKENS = 12
_RECOGNISED_BY, _MOST_SOUGHT = 80, 500


def abridged(inputs: PlanInput, message: Message, tokens: int) -> Shown:
    """The message within `tokens`.

    Its reasoning goes first, then its attachments, and what the provider's tools gave becomes text. Of its text, the
    passages that matter stay, with the start and the end.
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
        for span, size in _said_in(inputs, text) if inputs.quoted else _asked_about(inputs, message, text):
            if size <= left:
                spans.append(span)
                left -= size
        left += room // 2 - _GAP_TOKENS
        # A conversation that is to be summarised ends with its newest steps, and with the request itself.
        for_head, for_tail = (left // 3, left * 2 // 3) if inputs.quoted else (left * 2 // 3, left // 3)
        head, tail = clip(text, for_head, count), clip(text, for_tail, count, tail=True)
        kept = [(0, len(head)), *spans, (len(text) - len(tail), len(text))]
        content = content.edited(SetText(with_gaps(text, kept)))
    return Shown.counted(content, count, because("too_large"))


def _asked_about(inputs: PlanInput, message: Message, text: str) -> Iterator[tuple[Span, int]]:
    hits = inputs.recall.hits if inputs.recall and text == message.full_text else ()
    spans = (hit.span for hit in hits if hit.position == message.position and hit.score >= hits[0].score / 2)
    return ((span, excerpt_tokens(message, span, inputs.count)) for span in spans)


def _said_in(inputs: PlanInput, text: str) -> Iterator[tuple[Span, int]]:
    """Where the text quotes the user, and then the assistant. The newest come first."""
    spoken = [m for m in reversed(inputs.quoted) if (m.opens_turn or m.role == "assistant") and m.said.strip()]
    for message in sorted(spoken, key=lambda message: not message.opens_turn)[:_MOST_SOUGHT]:
        words = message.said.strip()
        if (start := text.find(words[:_RECOGNISED_BY])) >= 0:
            # The client's label for the speaker stands on the same line.
            span = max(text.rfind("\n", 0, start) + 1, start - _RECOGNISED_BY), start + len(words)
            yield span, inputs.count(text[slice(*span)]) + _GAP_TOKENS
