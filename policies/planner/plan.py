"""The one planner, for serving, preview, replay and evaluation. The same input always gives the same plan.

It cuts nothing until the history outgrows the budget. Between cuts it only appends, so the provider's cache holds.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from policies.candidates import Section
from policies.dialects.content import Edit
from policies.layers.base import Context, Layer
from policies.layers.plan_input import PlanInput
from policies.planner.binding import binding_after, without_stale_thinking
from policies.planner.cuts import cut_to, start_of_last_turns
from policies.planner.draft import Draft, draft, squeezed
from policies.planner.past import basis_of, has_recovered, progress_of, with_past
from policies.planner.render import RenderedBlock, edits_for, place_blocks
from policies.planner.space import Space, space_for
from policies.planner.timing import MOST_KEPT, Timing, timing_of
from policies.planner.window import Window
from policies.text.jsontext import Json
from policies.text.reasons import Explanation, because
from policies.text.tokens import REQUEST_FRAMING
from policies.thread.adaptation import surcharge
from policies.thread.binding import Binding
from policies.thread.checkpoint import Checkpoint


class Plan(Struct, frozen=True, dict=True):
    """Which of the thread's messages are sent, and the edits that the dialect is to make to them."""

    inputs: PlanInput
    context: Context
    window: Window
    edits: dict[int, tuple[Edit, ...]]
    """By position."""
    blocks: list[RenderedBlock]
    sections: list[Section]
    """What each layer added, or why it added nothing."""
    checkpoint: Checkpoint | None
    """The cut in force, if any. The commit stores it if it is new."""
    tokens: dict[str, int]
    """By source."""
    gave_way: bool
    """A layer got less than it was due, because the newest step needed the room."""
    timing: Callable[[], Timing]
    """Says when the next cut will come. It is worked out only if it is needed."""
    binding: Binding | None = None
    """What this request shows to a model that binds its thinking."""

    @cached_property
    def messages(self) -> list[Json]:
        """The system prompt, then the window. A message that has no edits is the client's own object."""
        window = self.window.messages
        raws = [message.raw for message in window]
        for position, edits in self.edits.items():
            place = self.window.place(position)
            raws[place] = window[place].content.dialect.edited(raws[place], edits)
        return [*(message.raw for message in self.inputs.system), *raws]

    @property
    def total(self) -> int:
        return sum(self.tokens.values())

    @property
    def is_cut(self) -> bool:
        """Whether any message is left out or shortened."""
        return len(self.window.messages) < len(self.inputs.thread) - self.inputs.start or bool(self.window.shortened)

    @property
    def offers_recall(self) -> bool:
        return self.inputs.reserved > 0

    @property
    def next_cut(self) -> int:
        """Where the next cut is likely to fall, or 0 if none is near."""
        settings = self.inputs.policy.window
        if settings is None or not self.inputs.thread or not self.timing().is_near:
            return 0
        if not self.inputs.thread[-1].awaits_reply:
            return len(self.inputs.thread)
        return start_of_last_turns(self.inputs.thread, settings.turns - 1 if settings.turns else 2)

    @property
    def made_cut(self) -> bool:
        return self.checkpoint is not None and self.checkpoint is not self.inputs.checkpoint

    @property
    def chose_past_anew(self) -> bool:
        """It made a cut that kept no section of an earlier one."""
        earlier = self.inputs.checkpoint.sections if self.inputs.checkpoint else ()
        return self.made_cut and not any(section in earlier for section in self.sections)


def plan(inputs: PlanInput) -> Plan:
    """A request gets the gateway's tool, and room for its answers, only if there is something to ask for."""
    space, tool = space_for(inputs), inputs.own_tool
    if inputs.policy.window is None or not inputs.thread:
        whole: Draft | None = draft(space, Checkpoint())
    else:
        whole = _uncut(space)
    has_more = any(section.has_more for section in space.fixed)
    if whole and not (tool and (whole.window.shortened or has_more)):
        return _finished(space, whole)
    if tool and (room := min(int(tool.share * space.free), tool.max_tokens)) >= tool.min_tokens:
        less = space_for(replace(inputs, reserved=tool.tokens + room))
        made = _finished(less, fits) if has_more and whole and (fits := _uncut(less)) else _cut(less)
        if (made.is_cut or has_more) and inputs.budget - made.total - tool.tokens >= tool.min_tokens:
            return replace(made, tokens=made.tokens | {tool.name: tool.tokens})
    return _finished(space, whole) if whole else _cut(space)


def may_be_cut(inputs: PlanInput) -> bool:
    """False when the whole thread is sure to be sent, so that there is no point in searching it."""
    settings, thread = inputs.policy.window, inputs.thread
    if settings is None or not thread:
        return False
    if inputs.checkpoint or (settings.turns and thread[-1].turn > settings.turns):
        return True
    space = space_for(inputs)
    room = space.free - sum(layer.cap(space.free) for layer in space.layers.all if _adds_to_any_request(layer))
    if inputs.adaptation.patches and thread[-1].last_result_or_media >= 0:
        room -= sum(surcharge(message, inputs.count) for message in thread if message.has_media)
    return _history_tokens(inputs) > min(room, settings.tokens or room)


