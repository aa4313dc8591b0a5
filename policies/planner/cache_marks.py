"""Where a provider that caches only what is marked should cache.

A mark stores the prompt up to itself, and finds what an earlier request stored no more than 20 blocks before it. So
marks go where a later request will still agree with this one, and where an earlier one may have left off.
"""

from collections.abc import Iterator

from policies.dialects.cache_marks import CachePlaces
from policies.planner.plan import Plan

_SMALLEST_PROMPT = 350
"""No provider caches less than 512 of its own tokens."""


def cache_places(plan: Plan, *, received: int, continues: bool, may_loop: bool) -> CachePlaces:
    """The client sent the thread's last `received` messages. Unless it `continues`, only the system prompt recurs."""
    wanted = _places(plan, continues=continues, may_loop=may_loop) if plan.total >= _SMALLEST_PROMPT else ()
    lead = len(plan.inputs.system)
    first_received = lead + plan.window.place(len(plan.inputs.thread) - received)
    lasting = [block for block in plan.blocks if block.outlives_cuts]
    past = (lead + plan.window.place(lasting[-1].position), len(lasting)) if lasting and plan.checkpoint else None
    is_passing = any(block.is_fresh for block in plan.blocks) and not (plan.binding or may_loop)
    return CachePlaces(list(wanted), lead, first_received, past if plan.inputs.cache.needs_marks else None, is_passing)


def _places(plan: Plan, *, continues: bool, may_loop: bool) -> Iterator[tuple[int, bool]]:
    lead, window, settings = len(plan.inputs.system), plan.window.messages, plan.inputs.policy.window
    passing = (written.position for written in plan.blocks if written.is_fresh and not plan.binding)
    fresh = min(passing, default=None)
    slides = bool(plan.checkpoint and settings and settings.turns and not settings.slack)
    last = lead + len(window) - 1
    if window and (may_loop or (continues and fresh is None and not slides)):
        yield last, True
    if fresh is not None and continues and not slides:
        # The fresh block is gone in the next turn, and with it everything that was stored after it.
        yield next(n for n, message in enumerate(window, lead) if message.position == fresh) - 1, True
    replies = [n for n, message in enumerate(window, lead) if message.role == "assistant" and message.separable]
    questions = [n for n, message in enumerate(window, lead) if message.opens_turn]
    opens = bool(window) and window[-1].awaits_reply
    if replies and not (opens and slides):
        yield replies[-1] - 1, False
    if opens and len(questions) > 1 and not slides:
        yield questions[-2] - 1, False
    # This one outlives cuts, and serves every conversation with the same system prompt and tools.
    yield lead - 1, True
