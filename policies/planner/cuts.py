"""Where to cut: between whole steps, never into the newest, and never back before an earlier cut."""

from bisect import bisect_left

from policies.layers import transcript, working_state
from policies.layers.adaptation import Shown
from policies.layers.plan_input import PlanInput
from policies.layers.space import space_for
from policies.layers.tool_results import may_shorten, offer, shown
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import Message, Thread
from policies.thread.steps import last_reply, may_cut_before, never_cut, newest_step

_STUBS_SUFFICE = 0.3
"""Stubs alone will do if older steps then fill no more than this of the room that the newest leaves."""
_LEAST_EXCHANGE = 300
"""With fewer tokens than this, an abridged exchange is not worth sending."""
_BESIDE_OVERSIZED = 0.5
"""How much of the room older steps may keep beside results that are too large for all of it."""


def start_of_last_turns(thread: Thread, turns: int) -> int:
    first = thread[-1].turn - turns + 1
    return bisect_left(thread, first, key=lambda message: message.turn) if first > 1 else 0


def cut_to(inputs: PlanInput, previous: Checkpoint, target: int) -> tuple[int, int]:
    """The cut and the end of the stubs that bring the window within `target` tokens, or as near as they can.

    Old tool results become stubs before any step is dropped. Where that frees nearly as much, no step is.
    """
    thread = inputs.thread
    whole = _earliest(inputs, previous.cut, previous.stubbed, target)
    if whole == previous.cut or inputs.policy.tool_results is None:
        return whole, previous.stubbed
    stubbed = max(previous.stubbed, _recent_results(inputs, previous.reach, target // 2))
    if any(message.is_result for message in thread[previous.cut :]):
        target = _target_with_results(inputs, previous, stubbed, target)
        if _window(inputs, previous.cut, previous.stubbed) <= target:
            return previous.cut, previous.stubbed
    cut = _earliest(inputs, previous.cut, stubbed, target)
    if not any(_size(inputs, message, stubbed) < message.tokens for message in thread[cut:stubbed]):
        return cut, previous.stubbed
    return cut, stubbed


def _target_with_results(inputs: PlanInput, previous: Checkpoint, stubbed: int, target: int) -> int:
    """Raises `target` where dropping steps would gain little: that rewrites the first message, and so all the cache."""
    space, newest = space_for(inputs), newest_step(inputs.thread)
    items = (item for make in (offer, transcript.offer, working_state.offer) for item in make(inputs, previous).items)
    high = space.high_water(sum(entry.tokens for entry in previous.entries) + sum(item.tokens for item in items))
    least, with_stubs = _window(inputs, newest, 0), _window(inputs, previous.cut, stubbed)
    uncut = least - sum(_size(inputs, m, 0) for m in inputs.thread[newest:] if may_shorten(inputs, m))

    if uncut < space.free < least:
        # The newest results will be shortened whatever else goes, so the agent need not lose its history to them.
        allowed = max(0, int(_BESIDE_OVERSIZED * (high - uncut)))
        return least + (allowed if with_stubs - least <= allowed else max(0, min(target - uncut, allowed)))
    frees_room = with_stubs < _window(inputs, previous.cut, previous.stubbed)
    return max(target, with_stubs) if frees_room and with_stubs - least <= _STUBS_SUFFICE * (high - least) else target


def _window(inputs: PlanInput, cut: int, stubbed: int) -> int:
    return _before(inputs, cut) + sum(_size(inputs, message, stubbed) for message in inputs.thread[cut:])


def _before(inputs: PlanInput, cut: int) -> int:
    return sum(_size(inputs, inputs.thread[at], cut) for at in never_cut(inputs.thread, cut))


def _size(inputs: PlanInput, message: Message, stubbed: int) -> int:
    if message.position in inputs.brought:
        return 0
    bulky = (message.is_result or message.has_media) and message.position != inputs.thread[-1].asked
    form = shown(inputs, message, message.position < stubbed) if bulky and inputs.policy.tool_results else None
    if inputs.adaptation.is_needed:
        form = inputs.adapted(message, form or Shown.of(message))
    return (form or message).tokens


def least_window(inputs: PlanInput, checkpoint: Checkpoint) -> int:
    """The tokens that the window keeps however deep the next cut is."""
    return _window(inputs, _latest_cut(inputs, checkpoint.cut, checkpoint.stubbed), checkpoint.stubbed)


def _latest_cut(inputs: PlanInput, floor: int, stubbed: int) -> int:
    """The previous exchange stays, since "make it shorter" means nothing without it. It may have to be abridged."""
    thread, settings = inputs.thread, inputs.policy.window
    if (reply := last_reply(thread)) is None or reply < floor:
        return newest_step(thread)
    free = space_for(inputs).free
    # Cutting before the question keeps the same messages, and keeps the turn whole.
    cut = reply - 1 if reply > floor and thread[reply - 1].opens_turn else reply
    whole = _window(inputs, cut, stubbed)
    if settings and settings.tokens and whole > settings.tokens:
        return newest_step(thread)
    after = sum(_size(inputs, message, stubbed) for message in thread[reply + 1 :] if message.role != "assistant")
    return cut if min(whole, after + _LEAST_EXCHANGE) <= free else newest_step(thread)


def _earliest(inputs: PlanInput, floor: int, stubbed: int, target: int) -> int:
    """The earliest cut within `target`. One between turns is preferred while it keeps over half as much."""
    thread = inputs.thread
    newest = newest_step(thread)
    best = latest = _latest_cut(inputs, floor, stubbed)
    at_turn, tokens = None, 0
    for position in range(len(thread) - 1, floor - 1, -1):
        message = thread[position]
        tokens += _size(inputs, message, stubbed)
        if tokens > target:
            break
        may_open = position == floor or (position <= newest and may_cut_before(message))
        if may_open and tokens + _before(inputs, position) <= target:
            best = min(best, position)
            if message.opens_turn and tokens > target // 2:
                at_turn = position
    return max(floor, at_turn if at_turn is not None and best != floor and at_turn <= latest else best)


def _recent_results(inputs: PlanInput, floor: int, room: int) -> int:
    """Where the newest steps begin whose results stay whole: at most `keep` of them, within `room`."""
    thread, settings = inputs.thread, inputs.policy.tool_results
    start, tokens, steps = newest_step(thread), 0, 0
    for position in range(len(thread) - 1, floor - 1, -1):
        message = thread[position]
        tokens += _size(inputs, message, 0)
        steps += bool(message.calls) and message.owed == len(message.calls)
        if tokens > room or (settings and steps > settings.keep):
            break
        if may_cut_before(message):
            start = min(start, position)
    return start
