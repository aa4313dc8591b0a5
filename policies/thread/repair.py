"""Makes a stored thread valid to send again, with a request's messages after it."""

from operator import attrgetter

from policies.dialects.chat import RESULT_ROLES, calls_of, is_empty_reply, text_of, with_text
from policies.text.jsontext import Json
from policies.thread.messages import Thread


def repaired(stored: Thread, raws: list[Json], *, held: int = 0) -> list[Json]:
    """Leaves out stored calls that were never answered, and empty replies, which would wedge the session.

    The first `held` of `raws` were stored too. Only the end of the thread is gone through, unless it has a flaw.
    """
    messages = list(map(attrgetter("raw"), stored))
    if len(stored) > 1 and stored[-1].role == stored[-2].role == "assistant" and not stored[-2].calls:
        messages[-2:] = [_continued(*messages[-2:])]
    start = min(stored[-1].flaw, len(messages)) - 1 if stored and stored[-1].flaw >= 0 else len(messages) - 1
    while start > 0 and stored[start].is_result:
        start -= 1
    # The user message before a step that is left out may have to be merged with the one after it.
    start = max(start - 1, 0)
    return messages[:start] + _without_flaws(messages[start:] + raws, len(messages) - start + held)


def _without_flaws(joined: list[Json], held: int) -> list[Json]:
    kept: list[Json] = []
    position, gap = 0, False
    while position < len(joined):
        raw, end = joined[position], position + 1
        stored_reply = position < held and raw["role"] == "assistant"
        calls = len(calls_of(raw)) if stored_reply else 0
        while calls and end < len(joined) and joined[end]["role"] in RESULT_ROLES:
            end += 1
        # A request that answers only some of the calls is the client's mistake, for the upstream to name.
        unanswered = end - position - 1 < calls and end <= held
        if unanswered or (stored_reply and is_empty_reply(raw)):
            gap = True
        elif gap and raw["role"] == "user" and kept and kept[-1]["role"] == "user":
            kept[-1], gap = _merged(kept[-1], raw), False
        else:
            kept += joined[position:end]
            gap = False
        position = end
    return kept


def _continued(prefill: Json, reply: Json) -> Json:
    """Some servers repeat the prefill at the start of their reply."""
    start, rest = text_of(prefill), text_of(reply)
    return reply if rest.startswith(start) else with_text(reply, start + rest)


def _merged(first: Json, second: Json) -> Json:
    contents = [first.get("content") or "", second.get("content") or ""]
    if all(isinstance(content, str) for content in contents):
        return {**second, "content": "\n\n".join(contents)}
    lists = [[{"type": "text", "text": content}] if isinstance(content, str) else content for content in contents]
    return {**second, "content": [part for parts in lists for part in parts]}
