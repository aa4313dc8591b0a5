"""The words on a page of a PDF, each with its place in the page's text and on the page."""

import re
import sys
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from pypdfium2.raw import FPDFText_GetUnicode

CELL_GAP = 0.6
"""Words that are further apart than this much of their height do not stand together."""
_RIGHT_TO_LEFT = "[\u0590-\u06ff\u0750-\u077f]{2,}"
_LAM_ALEF = "ل[اأإآ]"

Box = tuple[float, ...]
"""Left, top, right and bottom, from the top left of the page as it is shown."""


class Piece(NamedTuple):
    """A word, or words that stand together."""

    text: str
    start: int
    """Within the page's text."""
    left: float
    top: float
    right: float
    bottom: float


def text_of(layer: Any) -> str:
    """With one character for each of the layer's, so that each has a place on the page."""
    text: str = layer.get_text_range()
    if len(text) != layer.count_chars():
        codes = (FPDFText_GetUnicode(layer, n) for n in range(layer.count_chars()))
        text = "".join(chr(code) if code <= sys.maxunicode else "\ufffd" for code in codes)
    return _with_ligatures_in_order(text, layer)


def _with_ligatures_in_order(text: str, layer: Any) -> str:
    """PDFium turns right-to-left text round letter by letter, and so also the letters that one glyph stands for."""
    glyphs = (
        list(places)
        for word in re.finditer(_RIGHT_TO_LEFT, text)
        for _, places in groupby(range(*word.span()), layer.get_charbox)
    )
    ligatures = [slice(places[0], places[-1] + 1) for places in glyphs if len(places) > 1]
    # A font may give a ligature a code of its own, and PDFium spells those out in the right order.
    if not ligatures or any(re.fullmatch(_LAM_ALEF, text[ligature]) for ligature in ligatures):
        return text
    letters = list(text)
    for ligature in ligatures:
        if text[ligature] != "الله":
            letters[ligature] = reversed(text[ligature])
    return "".join(letters)


def words_on(page: Any, layer: Any, text: str) -> Iterator[Piece]:
    frame, turn = page.get_bbox(), page.get_rotation()
    for found in re.finditer(r"\S+", text):
        first, last = (layer.get_charbox(at, loose=True) for at in (found.start(), found.end() - 1))
        corners = min(first[0], last[0]), min(first[1], last[1]), max(first[2], last[2]), max(first[3], last[3])
        yield Piece(found[0], found.start(), *as_shown(corners, frame, turn))


def as_shown(corners: tuple[float, ...], frame: tuple[float, ...], turn: int) -> Box:
    """`corners` and the page's `frame` are in the file's terms: left, bottom, right and top, before any turn."""
    (a, b, c, d), (x0, y0, x1, y1) = corners, frame
    boxes = {
        0: (a - x0, y1 - d, c - x0, y1 - b),
        90: (b - y0, a - x0, d - y0, c - x0),
        180: (x1 - c, b - y0, x1 - a, d - y0),
        270: (y1 - d, x1 - c, y1 - b, x1 - a),
    }
    return boxes[turn]


def lines_of(words: list[Piece]) -> list[list[Piece]]:
    lines: list[list[Piece]] = []
    for word in sorted(words, key=lambda word: word.top + word.bottom):
        if lines and (word.top + word.bottom) / 2 < lines[-1][0].bottom:
            lines[-1].append(word)
        else:
            lines.append([word])
    return [sorted(line, key=lambda word: word.left) for line in lines]


def phrases(line: list[Piece]) -> list[list[Piece]]:
    """The words that stand together, from the left."""
    found = [line[:1]]
    for word in line[1:]:
        if word.left - found[-1][-1].right < CELL_GAP * (word.bottom - word.top):
            found[-1].append(word)
        else:
            found.append([word])
    return found
