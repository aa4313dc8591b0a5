"""What would be sent under one checkpoint: its window, and what each layer gets of the rest."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from policies.candidates import FRESH_LAYERS, Candidates, Selection, select
from policies.layers import knowledge, profile, retrieval, summary, tool_results, transcript, working_state
from policies.layers.abridging import abridged
from policies.layers.adaptation import surcharge
from policies.layers.plan_input import PlanInput
from policies.layers.space import Space
from policies.layers.window import Window, window_at
from policies.planner.budget import divide
from policies.planner.cuts import least_window
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import question
from policies.thread.steps import last_reply, newest_step

OFFERS: dict[str, Callable[[PlanInput, Checkpoint], Candidates]] = {
    "profile": profile.offer,
    "transcript": transcript.offer,
    "summary": summary.offer,
    "tool_results": tool_results.offer,
    "working_state": working_state.offer,
    "retrieval": retrieval.offer,
    "knowledge": knowledge.offer,
}


class Draft(Struct, frozen=True):
    checkpoint: Checkpoint
    window: Window
    window_tokens: int
    selections: dict[str, Selection]
    gave_way: bool = False

    @property
    def added(self) -> int:
        return sum(selection.tokens for selection in self.selections.values())

    @property
    def stable(self) -> int:
        return sum(selection.tokens for name, selection in self.selections.items() if name not in FRESH_LAYERS)

    @property
    def tokens(self) -> int:
        return self.window_tokens + self.added


def draft(space: Space, checkpoint: Checkpoint) -> Draft:
    """The window is taken whole, so a draft may be over the budget. That is the signal to cut."""
    inputs = space.inputs
    policy, count, asked = inputs.policy, inputs.count, question(inputs.thread)
    window = window_at(inputs, checkpoint)
    if asked is None:
        return Draft(checkpoint, window, window.tokens(), {})
    offers = {name: OFFERS[name](inputs, checkpoint) for name in policy.layers if name in OFFERS}

    # The stable block takes no more than its share: what it borrowed would change from turn to turn. The transcript
    # and the working state were sized at the cut, by shares that move with the thread.
    selections = {
        name: select(offer, None if name in ("transcript", "working_state") else space.assured(name), count)
        for name, offer in offers.items()
        if name not in FRESH_LAYERS
    }
    room = space.free - window.size(asked) - sum(selection.tokens for selection in selections.values())

    # The fresh block is sized on the window as it stood when the turn began, so it is the same all through a tool
    # loop. A loop that has already needed a cut keeps all the room that is not promised to others.
    cut_in_loop = checkpoint.made_at > asked.position + 1
    claims = {"window": space.free if cut_in_loop else window.tokens(end=asked.position)}
    shares = {name: space.share(name) for name in policy.layers}
    full: dict[str, Selection] = {}
    for name in filter(offers.__contains__, FRESH_LAYERS):
        offer = offers[name]
        full[name] = select(offer, max(space.cap(name), offer.insists), count)
        claims[name] = full[name].tokens
        if offer.insists:
            # Older messages give way to what the turn is about. The previous exchange does not.
            shares["window"] = least_window(inputs, checkpoint) - window.size(asked)
            shares[name] = max(shares[name], offer.insists)
    order = [name for name in policy.layers if name in claims]
    if policy.window is None:
        room -= claims["window"]
    given = divide(room, {name: claims[name] for name in order}, shares)
    for name in filter(offers.__contains__, FRESH_LAYERS):
        selections[name] = full[name] if given[name] >= claims[name] else select(offers[name], given[name], count)
        if window.lasting:
            selections[name] = _not_yet_shown(inputs, window, selections[name])
    return Draft(checkpoint, window, window.tokens(), selections)


def _not_yet_shown(inputs: PlanInput, window: Window, selection: Selection) -> Selection:
    shown = "".join(inputs.block_texts[block.text_id] for block in window.lasting)
    new = [item for item in selection.kept if item.text not in shown]
    return select(Candidates(new, selection.offer.note, selection.offer.passed), selection.allowed, inputs.count)


def squeezed(space: Space, full: Draft) -> Draft:
    """For a window that cannot be cut further. The layers give way first.

    If that is not enough, the newest results are shortened, or the previous exchange is, or a quoted conversation.
    """
    inputs, window = space.inputs, full.window
    room = space.free - full.window_tokens
    newest, reply = newest_step(inputs.thread), last_reply(inputs.thread)
    if inputs.quoted:
        large, shorten = [m for m in window.messages if m.opens_turn and window.size(m)], abridged
    elif reply is None:
        large, shorten = [m for m in window.messages if m.is_result and m.position >= newest], tool_results.shorten
    else:
        before = (m for m in window.messages if m.position <= reply or m.role == "assistant")
        large, shorten = [m for m in before if window.size(m) and not m.content.holds_state], abridged
    if room >= 0 or not large:
        return _with_layers_within(space, full, room)

    room += sum(map(window.size, large))
    # Past the budget whatever is done, an emptied result would only leave the model unable to go on.
    left = inputs.budget // 4 if room <= 0 else room
    lean = _with_layers_within(space, full, room // (2 if reply is None else 4))
    left -= lean.added
    changes = dict(window.changes)
    for n, message in enumerate(sorted(large, key=window.size)):
        size, allowed = window.size(message), left // (len(large) - n)
        if size > allowed:
            extra = surcharge(message, inputs.count) if inputs.adaptation.patches else 0
            form = inputs.adapted(message, shorten(inputs, message, allowed - extra))
            if form.tokens < size:
                changes[message.position], size = form, form.tokens
        left -= size
    window = replace(window, changes=changes)
    shortened = replace(lean, window=window, window_tokens=window.tokens())
    return _with_layers_within(space, shortened, space.free - shortened.window_tokens)


def _with_layers_within(space: Space, full: Draft, room: int) -> Draft:
    selections, gave_way = dict(full.selections), full.gave_way
    for name in space.inputs.policy.layers:
        if name in selections:
            if selections[name].tokens > room:
                selections[name] = select(selections[name].offer, max(room, 0), space.inputs.count)
                gave_way = gave_way or bool(full.selections[name].kept)
            room -= selections[name].tokens
    return replace(full, selections=selections, gave_way=gave_way)
