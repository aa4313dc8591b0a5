"""Brings a text within a number of tokens. Only text of about that size is ever counted."""

from collections.abc import Callable, Sequence

from policies.text.tokens import Count
from policies.tool_results.excerpts import Excerpts, left_out
from policies.tool_results.json_values import Shapes
from policies.tool_results.kinds import parsed

_MOST_CHARACTERS_A_TOKEN = 12


def head_and_tail(text: str, tokens: int, count: Count) -> str:
    def ends(size: int) -> str:
        if 2 * size >= len(text):
            return text
        return f"{text[:size]}\n{left_out(len(text) - 2 * size)}\n{text[len(text) - size :]}".strip("\n")

    return _largest(ends, tokens, tokens, count)


def by_kind(
    text: str, tokens: int, count: Count, sought: Sequence[str], topic: frozenset[str], words: Sequence[str] = ()
) -> str:
    if (value := parsed(text)) is not None:
        return _largest(Shapes(value, sought, topic, words).at, 8, tokens, count)
    return _largest(Excerpts(text, sought, topic, words).within, 2 * tokens, tokens, count)


def _largest(form: Callable[[int], str], guess: int, tokens: int, count: Count) -> str:
    """The fullest `form(size)` that fits, to within a few percent; `form(0)` if none does."""
    longest = _MOST_CHARACTERS_A_TOKEN * tokens
    best, low, high, size = form(0), 0, None, max(guess, 1)
    while size > low and low <= longest:
        text = form(size)
        if len(text) <= longest and count(text) <= tokens:
            best, low = text, size
        else:
            high = size
        if high is not None and high - low <= low // 32:
            break
        size = 2 * low if high is None else (low + high) // 2
    return best
