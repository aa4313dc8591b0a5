"""Where a thread may be cut. Calls and results are paired by adjacency, because call ids repeat."""

from policies.dialects.content import Text, ToolCall
from policies.thread.messages import Message, Thread

_SHORT_ANSWER, _MOST_ANSWERS = 72, 6
"""A message of no more bytes than the first is an answer. A task reaches back through the second number of them."""


def may_cut_before(message: Message) -> bool:
    """A window may open here: on a user message, or on an assistant message behind the one that began its turn."""
    return message.opens_turn or (
        message.role == "assistant"
        and message.separable
        and (message.turn_start >= 0 or bool(message.calls) or message.state >= 0)
    )


def newest_step(thread: Thread) -> int:
    """The position at which the last step begins. Nothing from there on is ever dropped."""
    return next((message.position for message in reversed(thread) if may_cut_before(message)), 0)


def opener(thread: Thread, cut: int) -> Message | None:
    """The user message that has to stay although it lies before `cut`, because the cut falls inside its turn."""
    return thread[thread[cut].turn_start] if cut < len(thread) and 0 <= thread[cut].turn_start < cut else None


def step_of(thread: Thread, position: int) -> range:
    """The positions of the messages that cannot be parted from this one."""
    start, end = position, position + 1
    while start > 0 and not thread[start].separable:
        start -= 1
    while end < len(thread) and not thread[end].separable:
        end += 1
    return range(start, end)


def never_cut(thread: Thread, cut: int) -> set[int]:
    """The positions before `cut` that stay: the opener, and each step that holds state."""
    kept, at, first = set[int](), thread[cut - 1].state if cut else -1, opener(thread, cut)
    asked = -1
    while at >= 0:
        kept.update(step := step_of(thread, at))
        asked = thread[at].turn_start if thread[step.start].role == "assistant" else asked
        at = thread[step.start - 1].state if step.start else -1
    # A conversation may not open with a reply, so the earliest of those keeps its question.
    return kept | ({first.position if first else -1, asked} - {-1})


def last_reply(thread: Thread) -> int | None:
    """The position of the reply that the user is now answering. None in a tool loop, and in the first turn."""
    if not (thread and thread[-1].awaits_reply):
        return None
    before = reply_before(thread, len(thread))
    while before and before.role == "assistant" and not before.separable:
        before = thread[before.position - 1]
    return before.position if before and before.role == "assistant" and may_cut_before(before) else None


def call_for(thread: Thread, message: Message, nth: int = 0) -> ToolCall | None:
    """The call that the message's `nth` tool result answers."""
    start = step_of(thread, message.position).start
    step, wanted = thread[start : message.position], message.content.results[nth].call_id
    calls, nth = [call for earlier in step for call in earlier.calls], nth + sum(len(m.content.results) for m in step)
    return next((call for call in (*calls[nth : nth + 1], *calls) if call.id == wanted), None)


def calls_answered_by(thread: Thread, message: Message) -> list[ToolCall | None]:
    """One for each of its results."""
    results = range(len(message.content.results))
    return message.derived("calls", lambda: [call_for(thread, message, nth) for nth in results])


def task_messages(thread: Thread) -> list[Message]:
    """In a thread with tool calls, the newest question and those that it follows on from, newest first.

    A short message, such as "yes" or "option B", only answers the reply before it, so the task began earlier.
    """
    found: list[Message] = []
    position = thread[-1].turn_start if thread[-1].last_call >= 0 else -1
    while position >= 0 and len(found) < _MOST_ANSWERS:
        found.append(thread[position])
        reply = reply_before(thread, position) if _is_answer(thread[position]) else None
        position = reply.turn_start if reply else -1
    return found


def accepted_replies(thread: Thread) -> list[int]:
    """The positions of the replies that the task's short messages answer."""
    replies = (reply_before(thread, message.position) for message in filter(_is_answer, task_messages(thread)))
    return [reply.position for reply in replies if reply and reply.role == "assistant" and reply.text.strip()]


def reply_before(thread: Thread, position: int) -> Message | None:
    """The last reply or tool result before a position. A client may have put notes of its own after that."""
    before = (thread[at] for at in range(position - 1, -1, -1))
    return next((message for message in before if message.role == "assistant" or message.is_result), None)


def _is_answer(message: Message) -> bool:
    """A client may send notes of its own with what the user typed, as parts of their own."""
    sizes = (len(part.text.encode(errors="replace")) for part in message.content.parts if isinstance(part, Text))
    return message.position > 0 and not message.has_media and min(sizes, default=0) <= _SHORT_ANSWER
