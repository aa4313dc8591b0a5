"""Brings a text within a number of tokens. Only text of about that size is ever counted."""

from collections.abc import Callable

from policies.text.tokens import Count

_MOST_CHARACTERS_A_TOKEN = 12


def left_out(characters: int) -> str:
    return f"[… {characters:,} characters left out …]"


def head_and_tail(text: str, tokens: int, count: Count) -> str:
    def ends(size: int) -> str:
        if 2 * size >= len(text):
            return text
        return f"{text[:size]}\n{left_out(len(text) - 2 * size)}\n{text[len(text) - size :]}".strip("\n")

    return largest(ends, tokens, tokens, count)


def largest(form: Callable[[int], str], guess: int, tokens: int, count: Count) -> str:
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
