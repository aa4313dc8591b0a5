"""Where a thread may be cut. Calls and results are paired by adjacency, because call ids repeat."""

from policies.dialects.chat import RESULT_ROLES, ToolCall
from policies.thread.messages import Message, Thread


def may_cut_before(message: Message) -> bool:
    """A window may open here: on a user message, or on an assistant message behind the one that began its turn."""
    return message.opens_turn or (message.role == "assistant" and (message.asked >= 0 or bool(message.calls)))


def newest_step(thread: Thread) -> int:
    """The position at which the last step begins. Nothing from there on is ever dropped."""
    return next((message.position for message in reversed(thread) if may_cut_before(message)), 0)


def opener(thread: Thread, cut: int) -> Message | None:
    """The user message that has to stay although it lies before `cut`, because the cut falls inside its turn."""
    return thread[thread[cut].asked] if cut < len(thread) and 0 <= thread[cut].asked < cut else None


def last_reply(thread: Thread) -> int | None:
    """The position of the reply that the user is now answering. None in a tool loop, and in the first turn."""
    if not (thread and thread[-1].opens_turn):
        return None
    before = next((message for message in reversed(thread) if message.role in ("assistant", *RESULT_ROLES)), None)
    return before.position if before and before.role == "assistant" and may_cut_before(before) else None


def call_for(thread: Thread, result: Message) -> ToolCall | None:
    """The call that a tool result answers."""
    position = result.position
    while position >= 0 and thread[position].is_result:
        position -= 1
    calls = thread[position].calls if position >= 0 else ()
    nth, wanted = result.position - position - 1, result.raw.get("tool_call_id") or ""
    return next((call for call in (*calls[nth : nth + 1], *calls) if call.id == wanted), None)
