"""The one planner, for serving, preview, replay and evaluation. The same input always gives the same plan.

Under the budget it cuts nothing. Over it, it cuts once, deeply, and then only appends until the budget is reached
again, so that the provider's cache holds in between.
"""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from policies.candidates import Selection, select
from policies.dialects.content import Edit
from policies.layers import summary, tool_results, transcript, working_state
from policies.layers.adaptation import surcharge
from policies.layers.plan_input import PlanInput
from policies.layers.recall_tool import LEAST_ROOM
from policies.layers.space import Space, space_for
from policies.layers.window import Window
from policies.planner.binding import binding_after, without_stale_thinking
from policies.planner.cuts import cut_to, start_of_last_turns
from policies.planner.draft import Draft, draft, squeezed
from policies.planner.render import RenderedBlock, edits_for, write_blocks
from policies.text.jsontext import Json
from policies.text.reasons import Explanation, because
from policies.text.tokens import REQUEST_FRAMING
from policies.thread.binding import Binding
from policies.thread.checkpoint import Checkpoint


class Plan(Struct, frozen=True, dict=True):
    """Which of the thread's messages are sent, and the edits that the dialect is to make to them."""

    inputs: PlanInput
    window: Window
    edits: dict[int, tuple[Edit, ...]]
    """By position."""
    blocks: list[RenderedBlock]
    selections: dict[str, Selection]
    checkpoint: Checkpoint | None
    """The cut in force, if any."""
    tokens: dict[str, int]
    """By source."""
    high_water: int
    low_water: int
    gave_way: bool
    """A layer got less than it was due, because the newest step needed the room."""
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
        return "recall_tool" in self.tokens

    @property
    def made_cut(self) -> bool:
        return self.checkpoint is not None and self.checkpoint is not self.inputs.checkpoint


def plan(inputs: PlanInput) -> Plan:
    """A request gets the recall tool, and room for its answers, only if something in it is cut."""
    if not (inputs.recall_tool and (settings := inputs.policy.recall_tool)):
        return _plan(inputs)
    space = space_for(inputs)
    if (not inputs.checkpoint or _might_fit_whole(space)) and not (whole := _plan(inputs)).is_cut:
        return whole
    room = min(int(settings.share * space.free), settings.max_tokens)
    made = _plan(replace(inputs, reserved=inputs.recall_tool + room))
    if min(inputs.budget - made.total - inputs.recall_tool, room) < LEAST_ROOM:
        return _plan(inputs)
    return replace(made, tokens=made.tokens | {"recall_tool": inputs.recall_tool})


def _plan(inputs: PlanInput) -> Plan:
    space = space_for(inputs)
    chosen = _choose(space)
    if chosen.window.lasting and chosen.tokens > space.free and inputs.binding:
        return _plan(replace(inputs, binding=replace(inputs.binding, blocks=())))
    if chosen.tokens > space.free and inputs.policy.window and inputs.thread:
        chosen = squeezed(space, chosen)
    selections = space.standing | chosen.selections
    items = (item for selection in selections.values() for item in selection.kept)
    blocks = write_blocks(inputs, chosen.window, items)
    binding = binding_after(inputs, inputs.binding, chosen.window, blocks) if inputs.binding else None
    if binding and inputs.adaptation.strips_stale and binding.stale > inputs.adaptation.stale_before:
        window = without_stale_thinking(inputs, chosen.window, binding.stale)
        chosen = replace(chosen, window=window, window_tokens=window.tokens())
    brought = sum(inputs.thread[position].tokens for position in inputs.brought)
    tokens = {
        "system": inputs.system[-1].total if inputs.system else 0,
        "tools": inputs.tools,
        "window": chosen.window_tokens + brought + REQUEST_FRAMING,
        **{source: selection.tokens for source, selection in selections.items()},
    }
    return Plan(
        inputs=inputs,
        window=chosen.window,
        edits=edits_for(chosen.window, blocks),
        blocks=blocks,
        selections=selections,
        checkpoint=chosen.checkpoint if chosen.checkpoint.reach else None,
        tokens={source: spent for source, spent in tokens.items() if spent},
        high_water=space.high_water(chosen.stable, uncut=not chosen.checkpoint.reach),
        low_water=space.low_water(chosen.stable, chosen.window.messages),
        gave_way=chosen.gave_way,
        binding=binding,
    )


def may_be_cut(inputs: PlanInput) -> bool:
    """False when the whole thread is sure to be sent, so that there is no point in searching it."""
    policy, thread = inputs.policy, inputs.thread
    if policy.window is None or not thread:
        return False
    if inputs.checkpoint or (policy.window.turns and thread[-1].turn > policy.window.turns):
        return True
    space = space_for(inputs)
    room = space.free - sum(space.cap(name) for name in ("knowledge", "profile") if name in policy.layers)
    if inputs.adaptation.patches and thread[-1].bulky >= 0:
        room -= sum(surcharge(message, inputs.count) for message in thread if message.has_media)
    return _history_tokens(inputs) > min(room, policy.window.tokens or room)


def _history_tokens(inputs: PlanInput) -> int:
    return inputs.thread[-1].total - sum(inputs.thread[position].tokens for position in inputs.brought)


