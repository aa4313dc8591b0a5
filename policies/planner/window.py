"""The messages that are sent as messages: those after the cut, and the few before it that stay."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from policies.candidates import Section, Step
from policies.dialects.dialect import Content
from policies.layers.base import OPENING_TOKENS, Context
from policies.planner.abridging import abridged
from policies.planner.space import Space
from policies.thread.adaptation import Shown
from policies.thread.binding import SentBlock
from policies.thread.messages import Message, Thread, tokens_between
from policies.thread.steps import never_cut, reply_before, step_of


class Window(Struct, frozen=True):
    messages: Thread
    changes: dict[int, Shown]
    """By position, the messages that are not sent in the client's own form, or that this model counts differently."""
    cut: int = 0
    user_documents: frozenset[int] = frozenset()
    """The budget has stretched to pay for these, so they count for nothing here."""
    lasting: tuple[SentBlock, ...] = ()
    """The blocks of earlier turns that are still sent."""

    @property
    def shortened(self) -> dict[int, Shown]:
        return {position: form for position, form in self.changes.items() if form.reason}

    def content(self, message: Message) -> Content:
        """As it is sent, but for the blocks that are put in front of it."""
        return self.changes.get(message.position, message).content

    def size(self, message: Message) -> int:
        return 0 if message.position in self.user_documents else self.changes.get(message.position, message).tokens

    def place(self, position: int) -> int:
        """How many of the messages are before this position."""
        if self.messages and position >= self.cut:
            # From the cut on, no message is missing.
            return len(self.messages) - max(self.messages[-1].position + 1 - position, 0)
        return bisect_left(self.messages, position, key=attrgetter("position"))

    def tokens(self, end: int | None = None) -> int:
        """Of the messages before position `end`."""
        held = self.messages if end is None else self.messages[: self.place(end)]
        lasting, first = sum(block.tokens for block in self.lasting), self.place(self.cut)
        if self.changes or self.user_documents or first >= len(held):
            return lasting + sum(map(self.size, held))
        return lasting + sum(message.tokens for message in held[:first]) + tokens_between(held[first], held[-1])

    @property
    def turns(self) -> int:
        held = self.messages[self.place(self.cut) :]
        return held[-1].turn - max(held[0].turn, 1) + 1 if held else 0

    @property
    def carrier(self) -> int:
        """The user message that takes the cached blocks: the first, so that they stay cached when old steps change.

        Documents before it stay cached. It follows any compaction, since a provider reads nothing before one.
        """
        last = self.messages[-1]
        compacted = max((m.position for m in self.messages if m.content.compacts), default=0) if last.state >= 0 else 0
        opens = self.messages[min(self.place(self.cut), len(self.messages) - 1)].turn_start
        start = max(compacted, min(opens, max(self.user_documents, default=0)))
        candidates = (m.position for m in self.messages[self.place(start) :] if m.opens_turn)
        return next((at for at in candidates if at not in self.user_documents or at >= self.cut), last.turn_start)


def context_at(space: Space, cut: int, stubbed: int, sections: Iterable[Section] = ()) -> Context:
    """What a layer knows under this cut, with these sections chosen."""
    inputs, sections = space.inputs, tuple(sections)
    cut = max(cut, inputs.start)
    kept: dict[int, int | None] = {}
    for position in never_cut(inputs.thread, cut) if cut else ():
        message = inputs.thread[position]
        is_old = (message.is_result or message.has_media) and position != inputs.thread[-1].turn_start
        kept[position] = 0 if is_old else None
    kept |= {position: None for position in inputs.user_documents if position < max(cut, stubbed)}
    for step in (step for section in sections for step in section.steps if step.position is not None):
        limit = kept.get(step.position or 0, 0)
        kept[step.position or 0] = None if limit is None or step.limit is None else max(limit, step.limit)
    return replace(space.context, cut=cut, stubbed=stubbed, kept=kept, sections=sections)


def window_at(space: Space, context: Context, lasting: tuple[SentBlock, ...] = ()) -> Window:
    inputs, thread, cut = space.inputs, context.thread, context.cut
    messages = [*(thread[at] for at in sorted(context.kept) if at < cut), *thread[cut:]]
    has_forms = bool(messages and space.layers.forming) and thread[-1].last_result_or_media >= messages[0].position
    changes = {}
    for message in messages if has_forms or inputs.adaptation.is_needed else messages[: len(context.kept)]:
        limit = context.kept.get(message.position, 0 if message.position < context.reach else None)
        form = form_of(space, context, message, limit)
        if form is not None and (form.content.edits or form.tokens != message.tokens):
            changes[message.position] = form
    return Window(messages, changes, cut, inputs.user_documents, lasting)


def form_of(space: Space, context: Context, message: Message, limit: int | None) -> Shown | None:
    """How the message is sent within `limit`, which is as in `Step`. None if that is sure to be as it came."""
    inputs, form = space.inputs, None
    is_untouched = message.position == inputs.thread[-1].turn_start or message.position in inputs.user_documents
    if (message.is_result or message.has_media) and not is_untouched:
        form = Shown.of(message)
        for layer in space.layers.forming:
            form = layer.form(context, message, form, limit)
    elif limit and message.tokens > limit and not (message.calls or message.content.holds_state):
        form = message.latest("abridged", limit, lambda: abridged(inputs, message, limit, about_turn=False))
        for layer in space.layers.forming if message.content.outputs else ():
            form = min(layer.form(context, message, form, limit), form, key=lambda shown: shown.tokens > limit)
    if inputs.adaptation.is_needed and (message.has_media or message.role == "assistant"):
        form = inputs.adapted(message, form or Shown.of(message))
    return form


def size_of(space: Space, context: Context, message: Message, limit: int | None) -> int:
    if message.position in space.inputs.user_documents:
        return 0
    return (form_of(space, context, message, limit) or message).tokens


def step_cost(space: Space, context: Context, step: Step) -> dict[int, tuple[int | None, int]]:
    """By position, each message that is sent for the step's sake: its limit, and what it adds to the window."""
    thread, limits = context.thread, dict[int, int | None]()
    for position in (step.position, *step.along):
        if position >= context.cut:
            continue
        limits |= {at: 0 for at in step_of(thread, position) if at not in limits}
        if (opener := thread[position].turn_start) >= 0:
            limits.setdefault(opener, 0 if thread[opener].has_media else None)
        next_turn = bisect_right(thread, opener, key=attrgetter("turn_start"))
        end = reply_before(thread, next_turn) if next_turn <= context.cut else None
        has_reply = any(thread[at].role == "assistant" for at in step_of(thread, position))
        if end and end.position > opener and not (end.is_result and has_reply):
            # The reply that ended the turn stays only so that the user and the assistant still take turns.
            closing = (at for at in step_of(thread, end.position) if not limits.get(at, 0) and at != step.position)
            limits |= {at: 0 if thread[at].is_result else OPENING_TOKENS for at in closing}
    if step.position < context.reach and step.position >= space.inputs.start:
        limits[step.position] = step.limit

    def added(position: int, limit: int | None) -> int:
        message, is_sent = thread[position], position >= context.cut or position in context.kept
        already = size_of(space, context, message, context.kept.get(position, 0)) if is_sent else 0
        return max(size_of(space, context, message, limit) - already, 0)

    return {at: (limit, added(at, limit)) for at, limit in limits.items() if at >= space.inputs.start}
