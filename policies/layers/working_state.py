"""What an agent needs in order to go on, from the steps that have left: its plan, its skills and its newest views.

They are chosen at a cut and stay the same until the next one, so the prefix that holds them stays cached.
"""

from collections.abc import Iterator

from policies.candidates import Block, Candidates, Item, frame_tokens
from policies.dialects.content import SetText, Text
from policies.layers.adaptation import Shown
from policies.layers.plan_input import PlanInput
from policies.layers.space import space_for
from policies.layers.tool_results import fitted_text, shown
from policies.text.reasons import because
from policies.thread.checkpoint import Checkpoint, Held
from policies.thread.excerpts import labelled
from policies.thread.messages import Message
from policies.tool_results.kept import Kept, kept_in, referred_to, still_needed
from policies.tool_results.shorten import head_and_tail

_LEAST = 150
"""A text is not shortened to fewer tokens than this."""
_FOR_ASIDES, _FOR_A_COMMAND = 0.25, 0.15
"""Shares of the room: for instructions given on the way, and for what one command has printed."""
_MOST_VIEWS = 8
_MARGIN = 12


def freeze(inputs: PlanInput, checkpoint: Checkpoint, room: int, for_views: int) -> tuple[Held, ...]:
    """What stays within `room` tokens, the last to go first. Views stay only while it is within `for_views`.

    A cut that only makes stubs leaves the block as it is, and with it the cached prefix.
    """
    thread, settings, before = inputs.thread, inputs.policy.tool_results, inputs.checkpoint or Checkpoint()
    only_stubs = checkpoint.cut == before.cut
    chosen = [held for held in before.state if held.position < before.cut] if only_stubs else []
    spent = frame_tokens(Block.WORKING_STATE, inputs.count)
    for_views -= sum(_size(inputs, held) for held in chosen)

    def take(held: Held, limit: float, *, may_shorten: bool) -> None:
        nonlocal spent
        left = int(limit) - spent
        if _size(inputs, held) > left and may_shorten and left >= _LEAST:
            held = Held(held.position, held.result, left - _MARGIN)
        if _size(inputs, held) <= left:
            chosen.append(held)
            spent += _size(inputs, held)

    def is_lost(kept: Kept) -> bool:
        is_stub = kept.message.position >= checkpoint.cut
        return bool(shown(inputs, kept.message, True).reason) if is_stub else not only_stubs

    needed, views = still_needed(thread, checkpoint.reach, settings) if settings else ([], [])
    needed, views = list(filter(is_lost, needed)), list(filter(is_lost, views))
    for n, kept in enumerate(needed):
        # A large one leaves half of the room to those after it.
        rest = sum(_size(inputs, Held(*other.place)) for other in needed[n + 1 : n + 9])
        take(Held(*kept.place), room - min(rest, (room - spent) // 2), may_shorten=True)
    limit = min(room, spent + _FOR_ASIDES * room)
    for position in () if only_stubs else _asides(inputs, checkpoint.cut, {held.position for held in chosen}):
        take(Held(position), limit, may_shorten=True)
    for n, kept in enumerate(views[:_MOST_VIEWS]):
        is_file = kept.rule.refers_back or kept.rule.writes
        limit = min(room, for_views, room if is_file else spent + _FOR_A_COMMAND * room)
        take(Held(*kept.place), limit, may_shorten=is_file and not n)
    return tuple(chosen)


def offer(inputs: PlanInput, checkpoint: Checkpoint) -> Candidates:
    def item(held: Held) -> Item:
        order, origin = (held.position, held.result or 0), inputs.thread[held.position].id
        return Item(Block.WORKING_STATE, *_written(inputs, held), order, "", origin, held.position)

    return Candidates([item(held) for held in checkpoint.state if held.position < checkpoint.cut])


def with_state(inputs: PlanInput, checkpoint: Checkpoint, message: Message, form: Shown) -> Shown:
    """In the window, a result that is still needed is no stub, and one that points at a stub gets its text."""
    settings, content, count = inputs.policy.tool_results, form.content, inputs.count
    if settings is None or not (results := kept_in(inputs.thread, message, settings)):
        return form
    state, whole = {(held.position, held.result): held for held in checkpoint.state}, shown(inputs, message, False)
    for kept in results:
        text, earlier = whole.content.results[kept.nth].text, referred_to(inputs.thread, kept, settings)
        if held := state.get(kept.place):
            content = content.edited(SetText(_within(inputs, message, text, held.tokens), kept.nth))
        elif earlier and earlier.message.position < checkpoint.reach <= message.position and earlier.place not in state:
            # The budget moves a little with every request, and this text must not.
            most = 2 ** (max(space_for(inputs).free // 2, _LEAST).bit_length() - 1)
            again, _ = _written(inputs, Held(*earlier.place, most))
            content = content.edited(SetText(f"{text}\n\n[That earlier result, again:]\n{again}", kept.nth))
    if content is form.content or content.raw == whole.content.raw:
        return form if content is form.content else whole
    return Shown.counted(
        content, count, because("too_large" if message.position < checkpoint.reach else "brought_back")
    )


def _within(inputs: PlanInput, message: Message, text: str, tokens: int | None) -> str:
    if tokens is None:
        return text
    key = "within", text, tokens, inputs.policy.shape
    return message.derived(
        key, lambda: text if inputs.count(text) <= tokens else fitted_text(inputs, message, text, tokens)
    )


def _asides(inputs: PlanInput, cut: int, held: set[int]) -> Iterator[int]:
    """Instructions that are not a turn of their own, newest first. One that has been repeated counts once."""
    seen = {""}
    for message in reversed(inputs.thread):
        if (text := _aside(message)) not in seen and message.position < cut and message.position not in held:
            yield message.position
        seen.add(text)


def _aside(message: Message) -> str:
    """The text of a system message within the thread, or what the user has said beside tool results."""
    if message.role == "assistant" or message.opens_turn or message.content.holds_state:
        return ""
    return "\n".join(part.text for part in message.content.parts if isinstance(part, Text)).strip()


def _size(inputs: PlanInput, held: Held) -> int:
    return _written(inputs, held)[1]


def _written(inputs: PlanInput, held: Held) -> tuple[str, int]:
    """As the model reads it, and its tokens."""
    message, settings, count = inputs.thread[held.position], inputs.policy.tool_results, inputs.count

    def write() -> tuple[str, int]:
        if held.result is None or settings is None:
            words = _aside(message) if held.tokens is None else head_and_tail(_aside(message), held.tokens, count)
            text = labelled(message, words, "user" if message.is_result else "")
            return text, count(text) + 1
        kept = next(kept for kept in kept_in(inputs.thread, message, settings) if kept.nth == held.result)
        arrived = shown(inputs, message, False)
        label, words = kept.label, arrived.content.results[kept.nth].text if arrived.reason else kept.text
        if held.tokens is not None and count(label) + count(words) > held.tokens:
            label = head_and_tail(label, max(held.tokens // 2, held.tokens - count(words)), count)
            words = _within(inputs, message, words, held.tokens - count(label))
        text = labelled(message, f"{label}\n{words}")
        return text, count(text) + 1

    return message.derived(("held", held, inputs.policy.shape), write)
