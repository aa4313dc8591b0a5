"""Where to cut: between whole steps, never into the newest, and never back before an earlier cut."""

from bisect import bisect_left

from policies.layers import transcript
from policies.layers.adaptation import Shown, adapted
from policies.layers.plan_input import Situation
from policies.layers.space import space_for
from policies.layers.tool_results import may_shorten, offer, shown
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import Message, Thread
from policies.thread.steps import last_reply, may_cut_before, newest_step, opener

_STUBS_SUFFICE = 0.3
"""Stubs alone will do if older steps then fill no more than this of the room that the newest leaves."""
_LEAST_EXCHANGE = 300
"""With fewer tokens than this, an abridged exchange is not worth sending."""
_BESIDE_OVERSIZED = 0.5
"""How much of the room older steps may keep beside results that are too large for all of it."""


def start_of_last_turns(thread: Thread, turns: int) -> int:
    first = thread[-1].turn - turns + 1
    return bisect_left(thread, first, key=lambda message: message.turn) if first > 1 else 0


def cut_to(situation: Situation, previous: Checkpoint, target: int) -> tuple[int, int]:
    """The cut and the end of the stubs that bring the window within `target` tokens, or as near as they can.

    Old tool results become stubs before any step is dropped. Where that frees nearly as much, no step is.
    """
    thread = situation.thread
    whole = _earliest(situation, previous.cut, previous.stubbed, target)
    if whole == previous.cut or situation.policy.tool_results is None:
        return whole, previous.stubbed
    stubbed = max(previous.stubbed, _recent_results(situation, previous.reach, target // 2))
    if any(message.is_result for message in thread[previous.cut :]):
        target = _target_with_results(situation, previous, stubbed, target)
        if _window(situation, previous.cut, previous.stubbed) <= target:
            return previous.cut, previous.stubbed
    cut = _earliest(situation, previous.cut, stubbed, target)
    if not any(_size(situation, message, stubbed) < message.tokens for message in thread[cut:stubbed]):
        return cut, previous.stubbed
    return cut, stubbed


def _target_with_results(situation: Situation, previous: Checkpoint, stubbed: int, target: int) -> int:
    """Raises `target` where dropping steps would gain little: that rewrites the first message, and so all the cache."""
    space, newest = space_for(situation), newest_step(situation.thread)
    items = (*offer(situation, previous).items, *transcript.offer(situation, previous).items)
    high = space.high_water(sum(entry.tokens for entry in previous.entries) + sum(item.tokens for item in items))
    least, with_stubs = _window(situation, newest, 0), _window(situation, previous.cut, stubbed)
    uncut = least - sum(_size(situation, m, 0) for m in situation.thread[newest:] if may_shorten(situation, m))

    if uncut < space.free < least:
        # The newest results will be shortened whatever else goes, so the agent need not lose its history to them.
        allowed = max(0, int(_BESIDE_OVERSIZED * (high - uncut)))
        return least + (allowed if with_stubs - least <= allowed else max(0, min(target - uncut, allowed)))
    frees_room = with_stubs < _window(situation, previous.cut, previous.stubbed)
    return max(target, with_stubs) if frees_room and with_stubs - least <= _STUBS_SUFFICE * (high - least) else target


def _window(situation: Situation, cut: int, stubbed: int) -> int:
    first = opener(situation.thread, cut)
    return sum(_size(situation, message, stubbed) for message in (*([first] if first else ()), *situation.thread[cut:]))


def _size(situation: Situation, message: Message, stubbed: int) -> int:
    if message.position in situation.brought:
        return 0
    bulky = (message.is_result or message.has_media) and message.position != situation.thread[-1].asked
    form = shown(situation, message, message.position < stubbed) if bulky and situation.policy.tool_results else None
    if situation.adaptation.is_needed:
        form = adapted(situation, message, form or Shown(message.raw, message.tokens))
    return (form or message).tokens


def least_window(situation: Situation, checkpoint: Checkpoint) -> int:
    """The tokens that the window keeps however deep the next cut is."""
    return _window(situation, _latest_cut(situation, checkpoint.cut, checkpoint.stubbed), checkpoint.stubbed)


def _latest_cut(situation: Situation, floor: int, stubbed: int) -> int:
    """The previous exchange stays, since "make it shorter" means nothing without it. It may have to be abridged."""
    thread, settings = situation.thread, situation.policy.window
    if (reply := last_reply(thread)) is None or reply < floor:
        return newest_step(thread)
    free = space_for(situation).free
    # Cutting before the question keeps the same messages, and keeps the turn whole.
    cut = reply - 1 if reply > floor and thread[reply - 1].opens_turn else reply
    whole = _window(situation, cut, stubbed)
    if settings and settings.tokens and whole > settings.tokens:
        return newest_step(thread)
    after = sum(_size(situation, message, stubbed) for message in thread[reply + 1 :])
    return cut if min(whole, after + _LEAST_EXCHANGE) <= free else newest_step(thread)


def _earliest(situation: Situation, floor: int, stubbed: int, target: int) -> int:
    """The earliest cut within `target`. One between turns is preferred while it keeps over half as much."""
    thread = situation.thread
    newest = newest_step(thread)
    best = latest = _latest_cut(situation, floor, stubbed)
    at_turn, tokens = None, 0
    for position in range(len(thread) - 1, floor - 1, -1):
        message = thread[position]
        tokens += _size(situation, message, stubbed)
        if tokens > target:
            break
        if position == floor or (position <= newest and may_cut_before(message)):
            first = opener(thread, position)
            if tokens + (_size(situation, first, stubbed) if first else 0) <= target:
                best = min(best, position)
                if message.opens_turn and tokens > target // 2:
                    at_turn = position
    return max(floor, at_turn if at_turn is not None and best != floor and at_turn <= latest else best)


def _recent_results(situation: Situation, floor: int, room: int) -> int:
    """Where the newest steps begin whose results stay whole: at most `keep` of them, within `room`."""
    thread, settings = situation.thread, situation.policy.tool_results
    start, tokens, steps = newest_step(thread), 0, 0
    for position in range(len(thread) - 1, floor - 1, -1):
        message = thread[position]
        tokens += _size(situation, message, 0)
        steps += bool(message.calls)
        if tokens > room or (settings and steps > settings.keep):
            break
        if may_cut_before(message):
            start = min(start, position)
    return start
