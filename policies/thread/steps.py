"""Where a thread may be cut. Calls and results are paired by adjacency, because call ids repeat."""

from policies.dialects.content import ToolCall
from policies.thread.messages import Message, Thread


def may_cut_before(message: Message) -> bool:
    """A window may open here: on a user message, or on an assistant message behind the one that began its turn."""
    return message.opens_turn or (
        message.role == "assistant" and message.separable and (message.asked >= 0 or bool(message.calls))
    )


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
    before = next((message for message in reversed(thread) if message.role == "assistant" or message.is_result), None)
    while before and before.role == "assistant" and not before.separable:
        before = thread[before.position - 1]
    return before.position if before and before.role == "assistant" and may_cut_before(before) else None


def call_for(thread: Thread, message: Message, nth: int = 0) -> ToolCall | None:
    """The call that the message's `nth` tool result answers."""
    start = message.position
    while start > 0 and not thread[start].separable:
        start -= 1
    step, wanted = thread[start : message.position], message.content.results[nth].call_id
    calls, nth = [call for earlier in step for call in earlier.calls], nth + sum(len(m.content.results) for m in step)
    return next((call for call in (*calls[nth : nth + 1], *calls) if call.id == wanted), None)
