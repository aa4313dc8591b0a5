"""What would be sent under one checkpoint: its window, and what each layer gets of the rest."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from policies.candidates import Item, Section
from policies.layers.base import Context
from policies.planner.abridging import abridged, without_middle
from policies.planner.budget import divide
from policies.planner.cuts import least_window
from policies.planner.past import packed, past_within, section_of
from policies.planner.space import Space
from policies.planner.window import Window, context_at, form_of, window_at
from policies.thread.adaptation import Shown, surcharge
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import Message
from policies.thread.steps import last_reply, newest_step


class Draft(Struct, frozen=True):
    checkpoint: Checkpoint
    context: Context
    window: Window
    window_tokens: int
    prefix: Sequence[Section] = ()
    """The sections that go in the cached prefix, in their order."""
    fresh: Sequence[Section] = ()
    """Those that last for this turn."""
    gave_way: bool = False

    @property
    def stable(self) -> int:
        return sum(section.tokens for section in self.prefix)

    @property
    def added(self) -> int:
        return self.stable + sum(section.tokens for section in self.fresh)

    @property
    def tokens(self) -> int:
        return self.window_tokens + self.added


def draft(space: Space, checkpoint: Checkpoint, rooms: Mapping[str, int] | None = None) -> Draft:
    """The window is taken whole, so a draft may be over the budget. That is the signal to cut.

    `rooms` limits each layer, for a window that cannot be cut any further.
    """
    inputs = space.inputs
    past = checkpoint.sections if rooms is None else past_within(space, checkpoint, rooms)
    context = context_at(space, checkpoint.cut, checkpoint.stubbed, past)
    is_unmoved = checkpoint is inputs.checkpoint or not (inputs.checkpoint or checkpoint.reach)
    sent_before = inputs.binding.blocks if inputs.binding and is_unmoved else ()
    window = window_at(space, context, tuple(block for block in sent_before if block.position >= context.cut))
    if context.question is None:
        return Draft(checkpoint, context, window, window.tokens())

    # These take no more than their share, since what they borrowed would change from turn to turn.
    standing = [
        section_of(space, layer, context, space.room(layer) if rooms is None else rooms[layer.name])
        for layer in space.layers.lasting["request"]
    ]
    prefix = [*standing, *past, *_footers(space, context)]
    context = replace(context, sections=prefix) if standing else context
    made = Draft(checkpoint, context, window, window.tokens(), prefix)
    fresh = _fresh(space, made, rooms)
    if any(section.steps for section in fresh):
        context = context_at(space, checkpoint.cut, checkpoint.stubbed, [*prefix, *fresh])
        window = window_at(space, context, window.lasting)
        made = replace(made, context=context, window=window, window_tokens=window.tokens())
    return replace(made, fresh=fresh)


def _footers(space: Space, context: Context) -> list[Section]:
    layers = space.layers.lasting["cut"] if context.sections else ()
    lines = [(layer.name, layer.footer(context)) for layer in layers]

    def section(name: str, line: str) -> Section:
        line = context.wording.escaped(line)
        return Section(name, text=f"{line}\n\n", tokens=context.count(line) + 2)

    first = context.thread[0]
    return [
        first.latest(("footer", name), (line, context.wording), partial(section, name, line))
        for name, line in lines
        if line
    ]


def _fresh(space: Space, made: Draft, rooms: Mapping[str, int] | None) -> list[Section]:
    """They are sized on the window as it stood when the turn began, so they are the same all through a tool loop."""
    inputs, context, window = space.inputs, made.context, made.window
    asked, layers = inputs.thread[inputs.thread[-1].turn_start], space.layers.lasting["turn"]
    shown = "".join(inputs.block_texts[block.text_id] for block in window.lasting)

    def section(n: int, room: int, *, may_insist: bool = False) -> tuple[Section, int]:
        offer = space.offer(layers[n], context, room)
        if shown:
            offer = replace(offer, items=(i for i in offer.items if not (isinstance(i, Item) and i.text in shown)))
        return packed(space, layers[n], context, offer, max(room, offer.min_tokens * may_insist)), offer.min_tokens

    if rooms is not None:
        return [section(n, rooms[layer.name])[0] for n, layer in enumerate(layers)]
    full = [section(n, layer.cap(space.free), may_insist=True) for n, layer in enumerate(layers)]
    if not any(wanted.size for wanted, _ in full):
        return [wanted for wanted, _ in full]
    # A loop that has already needed a cut keeps all the room that is not promised to others.
    has_cut_in_loop = made.checkpoint.made_at > asked.position + 1
    claims = {"window": space.free if has_cut_in_loop else window.tokens(end=asked.position)}
    shares = {"window": space.for_window}
    for layer, (wanted, least) in zip(layers, full, strict=True):
        claims[layer.name], shares[layer.name] = wanted.size, max(space.room(layer), least)
        if least:
            # Older messages give way to what the turn is about. The previous exchange does not.
            shares["window"] = least_window(space, made.checkpoint) - window.size(asked)
    room = space.free - window.size(asked) - made.stable - (0 if inputs.policy.window else claims["window"])
    given = divide(room, {name: claims[name] for name in inputs.policy.layer_settings if name in claims}, shares)
    return [
        wanted if given[wanted.layer] >= wanted.size else section(n, given[wanted.layer])[0]
        for n, (wanted, _) in enumerate(full)
    ]


def squeezed(space: Space, full: Draft) -> Draft:
    """For a window that cannot be cut further. The layers give way first.

    If that is not enough, the newest results are shortened, or the previous exchange is, or a quoted conversation.
    """
    inputs = space.inputs
    bare = window_at(space, context_at(space, full.checkpoint.cut, full.checkpoint.stubbed), full.window.lasting)
    room = space.free - bare.tokens()
    newest, reply = newest_step(inputs.thread), last_reply(inputs.thread)
    if inputs.quoted:
        large = [m for m in bare.messages if m.opens_turn and bare.size(m)]
    elif reply is None:
        large = [m for m in bare.messages if m.is_result and m.position >= newest]
    else:
        before = (m for m in bare.messages if m.position <= reply or m.role == "assistant")
        large = [m for m in before if bare.size(m) and not m.content.holds_state]
    if room >= 0 or not large:
        return _with_layers_within(space, full, room)

    room += sum(map(bare.size, large))
    lean = _with_layers_within(space, full, room // 2)
    # Past the budget whatever is done, an emptied result would only leave the model unable to go on.
    left = inputs.budget // 4 if room <= 0 else space.free - lean.tokens + sum(map(lean.window.size, large))
    changes = dict(lean.window.changes)
    for n, message in enumerate(sorted(large, key=bare.size)):
        size, allowed = lean.window.size(message), left // (len(large) - n)
        if size > allowed and (form := _shortened(space, lean.context, message, allowed)).tokens < size:
            changes[message.position], size = form, form.tokens
        left -= size
    window = replace(lean.window, changes=changes)
    return replace(lean, window=window, window_tokens=window.tokens())


def _shortened(space: Space, context: Context, message: Message, tokens: int) -> Shown:
    inputs = space.inputs
    tokens = max(tokens - (surcharge(message, inputs.count) if inputs.adaptation.patches else 0), 1)
    if not message.is_result:
        return inputs.adapted(message, abridged(inputs, message, tokens))
    if any(layer.recent_steps for layer in space.layers.forming):
        return form_of(space, context, message, tokens) or Shown.of(message)
    return inputs.adapted(message, without_middle(inputs, message, tokens))


def _with_layers_within(space: Space, full: Draft, room: int) -> Draft:
    """The layers get what they had, highest priority first, until `room` is used up."""
    sizes = dict.fromkeys(space.inputs.policy.layer_settings, 0)
    for section in (*full.prefix, *full.fresh):
        sizes[section.layer] += section.size
    footers = sum(section.tokens for section in full.prefix if not section.tag and section.text)
    rooms = divide(max(room - 3 * footers, 0), sizes, dict.fromkeys(sizes, 0))
    return replace(draft(space, full.checkpoint, rooms), gave_way=rooms != sizes)
