"""Splits text at the ends of sentences. Spans are in order, never overlap, and leave out only white space."""

import re
from collections.abc import Iterator

from policies.text.tokens import Count, clip

Span = tuple[int, int]

_CLOSERS = "[\"'”’」』）》)\\]]*+"
_WIDE, _NARROW = "。！？；…।؟", ".!?"
# A pattern that opens with one set of characters skips all others without being tried at them.
_END = f"[{_WIDE}{_NARROW}\\n](?:(?<=[{_WIDE}])[{_WIDE}]*+{_CLOSERS}|(?<=[{_NARROW}])[{_NARROW}]*+{_CLOSERS})?"
_ABBREVIATION = r"(?<![\w'])(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|No|Fig|vs|approx)\Z|(?:\A|\n) *\d{1,2}\Z"
_PAUSES = ("，", ", ", "、", " ", ",")


def sentences(text: str, longest: int | None = None) -> list[Span]:
    """A line break ends a sentence too. One of more than `longest` characters is broken at a comma or a space."""
    spans: list[Span] = []
    start = 0
    for end in (*_ends(text), len(text)):
        while longest and end - start > longest:
            pause = _pause(text, start, start + longest)
            spans += _trimmed(text, start, pause)
            start = pause
        spans += _trimmed(text, start, end)
        start = end
    return spans


def passages(text: str, longest: int) -> list[Span]:
    """Runs of whole sentences, each of at most `longest` characters."""
    if len(text) <= longest:
        return _trimmed(text, 0, len(text))
    spans: list[Span] = []
    line = 0
    while line < len(text):
        # Finding sentences is slow, so the lines that fit whole are taken without it.
        if spans and (last_break := text.rfind("\n", line, spans[-1][0] + longest)) >= 0:
            for _, end in _trimmed(text, line, last_break):
                spans[-1] = (spans[-1][0], end)
            line = last_break + 1
        following = text.find("\n", line) + 1 or len(text)
        for start, end in sentences(text[line:following], longest):
            if spans and line + end - spans[-1][0] <= longest:
                spans[-1] = (spans[-1][0], line + end)
            else:
                spans.append((line + start, line + end))
        line = following
    return spans


def opening_length(text: str, tokens: int, count: Count) -> int:
    """How much of the text's start fits `tokens`. It ends with a sentence or a word, unless that loses half of it."""
    most = len(clip(text, tokens, count))
    if most == len(text):
        return most
    ends = [end for _, end in sentences(text[: 2 * most]) if most // 2 < end <= most]
    return max(ends, default=0) or max(text.rfind(" ", most // 2, most), 0) or most


def _ends(text: str) -> Iterator[int]:
    for found in re.finditer(_END, text):
        start, end = found.span()
        if text[start] in _NARROW:
            # Inside a number, a file name or a URL. Chinese that follows needs no space.
            if end < len(text) and not text[end].isspace() and text[end] < "\u2e80":
                continue
            if found[0] == "." and re.search(_ABBREVIATION, text[max(start - 8, 0) : start]):
                continue
            if text.endswith(" no.", 0, end) and text[end + 1 : end + 2].isdigit():
                continue
        yield end


def _pause(text: str, start: int, limit: int) -> int:
    found = (text.rfind(mark, (start + limit) // 2, limit) for mark in _PAUSES)
    return next((at + 1 for at in found if at >= 0), limit)


def _trimmed(text: str, start: int, end: int) -> list[Span]:
    piece = text[start:end].lstrip()
    return [(end - len(piece), end - len(piece) + len(piece.rstrip()))] if piece else []
