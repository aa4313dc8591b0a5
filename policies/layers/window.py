"""The messages that are sent as messages: those after the cut, the one that began the cut turn, and documents."""

from bisect import bisect_left
from operator import attrgetter

from msgspec import Struct

from policies.dialects.base import Content
from policies.dialects.content import RemoveMedia, RemoveReasoning, SetText
from policies.layers.adaptation import Shown
from policies.layers.plan_input import PlanInput
from policies.layers.tool_results import shown
from policies.text.reasons import because
from policies.text.tokens import clip
from policies.thread.checkpoint import Checkpoint
from policies.thread.excerpts import with_gaps
from policies.thread.messages import Message
from policies.thread.steps import opener

_GAP_TOKENS = 12


class Window(Struct, frozen=True):
    messages: list[Message]
    changes: dict[int, Shown]
    """By position, the messages that are not sent in the client's own form, or that this model counts differently."""
    cut: int = 0
    brought: frozenset[int] = frozenset()
    """The user's documents. The budget has stretched to pay for them, so they count for nothing here."""

    @property
    def shortened(self) -> dict[int, Shown]:
        return {position: form for position, form in self.changes.items() if form.reason}

    def content(self, message: Message) -> Content:
        """As it is sent, but for the blocks that are put in front of it."""
        return self.changes.get(message.position, message).content

    def size(self, message: Message) -> int:
        return 0 if message.position in self.brought else self.changes.get(message.position, message).tokens

    def place(self, position: int) -> int:
        """How many of the messages are before this position."""
        return bisect_left(self.messages, position, key=attrgetter("position"))

    def tokens(self, end: int | None = None) -> int:
        """Of the messages before position `end`."""
        held = self.messages
        if end is not None:
            held = held[: self.place(end)]
        if self.changes or self.brought or len(held) < 2:
            return sum(map(self.size, held))
        # Only the first may stand apart from the rest.
        return held[0].tokens + held[1].tokens + held[-1].total - held[1].total

    @property
    def turns(self) -> int:
        return self.messages[-1].turn - max(self.messages[0].turn, 1) + 1 if self.messages else 0

    @property
    def carrier(self) -> int:
        """The user message that takes the blocks which change at a cut. Documents before it stay cached."""
        asked = self.messages[-1].asked
        candidates = (m.position for m in self.messages if m.opens_turn)
        return next(at for at in candidates if at not in self.brought or at == asked or at >= self.cut)


def kept_before(inputs: PlanInput, cut: int) -> set[int]:
    """The positions of the messages that stay although they lie before the cut."""
    first = opener(inputs.thread, cut)
    return {position for position in inputs.brought if position < cut} | ({first.position} if first else set())


def window_at(inputs: PlanInput, checkpoint: Checkpoint) -> Window:
    thread = inputs.thread
    messages = [*(thread[at] for at in sorted(kept_before(inputs, checkpoint.cut))), *thread[checkpoint.cut :]]
    changes = {}
    if inputs.policy.tool_results and messages and thread[-1].bulky >= messages[0].position:
        whole = {thread[-1].asked, *inputs.brought}
        for message in messages:
            if (message.is_result or message.has_media) and message.position not in whole:
                form = shown(inputs, message, message.position < checkpoint.stubbed)
                if form.content.edits:
                    changes[message.position] = form
    if inputs.adaptation.is_needed:
        for message in messages:
            if message.has_media or message.role == "assistant":
                plain = changes.get(message.position) or Shown.of(message)
                if (form := inputs.adapted(message, plain)) != plain:
                    changes[message.position] = form
    return Window(messages, changes, checkpoint.cut, inputs.brought)


def abridged(inputs: PlanInput, message: Message, tokens: int) -> Shown:
    """A message of the previous exchange within `tokens`.

    Its reasoning goes first, then its attachments. Of its text, the passages that the new turn is about stay, with the
    start and the end.
    """
    count, text = inputs.count, message.said
    content = (message.content.edited(SetText(text)) if text != message.text else message.content).edited(
        RemoveReasoning()
    )
    if message.has_media and content.tokens(count) > tokens:
        content = content.edited(RemoveMedia())
        text = content.text if message.role == "user" else text
    if content.tokens(count) > tokens:
        room = tokens - content.edited(SetText("")).tokens(count)
        spans, left = [], room // 2
        hits = inputs.recall.hits if inputs.recall and text == message.full_text else ()
        for hit in (hit for hit in hits if hit.position == message.position and hit.score >= hits[0].score / 2):
            if hit.tokens <= left:
                spans.append(hit.span)
                left -= hit.tokens
        left += room // 2 - _GAP_TOKENS
        head, tail = clip(text, left * 2 // 3, count), clip(text, left // 3, count, tail=True)
        kept = [(0, len(head)), *spans, (len(text) - len(tail), len(text))]
        content = content.edited(SetText(with_gaps(text, kept)))
    return Shown.counted(content, count, because("too_large"))
