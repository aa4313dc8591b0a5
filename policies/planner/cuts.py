"""Where to cut: between whole steps, never into the newest, and never back before an earlier cut."""

from bisect import bisect_left

from policies.planner.space import Space
from policies.planner.window import size_of
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import Message, Thread, tokens_between
from policies.thread.steps import last_reply, may_cut_before, never_cut, newest_step

_STUBS_SUFFICE = 0.3
"""Stubs alone will do if older steps then fill no more than this of the room that the newest leaves."""
_LEAST_EXCHANGE = 300
"""With fewer tokens than this, an abridged exchange is not worth sending."""


def start_of_last_turns(thread: Thread, turns: int) -> int:
    first = thread[-1].turn - turns + 1
    return bisect_left(thread, first, key=lambda message: message.turn) if first > 1 else 0


def cut_to(space: Space, previous: Checkpoint, target: int) -> tuple[int, int]:
    """The cut and the end of the stubs that bring the window within `target` tokens, or as near as they can.

    Old tool results become stubs before any step is dropped. Where that frees nearly as much, no step is.
    """
    thread = space.inputs.thread
    whole = _earliest(space, previous.cut, previous.stubbed, target)
    recent_steps = max((layer.recent_steps for layer in space.layers.forming), default=0)
    if whole == previous.cut or not recent_steps or thread[-1].last_result_or_media < previous.cut:
        return whole, previous.stubbed
    stubbed = max(previous.stubbed, _recent_results(space, previous.reach, target // 2, recent_steps))
    if any(message.is_result for message in thread[previous.cut :]):
        target = _target_with_results(space, previous, stubbed, target)
        if window_size(space, previous.cut, previous.stubbed) <= target:
            return previous.cut, previous.stubbed
    cut = _earliest(space, previous.cut, stubbed, target)
    if not any(_size(space, message, stubbed) < message.tokens for message in thread[cut:stubbed]):
        return cut, previous.stubbed
    return cut, stubbed


def window_size(space: Space, cut: int, stubbed: int) -> int:
    """The tokens of the messages from `cut` on, and of those before it that are never cut."""
    inputs, held = space.inputs, space.inputs.thread[cut:]
    if held and held[-1].last_result_or_media < cut and not (inputs.adaptation.is_needed or inputs.user_documents):
        return _before(space, cut) + tokens_between(held[0], held[-1])
    return _before(space, cut) + sum(_size(space, message, stubbed) for message in held)


def least_window(space: Space, checkpoint: Checkpoint) -> int:
    """The tokens that the window keeps however deep the next cut is."""
    return window_size(space, _latest_cut(space, checkpoint.cut, checkpoint.stubbed), checkpoint.stubbed)


def _target_with_results(space: Space, previous: Checkpoint, stubbed: int, target: int) -> int:
    """Raises `target` where dropping steps would gain little, since that changes the prefix from its start."""
    thread, newest = space.inputs.thread, newest_step(space.inputs.thread)
    high = space.high_water(sum(section.size for section in previous.sections))
    least, with_stubs = window_size(space, newest, 0), window_size(space, previous.cut, stubbed)
    results = [message for message in thread[newest:] if message.is_result]
    uncut = least - sum(_size(space, m, 0) - _size(space, m, len(thread)) for m in results)

    if uncut < space.free < least:
        # The newest results will be shortened whatever else goes, so older steps may keep half of the room.
        allowed = max(0, (high - uncut) // 2)
        return least + (allowed if with_stubs - least <= allowed else max(0, min(target - uncut, allowed)))
    frees_room = with_stubs < window_size(space, previous.cut, previous.stubbed)
    return max(target, with_stubs) if frees_room and with_stubs - least <= _STUBS_SUFFICE * (high - least) else target


def _before(space: Space, cut: int) -> int:
    thread = space.inputs.thread
    return sum(_size(space, thread[at], cut) for at in never_cut(thread, cut))


def _size(space: Space, message: Message, stubbed: int) -> int:
    key = message.position, message.position < stubbed
    if (size := space.sizes.get(key)) is None:
        size = space.sizes[key] = size_of(space, space.context, message, 0 if key[1] else None)
    return size


def _latest_cut(space: Space, floor: int, stubbed: int) -> int:
    """The previous exchange stays, since "make it shorter" means nothing without it. It may have to be abridged."""
    thread, settings = space.inputs.thread, space.inputs.policy.window
    if (reply := last_reply(thread)) is None or reply < floor:
        return newest_step(thread)
    # Cutting before the question keeps the same messages, and keeps the turn whole.
    cut = reply - 1 if reply > floor and thread[reply - 1].opens_turn else reply
    whole = window_size(space, cut, stubbed)
    if settings and settings.tokens and whole > settings.tokens:
        return newest_step(thread)
    after = sum(_size(space, message, stubbed) for message in thread[reply + 1 :] if message.role != "assistant")
    return cut if min(whole, after + _LEAST_EXCHANGE) <= space.free else newest_step(thread)


def _earliest(space: Space, floor: int, stubbed: int, target: int) -> int:
    """The earliest cut within `target`. One between turns is preferred while it keeps over half as much."""
    thread = space.inputs.thread
    newest = newest_step(thread)
    best = latest = _latest_cut(space, floor, stubbed)
    at_turn, tokens = None, 0
    for position in range(len(thread) - 1, floor - 1, -1):
        message = thread[position]
        tokens += _size(space, message, stubbed)
        if tokens > target:
            break
        may_open = position == floor or (position <= newest and may_cut_before(message))
        if may_open and tokens + _before(space, position) <= target:
            best = min(best, position)
            if message.opens_turn and tokens > target // 2:
                at_turn = position
    return max(floor, at_turn if at_turn is not None and best != floor and at_turn <= latest else best)


def _recent_results(space: Space, floor: int, room: int, most: int) -> int:
    """Where the newest steps begin whose results stay whole: at most `most` of them, within `room`."""
    thread = space.inputs.thread
    start, tokens, steps = newest_step(thread), 0, 0
    for position in range(len(thread) - 1, floor - 1, -1):
        message = thread[position]
        tokens += _size(space, message, 0)
        steps += bool(message.calls) and message.pending_calls == len(message.calls)
        if tokens > room or steps > most:
            break
        if may_cut_before(message):
            start = min(start, position)
    return start
