"""The messages that are sent as messages: those after the cut, and the few before it that have to stay."""

from bisect import bisect_left
from operator import attrgetter

from msgspec import Struct

from policies.dialects.dialect import Content
from policies.layers.adaptation import Shown
from policies.layers.plan_input import PlanInput
from policies.layers.tool_results import shown
from policies.layers.working_state import with_state
from policies.thread.binding import SentBlock
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import Message
from policies.thread.steps import never_cut


class Window(Struct, frozen=True):
    messages: list[Message]
    changes: dict[int, Shown]
    """By position, the messages that are not sent in the client's own form, or that this model counts differently."""
    cut: int = 0
    brought: frozenset[int] = frozenset()
    """The user's documents. The budget has stretched to pay for them, so they count for nothing here."""
    lasting: tuple[SentBlock, ...] = ()
    """The blocks of earlier turns that are still sent."""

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
        lasting = sum(block.tokens for block in self.lasting)
        if self.changes or self.brought or len(held) < 2 or held[1].position < self.cut:
            return lasting + sum(map(self.size, held))
        # Only the first stands apart from the rest.
        return lasting + held[0].tokens + held[1].tokens + held[-1].total - held[1].total

    @property
    def turns(self) -> int:
        held = self.messages[self.place(self.cut) :]
        return held[-1].turn - max(held[0].turn, 1) + 1 if held else 0

    @property
    def carrier(self) -> int:
        """The user message that takes the blocks which change at a cut.

        Documents before it stay cached. It follows any compaction, since a provider reads nothing before one.
        """
        last = self.messages[-1]
        compacted = max((m.position for m in self.messages if m.content.compacts), default=0) if last.state >= 0 else 0
        candidates = (m.position for m in self.messages if m.opens_turn and m.position >= compacted)
        return next((at for at in candidates if at not in self.brought or at >= self.cut), last.asked)


def kept_before(inputs: PlanInput, cut: int) -> set[int]:
    """The positions of the messages that stay although they lie before the cut."""
    return {position for position in inputs.brought if position < cut} | never_cut(inputs.thread, cut)


def window_at(inputs: PlanInput, checkpoint: Checkpoint) -> Window:
    thread, cut = inputs.thread, max(checkpoint.cut, inputs.start)
    messages = [*(thread[at] for at in sorted(kept_before(inputs, cut))), *thread[cut:]]
    changes = {}
    if inputs.policy.tool_results and messages and thread[-1].bulky >= messages[0].position:
        whole = {thread[-1].asked, *inputs.brought}
        for message in messages:
            if (message.is_result or message.has_media) and message.position not in whole:
                form = shown(inputs, message, message.position < checkpoint.reach)
                if inputs.policy.working_state and checkpoint.reach:
                    form = with_state(inputs, checkpoint, message, form)
                if form.content.edits:
                    changes[message.position] = form
    if inputs.adaptation.is_needed:
        for message in messages:
            if message.has_media or message.role == "assistant":
                plain = changes.get(message.position) or Shown.of(message)
                if (form := inputs.adapted(message, plain)) != plain:
                    changes[message.position] = form
    is_unmoved = checkpoint is inputs.checkpoint or not (inputs.checkpoint or checkpoint.reach)
    lasting = inputs.binding.blocks if inputs.binding and is_unmoved else ()
    return Window(messages, changes, cut, inputs.brought, tuple(b for b in lasting if b.position >= cut))
