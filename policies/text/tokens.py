"""Counting text in tokens. The gateway supplies the tokenizer."""

from collections.abc import Callable

Count = Callable[[str], int]

REQUEST_FRAMING = 3


def clip(text: str, tokens: int, count: Count, *, tail: bool = False) -> str:
    """The start of `text`, or its end, within `tokens`. The work depends on `tokens`, not on the text's length."""
    length = min(len(text), max(tokens, 0) * 8)
    while length:
        piece = text[-length:] if tail else text[:length]
        if (size := count(piece)) <= tokens:
            return piece
        length = min(length - 1, length * tokens // size)
    return ""
