"""When to cut, and how deeply. After the first cut, the gateway cuts again as soon as that pays."""

from msgspec import Struct

from policies.planner.budget import MISCOUNT
from policies.planner.cuts import start_of_last_turns, window_size
from policies.planner.draft import Draft
from policies.planner.space import Space
from policies.text.reasons import Explanation, because
from policies.thread.messages import Thread, tokens_between

_EXCHANGES_KEPT = 2
_KEPT_IN_A_LOOP = 0.1
"""The share of the window that a cut in a tool loop keeps. The layers keep the older steps that still matter."""
MOST_KEPT = 0.75
"""A cut that left the window fuller than this would soon be followed by another."""


class Timing(Struct, frozen=True):
    target: int
    """The tokens that the window is cut back to."""
    reason: Explanation = ""
    """Why to cut now although the request fits. Empty if it is better to wait."""
    is_near: bool = False
    """The next turn or the one after it is likely to cut."""


def timing_of(space: Space, current: Draft) -> Timing:
    """Old messages cost a little on each request, and a cut costs much once. It pays when the two are equal."""
    inputs, thread, checkpoint = space.inputs, space.inputs.thread, current.checkpoint
    if (settings := inputs.policy.window) is None:
        return Timing(space.high_water(current.stable))
    held = thread[current.window.cut :]
    step = tokens_between(held[0], thread[-1]) // max(_requests(held), 1)
    most = min(space.free - current.stable, settings.tokens or space.free)
    is_full = current.window_tokens + max(2 * step, most // 10) > most
    is_full = is_full or bool(settings.turns and current.window.turns >= settings.turns + settings.slack)
    # Where nothing stands in for what leaves, a cut loses it for good, so only the budget is a reason for one.
    in_use = {section.layer for section in checkpoint.sections}
    appending = (layer for layer in space.layers.lasting["cut"] if layer.appends)
    keeps_past = any(layer.name in in_use or space.room(layer) for layer in appending)
    if not (settings.is_auto("low_water") and keeps_past):
        low = int(settings.low_water * space.high_water(current.stable))
        return Timing(_cacheable(space, current, low) if settings.is_auto("low_water") else low, is_near=is_full)

    target = _cacheable(space, current, _deep_target(space, current, step))
    old = window_size(space, current.window.cut, checkpoint.stubbed) - target if checkpoint.reach else 0
    if old <= step // 2 or settings.turns:
        return Timing(target, is_near=is_full)
    if inputs.cache.has_expired:
        return Timing(target, because("cache_expired"), is_near=True)
    carried, rewrite, each = _costs(space, current, target, old, step)
    # A cut also costs an agent what it was looking at, and that matters more in the middle of a task than at its end.
    patience = 1 if thread[-1].last_call < current.window.cut else 2 if thread[-1].awaits_reply else 4
    if carried >= patience * rewrite:
        return Timing(target, because("cut_pays", round(carried), round(rewrite)), is_near=True)
    return Timing(target, is_near=is_full or carried + 2 * each >= patience * rewrite)


def _deep_target(space: Space, current: Draft, step: int) -> int:
    thread = space.inputs.thread
    if thread[-1].last_call >= current.window.cut:
        return int(_KEPT_IN_A_LOOP * space.high_water(current.stable))
    start = max(start_of_last_turns(thread, _EXCHANGES_KEPT + 1), current.window.cut)
    exchanges = window_size(space, start, current.checkpoint.stubbed)
    past = current.stable or sum(space.room(layer) for layer in space.layers.lasting["cut"] if layer.appends) // 2
    settings = space.inputs.policy.window
    most = min(space.free - past - step, settings.tokens if settings and settings.tokens else space.free)
    return exchanges if exchanges <= most else 0


def _cacheable(space: Space, current: Draft, target: int) -> int:
    """Raises the target if the prompt would be too short to cache, and so would pay the full price on every turn."""
    inputs = space.inputs
    fixed = inputs.budget - inputs.reserved - space.free
    least = int(MISCOUNT * inputs.cache.terms.shortest) - fixed - current.stable
    return least if target < least <= MOST_KEPT * space.high_water(current.stable) else target


def _costs(space: Space, current: Draft, target: int, old: int, step: int) -> tuple[float, float, float]:
    """What carrying the `old` tokens has cost since the last cut, what a cut would cost, and what they cost now.

    All three are in uncached tokens.
    """
    inputs, thread = space.inputs, space.inputs.thread
    after_cut = inputs.budget - inputs.reserved - space.free + current.tokens - old
    low = inputs.cache.rates(after_cut)

    def cost_of(carried: int) -> float:
        # Above a tier, every token of the request costs more.
        high = inputs.cache.rates(after_cut + carried)
        surcharge = (high.cached - low.cached) * after_cut + (high.fresh - low.fresh) * step
        return (high.cached * carried + surcharge) / low.fresh

    # Each earlier request since the cut ended just before a reply.
    replies = (m for m in thread[current.checkpoint.made_at :] if m.role == "assistant" and m.separable)
    earlier = sum(cost_of(max(old - tokens_between(reply, thread[-1]), 0)) for reply in replies)
    # The window that stays is written again, and so is each section that does not only grow.
    appending = {layer.name for layer in space.layers.all if layer.appends}
    rewritten = (s for s in current.checkpoint.sections if not (s.layer in appending and s.is_complete))
    rewrite = max(1 - low.cached / low.fresh, 0) * (target + sum(section.size for section in rewritten))
    return earlier + cost_of(old), rewrite, cost_of(old)


def _requests(messages: Thread) -> int:
    return sum(message.role == "assistant" and message.separable for message in messages)
