"""When a model should read a thread, so that the next cut finds its notes ready."""

from policies.schema.summary import ProfileSettings
from policies.thread.messages import Thread

_BATCH_IN_A_LOOP = 8000


def summary_due(thread: Thread, covered: int, cut: int, *, cut_is_near: bool, question_may_change: bool) -> int:
    """The number of messages to have summarised, or 0 for no work. `thread` ends with the reply.

    Some clients add to the newest question and later take that out, which voids a summary that includes it.
    """
    done = thread[covered - 1].total if covered else 0
    if thread[-1].owed:
        # A tool loop under a small budget cuts every few steps, and one call must serve several cuts.
        is_due = (covered < cut or cut_is_near) and thread[-1].total - done >= _BATCH_IN_A_LOOP
        return thread[-1].last_call if is_due else 0
    end = max(cut, thread[-1].asked) if question_may_change else len(thread)
    # A cut keeps the last exchanges, so notes that reach into the turn before this one will do.
    before = thread[thread[-1].asked - 1].asked if thread[-1].asked > 0 else 0
    return end if covered < min(end, max(cut, before if cut_is_near else 0)) else 0


def profile_due(settings: ProfileSettings, thread: Thread, covered: int) -> bool:
    """Whether the model should read the thread now: after its first turn, and then after every few."""
    return thread[-1].turn == 1 or thread[-1].turn - (thread[covered - 1].turn if covered else 0) >= settings.every
