"""How much of a thread a model should have summarised by now, so that the next cut finds the summary ready."""

from bisect import bisect_left

from policies.planner.cuts import start_of_last_turns
from policies.planner.plan import Plan
from policies.schema.summary import ProfileSettings
from policies.thread.messages import Thread

_NOTICE, _REPLIES_OF_NOTICE = 0.2, 20
"""Work begins when the window is within this share of its high-water mark, and within this many replies of it."""
_LEAD = 0.25
"""It then goes this much further than it must, so that one call serves many turns."""
_SMALLEST_BATCH, _BATCH_IN_A_LOOP = 1000, 8000


def summary_due(plan: Plan, thread: Thread, *, question_may_change: bool = False) -> int:
    """The number of messages to have summarised, or 0 for no work. `thread` is the plan's, with its reply.

    Some clients add to the newest question and later take that out, which voids a summary that includes it.
    """
    inputs = plan.inputs
    settings, covered = inputs.policy.window, inputs.summary.covered
    if settings is None or not thread:
        return 0
    needed = plan.checkpoint.cut if plan.checkpoint else 0
    end = max(needed, thread[-1].asked) if question_may_change else len(thread)
    if inputs.repeated and needed:
        return end if covered < end else 0

    if settings.turns and plan.window.turns >= settings.turns + settings.slack:
        needed = max(needed, start_of_last_turns(thread, settings.turns - 1))
    held, replies = plan.window.tokens(), max(sum(m.separable or m.is_result for m in plan.window.messages) // 2, 1)
    coming = held + min(_NOTICE * plan.high_water, _REPLIES_OF_NOTICE * held / replies)
    lead = 0
    if coming >= plan.high_water:
        # A cut in the next turn would reach this far, less the last exchange, which it keeps.
        reach = _after(plan, max(held + held / replies, plan.high_water) - plan.low_water)
        needed = max(needed, min(reach, thread[-1].asked) if not thread[-1].owed else reach)
        lead = _after(plan, coming - plan.low_water + _LEAD * plan.high_water)
    if needed <= covered:
        return 0
    done = thread[covered - 1].total if covered else 0
    if thread[-1].owed:
        # A tool loop under a small budget cuts every few steps, and one call must serve several cuts.
        return len(inputs.thread) if inputs.thread[-1].total - done >= _BATCH_IN_A_LOOP else 0
    batch = bisect_left(thread, done + min(_SMALLEST_BATCH, plan.high_water), key=lambda message: message.total)
    return max(needed, min(end, max(lead, batch)))


def profile_due(settings: ProfileSettings, thread: Thread, covered: int) -> bool:
    """Whether the model should read the thread now: after its first turn, and then after every few."""
    return thread[-1].turn == 1 or thread[-1].turn - (thread[covered - 1].turn if covered else 0) >= settings.every


def _after(plan: Plan, tokens: float) -> int:
    """The position reached once this many tokens have left the window."""
    for message in plan.window.messages:
        if tokens <= 0:
            return message.position
        tokens -= plan.window.size(message)
    return len(plan.inputs.thread)
