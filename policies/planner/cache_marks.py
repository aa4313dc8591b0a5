"""Where `cache_control` goes, for providers that cache only what is marked.

A mark stores the prompt up to itself, and finds what an earlier request stored no more than 20 blocks before it. So
marks go where a later request will still agree with this one, and where an earlier one may have left off.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from policies.dialects.chat import RESULT_ROLES
from policies.text.jsontext import Json

if TYPE_CHECKING:
    from policies.planner.plan import Plan

MOST_MARKS = 4
_LOOK_BACK = 16
"""Short of the provider's 20, since a translation may make more blocks of a message than we count."""
_SMALLEST_PROMPT = 350
"""No provider caches less than 512 of its own tokens."""
_MARK = "cache_control"


class CacheMark(NamedTuple):
    message: int
    """Its place among the messages that are sent."""
    on: Literal["message", "part", "nothing"]
    """`nothing` takes the client's marks off the message."""
    ttl: str | None = None


def cache_marks(plan: "Plan", body: Json, *, received: int, continues: bool, translated: bool) -> list[CacheMark]:
    """The client sent the thread's last `received` messages. Unless it `continues`, only the system prompt recurs.

    A request that is `translated` by LiteLLM takes a mark on the message itself; others only on a part of its content.
    """
    messages, lead, window = plan.messages, len(plan.inputs.system), plan.window.messages
    theirs = {n: marks for n, message in enumerate(messages) if (marks := list(_marks_in(message)))}
    tools = body["tools"] if isinstance(body.get("tools"), list) else ()
    automatic = [body[_MARK]] if body.get(_MARK) else []
    room = MOST_MARKS - len(automatic) - sum(len(list(_marks_in(tool))) for tool in tools)
    room -= sum(map(len, theirs.values()))

    # A stored message keeps the mark that it had when it was the newest, so they pile up.
    first_received, changes = len(plan.inputs.thread) - received, []
    for at in [at for at in theirs if at >= lead]:
        if room < 0 or window[at - lead].position < first_received:
            room += len(theirs.pop(at))
            changes.append(CacheMark(at, "nothing"))
    if plan.total < _SMALLEST_PROMPT:
        return changes

    if automatic:
        theirs.setdefault(len(messages) - 1, []).extend(automatic)
    marked = set(theirs)
    for wanted, stores in _places(plan, continues=continues, may_loop=bool(tools)):
        n = next((n for n in range(wanted, -1, -1) if _can_carry(messages[n])), None)
        if room <= 0 or n is None or n in marked or (not stores and _is_in_reach(messages, n, marked)):
            continue
        # A mark with a short life must not come before one with a long life.
        later = (mark for at, marks in theirs.items() if at > n for mark in marks if isinstance(mark, dict))
        ttl = "1h" if any(mark.get("ttl") == "1h" for mark in later) else None
        whole = translated and (isinstance(messages[n]["content"], str) or messages[n]["role"] in RESULT_ROLES)
        changes.append(CacheMark(n, "message" if whole else "part", ttl))
        marked.add(n)
        room -= 1
    return changes


def with_cache_marks(messages: list[Json], marks: Sequence[CacheMark]) -> list[Json]:
    """Stored snapshots are put together again with this, so what it returns must never change."""
    marked = list(messages)
    for n, on, ttl in marks:
        message, mark = marked[n], {_MARK: {"type": "ephemeral"} | ({"ttl": ttl} if ttl else {})}
        if on == "nothing":
            marked[n] = _unmarked(message)
        elif on == "message":
            marked[n] = message | mark
        else:
            content = message["content"]
            parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
            marked[n] = message | {"content": [*parts[:-1], parts[-1] | mark]}
    return marked


def _places(plan: "Plan", *, continues: bool, may_loop: bool) -> Iterator[tuple[int, bool]]:
    """Best first: the last message of a prefix, and whether it is to be stored or only to be found."""
    lead, window, settings = len(plan.inputs.system), plan.window.messages, plan.inputs.policy.window
    fresh = min((written.position for written in plan.blocks if written.block.fresh), default=None)
    slides = bool(plan.checkpoint and settings and settings.turns and not settings.slack)
    last = lead + len(window) - 1
    if window and (may_loop or (continues and fresh is None and not slides)):
        yield last, True
    if fresh is not None and continues and not slides:
        # The fresh block is gone in the next turn, and with it everything that was stored after it.
        yield next(n for n, message in enumerate(window, lead) if message.position == fresh) - 1, True
    replies = [n for n, message in enumerate(window, lead) if message.role == "assistant"]
    questions = [n for n, message in enumerate(window, lead) if message.opens_turn]
    opens = bool(window) and window[-1].opens_turn
    if replies and not (opens and slides):
        yield replies[-1] - 1, False
    if opens and len(questions) > 1 and not slides:
        yield questions[-2] - 1, False
    # This one outlives cuts, and serves every conversation with the same system prompt and tools.
    yield lead - 1, True


def _is_in_reach(messages: list[Json], n: int, marked: set[int]) -> bool:
    following = min((at for at in marked if at > n), default=None)
    return following is not None and sum(map(_blocks, messages[n + 1 : following + 1])) <= _LOOK_BACK


def _blocks(message: Json) -> int:
    lists = (message.get(name) for name in ("content", "tool_calls", "thinking_blocks"))
    return sum(len(value) if isinstance(value, list) else bool(value) for value in lists)


def _can_carry(message: Json) -> bool:
    """Empty text and thinking cannot be marked, and a mark on the text before a call would leave the call out."""
    content = message.get("content")
    if isinstance(content, list) and content:
        content = content[-1].get("text") or content[-1].get("type") in ("image_url", "file")
    return bool(content.strip() if isinstance(content, str) else content) and not message.get("tool_calls")


def _marks_in(holder: Any) -> Iterator[Any]:
    if isinstance(holder, dict):
        if holder.get(_MARK):
            yield holder[_MARK]
        yield from _marks_in(holder.get("function"))
        for name in ("content", "tool_calls"):
            for inner in holder[name] if isinstance(holder.get(name), list) else ():
                yield from _marks_in(inner)


def _unmarked(holder: Any) -> Any:
    if isinstance(holder, list):
        return [_unmarked(inner) for inner in holder]
    if not isinstance(holder, dict):
        return holder
    nested = ("content", "tool_calls", "function")
    return {name: _unmarked(value) if name in nested else value for name, value in holder.items() if name != _MARK}
