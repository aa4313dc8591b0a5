"""Which names of a thread are worth keeping: those that were used, often, lately, and by the user or in a call."""

from collections import defaultdict
from collections.abc import Callable

from policies.thread.messages import Message, Thread
from policies.thread.steps import opener
from policies.tool_results.kinds import parsed
from policies.tool_results.names import Names, best_first, names_in, names_in_json, words_in
from policies.tool_results.wanted import plain_words

_A_MESSAGE = 400
_SAID, _CALLED, _RETURNED = 2.0, 3.0, 1.0
_LIKELY = 0.2
_SOUGHT = 24
_LOOK_BACK = 600
"""Messages. A name that has not come up in so many would hardly be kept, and cuts must stay quick."""


def names_of(text: str) -> dict[str, float]:
    value = parsed(text)
    return names_in(text) if value is None else names_in_json(value)


def mentioned(message: Message, text: str | None = None) -> Names:
    """`text` is what a rule has made of the message's own."""
    return message.derived(("names", text), lambda: _mentioned(message, message.text if text is None else text))


def ranked(thread: Thread, cut: int, ruled: Callable[[Message], str | None]) -> tuple[list[str], list[str]]:
    """The names before `cut` that are likely to be needed, and the rest, without those that stay in view."""
    worth: dict[str, float] = defaultdict(float)
    for message in thread[max(cut - _LOOK_BACK, 0) : cut]:
        recency = 1 / (1 + (cut - message.position) / 16)
        for name, weight in mentioned(message, ruled(message)).items():
            worth[name] += weight * recency
    staying = [opener(thread, cut), *(message for message in thread[cut:] if message.role == "assistant")]
    for name in (name for message in staying if message for name in mentioned(message)):
        worth.pop(name, None)
    names = best_first(worth)
    return [name for name in names if worth[name] >= _LIKELY], [name for name in names if worth[name] < _LIKELY]


def sought_by(thread: Thread, result: Message) -> list[str]:
    """The names that the agent had in mind when it asked for a result."""
    names = {name: weight for message in _prompts(thread, result) for name, weight in mentioned(message).items()}
    return best_first(names)[:_SOUGHT]


def topic_of(thread: Thread, result: Message) -> frozenset[str]:
    """The words that it had in mind."""
    return frozenset().union(*map(_words, _prompts(thread, result)))


def wording_of(thread: Thread, result: Message) -> list[str]:
    """The plain words by which the user or the call may name a part of a result."""
    return list(dict.fromkeys(word for message in _prompts(thread, result) for word in plain_words(message.full_text)))


def _prompts(thread: Thread, result: Message) -> list[Message]:
    """The user message that began the turn, and the message that made the call."""
    caller = next((n for n in range(result.position - 1, -1, -1) if not thread[n].is_result), -1)
    return [thread[position] for position in (result.turn_start, caller) if position >= 0]


def _words(message: Message) -> set[str]:
    return message.derived("name_words", lambda: words_in(message.full_text))


def _mentioned(message: Message, text: str) -> Names:
    weight = _RETURNED if message.is_result else _SAID
    found = {name: weight * own for name, own in _diluted(names_of(text)).items()}
    for call in message.calls:
        for name, own in _diluted({**names_in(call.name), **names_of(call.arguments)}).items():
            found[name] = _CALLED * own
    return found if len(found) <= _A_MESSAGE else {name: found[name] for name in best_first(found)[:_A_MESSAGE]}


def _diluted(names: Names) -> Names:
    """One name among hundreds is less likely to be used than one among three."""
    share = (1 + len(names) / 20) ** -0.5
    return {name: weight * share for name, weight in names.items()}
