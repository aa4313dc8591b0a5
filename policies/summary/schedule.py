"""When a model should read a thread, so that the next cut finds its notes ready."""

from policies.schema.summary import ProfileSettings
from policies.thread.messages import Thread

_BATCH_IN_A_LOOP = 8000


def summary_due(thread: Thread, covered: int, cut: int, next_cut: int) -> int:
    """The number of messages to have summarised, or 0 for no work. `thread` ends with the reply.

    `next_cut` is where the next cut is likely to fall, or 0 if none is near.
    """
    done = thread[covered - 1].total if covered else 0
    if thread[-1].pending_calls:
        # A tool loop under a small budget cuts every few steps, and one call must serve several cuts.
        is_due = covered < max(cut, next_cut) and thread[-1].total - done >= _BATCH_IN_A_LOOP
        return thread[-1].last_call if is_due else 0
    # The newest exchange often changes: users edit it, and clients tidy the reply or what they added to the question.
    end = max(cut, thread[-1].turn_start)
    return end if covered < min(end, max(cut, next_cut)) else 0


def profile_due(settings: ProfileSettings, thread: Thread, covered: int) -> bool:
    """Whether the model should read the thread now: after its first turn, and then after every few."""
    return thread[-1].turn == 1 or thread[-1].turn - (thread[covered - 1].turn if covered else 0) >= settings.every
