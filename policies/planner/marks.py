"""What became of each message of the thread, and why. Neighbours with one fate share a mark."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from policies.text.reasons import Explanation, because

if TYPE_CHECKING:
    from policies.planner.plan import Plan


Fate = Literal["kept", "shortened", "dropped"]


class Mark(Struct, frozen=True):
    start: int
    end: int
    fate: Fate
    reason: Explanation


def window_marks(plan: "Plan") -> list[Mark]:
    """Covers the thread with `kept`, `shortened` and `dropped`. A layer's items say which dropped ones came back."""
    cut, why = (plan.checkpoint.cut, plan.checkpoint.reason) if plan.checkpoint else (0, "")
    marks: list[Mark] = []

    def add(start: int, end: int, fate: Fate, reason: Explanation) -> None:
        if marks and (marks[-1].fate, marks[-1].reason) == (fate, reason):
            start = marks.pop().start
        if start < end:
            marks.append(Mark(start, end, fate, reason))

    done = plan.inputs.start
    add(0, done, "dropped", because("client_dropped"))
    shortened = plan.window.shortened
    kept_for = {step.position: section.layer for section in plan.sections for step in section.steps if step.tokens}
    special = shortened.keys() | {m.position for m in plan.window.messages[: plan.window.place(cut)]}
    for position in [*sorted(special), len(plan.inputs.thread)]:
        if done < min(position, cut):
            add(done, min(position, cut), "dropped", because("left_window", why))
        if max(done, cut) < position:
            add(max(done, cut), position, "kept", because("in_window"))
        if change := shortened.get(position):
            add(position, position + 1, "shortened", change.reason)
        elif position < cut and position in kept_for:
            add(position, position + 1, "kept", because("kept_step", kept_for[position]))
        elif position < cut and position in plan.window.user_documents:
            add(position, position + 1, "kept", because("brought_document"))
        elif position < cut:
            opens = position == plan.inputs.thread[cut].turn_start
            add(position, position + 1, "kept", because("opens_window" if opens else "holds_state"))
        done = position + 1
    return marks