def _adds_to_any_request(layer: Layer[Any]) -> bool:
    return not (layer.is_fixed or layer.quotes_thread or layer.lasts == "cut")


def _history_tokens(inputs: PlanInput) -> int:
    return inputs.thread[-1].total - sum(inputs.thread[position].tokens for position in inputs.user_documents)


def _uncut(space: Space) -> Draft | None:
    """The whole history, if that fits."""
    inputs, settings = space.inputs, space.inputs.policy.window
    if settings and settings.turns and inputs.thread[-1].turn > settings.turns + settings.slack:
        return None
    # What is added for one turn comes and goes, and a cut that came and went with it would break the cache.
    for_turn = sum(space.room(layer) for layer in space.layers.lasting["turn"] if not layer.quotes_thread)
    if inputs.checkpoint and _history_tokens(inputs) + for_turn > space.free:
        return None
    whole = draft(space, Checkpoint())
    return None if _excess(space, whole) else whole


def _cut(space: Space) -> Plan:
    inputs = space.inputs
    chosen = _choose(space)
    if chosen.window.lasting and chosen.tokens > space.free and inputs.binding:
        return _cut(space_for(replace(inputs, binding=replace(inputs.binding, blocks=()))))
    if chosen.tokens > space.free and inputs.policy.window:
        chosen = squeezed(space, chosen)
    return _finished(space, chosen)


def _choose(space: Space) -> Draft:
    inputs, thread, settings = space.inputs, space.inputs.thread, space.inputs.policy.window
    stored = inputs.checkpoint or Checkpoint()
    has_caught_up = thread[-1].awaits_reply and (_has_caught_up(space, stored) or has_recovered(space, stored))
    if stored.reach and (stored.basis != basis_of(inputs) or has_caught_up):
        stored = with_past(space, stored, stored)
    current = draft(space, stored)
    if settings is None:
        return current
    if settings.turns and current.window.turns > settings.turns + settings.slack:
        cut = start_of_last_turns(thread, settings.turns)
        current = _moved(space, current, cut, stored.stubbed, because("past_turns", settings.turns))
    timing = timing_of(space, current)
    if reason := _excess(space, current) or timing.reason:
        current = _moved(space, current, *cut_to(space, current.checkpoint, timing.target), reason)
    # A cut adds to the past and leaves more to search, which can take the room that it made.
    for leeway in (MOST_KEPT, 0):
        if reason := _excess(space, current):
            kept = sum(step.tokens for section in (*current.prefix, *current.fresh) for step in section.steps)
            target = int(leeway * (space.free - current.added - kept))
            current = _moved(space, current, *cut_to(space, current.checkpoint, target), reason)
    return current


def _has_caught_up(space: Space, stored: Checkpoint) -> bool:
    """Whether a layer's background work was behind at the cut, and has since reached it. That is worth a cache miss."""
    return any(
        then < now == stored.cut for then, now in zip(stored.progress, progress_of(space, stored.cut), strict=False)
    )


def _excess(space: Space, candidate: Draft) -> Explanation:
    """Why the draft has too many tokens; empty if it has not."""
    window = space.inputs.policy.window
    if candidate.tokens > space.free:
        return because("budget_reached")
    if window and window.tokens and candidate.window_tokens > window.tokens:
        return because("past_tokens", window.tokens)
    return ""


def _moved(space: Space, current: Draft, cut: int, stubbed: int, reason: Explanation) -> Draft:
    if (cut, stubbed) == (current.checkpoint.cut, current.checkpoint.stubbed):
        return current
    thread = space.inputs.thread
    moved = Checkpoint(thread[max(cut, stubbed) - 1].id, cut, stubbed, len(thread), reason)
    return draft(space, with_past(space, moved, space.inputs.checkpoint or Checkpoint()))


def _finished(space: Space, chosen: Draft) -> Plan:
    inputs, window = space.inputs, chosen.window
    blocks = place_blocks(space, window, chosen.prefix, chosen.fresh)
    binding = binding_after(inputs, inputs.binding, window, blocks) if inputs.binding else None
    if binding and inputs.adaptation.strips_stale and binding.stale > inputs.adaptation.stale_before:
        window = without_stale_thinking(inputs, window, binding.stale)
    documents = sum(inputs.thread[position].tokens for position in inputs.user_documents)
    held = chosen.window_tokens if window is chosen.window else window.tokens()
    tokens = {"system": inputs.system[-1].total if inputs.system else 0, "tools": inputs.tools}
    tokens["window"] = held + documents + REQUEST_FRAMING
    sections = [*space.fixed, *chosen.prefix, *chosen.fresh]
    for section in sections:
        steps = min(section.size - section.tokens, tokens["window"] - REQUEST_FRAMING)
        tokens[section.layer] = tokens.get(section.layer, 0) + section.tokens + steps
        tokens["window"] -= steps
    return Plan(
        inputs=inputs,
        context=chosen.context,
        window=window,
        edits=edits_for(window, blocks, apart=inputs.cache.needs_marks),
        blocks=blocks,
        sections=sections,
        checkpoint=chosen.checkpoint if chosen.checkpoint.reach else None,
        tokens={source: spent for source, spent in tokens.items() if spent},
        gave_way=chosen.gave_way,
        timing=partial(timing_of, space, chosen),
        binding=binding,
    )