def _choose(space: Space) -> Draft:
    inputs = space.inputs
    policy, thread, stored = inputs.policy, inputs.thread, inputs.checkpoint
    if policy.window is None or not thread:
        return draft(space, Checkpoint())

    # Documents come and go with the question, and a cut that came and went with them would break the cache.
    if stored and not policy.knowledge and _might_fit_whole(space):
        whole = draft(space, Checkpoint())
        if not _excess(space, whole):
            return whole

    current = draft(space, stored or Checkpoint())
    if policy.window.turns and current.window.turns > policy.window.turns + policy.window.slack:
        cut = start_of_last_turns(thread, policy.window.turns)
        current = _moved(space, current, cut, current.checkpoint.stubbed, because("past_turns", policy.window.turns))
    if reason := _excess(space, current) or _crowds_retrieval(space, current):
        current = _moved(
            space,
            current,
            *cut_to(inputs, current.checkpoint, space.low_water(current.stable, current.window.messages)),
            reason,
        )
    elif current.checkpoint is stored and _summary_caught_up(inputs, stored):
        current = _redrafted(space, replace(stored, made_at=len(thread)))

    # A cut adds to the summary and leaves more to retrieve, which can take the room that it made.
    for leeway in (0.75, 0):
        if reason := _excess(space, current):
            target = int(leeway * (space.free - current.added))
            current = _moved(space, current, *cut_to(inputs, current.checkpoint, target), reason)
    return current


def _might_fit_whole(space: Space) -> bool:
    policy, last = space.inputs.policy, space.inputs.thread[-1]
    if policy.window and policy.window.turns and last.turn > policy.window.turns + policy.window.slack:
        return False
    return _history_tokens(space.inputs) <= space.free or bool(policy.tool_results and policy.tool_results.rewrites)


def _excess(space: Space, candidate: Draft) -> Explanation:
    """Why the draft has too many tokens; empty if it has not."""
    window = space.inputs.policy.window
    if candidate.tokens > space.free:
        return because("budget_reached")
    if window and window.tokens and candidate.window_tokens > window.tokens:
        return because("past_tokens", window.tokens)
    return ""


def _crowds_retrieval(space: Space, candidate: Draft) -> Explanation:
    """Once there is a past to search, most of retrieval's share is kept free, so that few questions force a cut."""
    thread = space.inputs.thread
    if not (candidate.checkpoint.cut and space.assured("retrieval") and thread[-1].awaits_reply):
        return ""
    held = candidate.stable + candidate.window_tokens - candidate.window.size(thread[-1])
    return because("retrieval_crowded") if held > space.free - space.for_retrieval(candidate.stable) * 2 // 3 else ""


def _summary_caught_up(inputs: PlanInput, checkpoint: Checkpoint) -> bool:
    """Rules alone stood in at the cut, and the model has since covered it. That is worth one cache miss."""
    return checkpoint.summarised < checkpoint.cut <= inputs.summary.covered and inputs.thread[-1].awaits_reply


def _moved(space: Space, current: Draft, cut: int, stubbed: int, reason: Explanation) -> Draft:
    if (cut, stubbed) == (current.checkpoint.cut, current.checkpoint.stubbed):
        return current
    thread = space.inputs.thread
    return _redrafted(space, Checkpoint(thread[max(cut, stubbed) - 1].id, cut, stubbed, len(thread), reason))


def _redrafted(space: Space, checkpoint: Checkpoint) -> Draft:
    inputs, cut = space.inputs, checkpoint.cut
    if inputs.policy.transcript:
        room = space.for_transcript()
        if room < space.assured("summary") // 2 and "share" not in inputs.policy.transcript.model_fields_set:
            # Written shares have left it next to nothing, so it takes what the summary does not need.
            notes = replace(checkpoint, entries=summary.freeze(inputs, checkpoint, space.assured("summary")))
            spare = space.assured("summary") - select(summary.offer(inputs, notes), None, inputs.count).tokens
            room = min(room + spare, space.cap("transcript"))
        checkpoint = replace(checkpoint, transcript=transcript.freeze(inputs, cut, room))
    if inputs.policy.summary:
        entries = summary.freeze(inputs, checkpoint, space.assured("summary"))
        checkpoint = replace(checkpoint, entries=entries, summarised=min(cut, inputs.summary.covered))
    in_view = ""
    if inputs.policy.working_state:
        stable = sum(entry.tokens for entry in checkpoint.entries) + space.assured("tool_results") // 2
        stable += sum(item.tokens for item in transcript.offer(inputs, checkpoint).items)
        checkpoint = replace(
            checkpoint, state=working_state.freeze(inputs, checkpoint, *space.for_working_state(stable))
        )
        in_view = "\n".join(item.text for item in working_state.offer(inputs, checkpoint).items)
    if inputs.checkpoint and inputs.checkpoint.cut == cut:
        # Stubs alone need not change the first message, which the provider has cached.
        checkpoint = replace(checkpoint, references=inputs.checkpoint.references)
    elif inputs.policy.tool_results:
        references = tool_results.references(inputs, cut, space.assured("tool_results"), in_view)
        checkpoint = replace(checkpoint, references=references)
    return draft(space, checkpoint)
