"""The words on a page of a PDF, each with its place in the page's text and on the page."""

import math
import re
import sys
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from statistics import median_high
from typing import Any, NamedTuple

from pypdfium2.raw import FPDFText_GetCharAngle, FPDFText_GetUnicode

_CELL_GAP = 0.6
"""Words that are further apart than this much of their height do not stand together."""
_RIGHT_TO_LEFT = re.compile("[\u0591-\u05f2\u0620-\u065f\u066e-\u06ef\u06fa-\u06ff\u0750-\u077f]{2,}")
"""Letters of Hebrew and Arabic. Their digits run from the left."""
_LAM_ALEF, _ALLAH = "ل[اأإآ]", "الله"
_LEVEL = 0.9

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
    return _in_reading_order(text, layer)


def _in_reading_order(text: str, layer: Any) -> str:
    """PDFium turns a right-to-left word round letter by letter, or not at all. Its letters' places show the order."""
    letters, ligatures = list(text), list[slice]()
    for word in _RIGHT_TO_LEFT.finditer(text):
        places = range(*word.span())
        middles = {n: sum(layer.get_charbox(n, loose=True)[::2]) for n in places}
        bases = [middles[n] for n in places if not unicodedata.combining(text[n])]
        is_level = math.cos(FPDFText_GetCharAngle(layer, word.start())) > _LEVEL
        if is_level and bases != sorted(bases, reverse=True):
            letters[slice(*word.span())] = (text[n] for n in sorted(places, key=lambda n: -middles[n]))
            continue
        # The letters that one glyph stands for, such as lam and alef, have one place, and must not have been turned.
        glyphs = (list(same) for _, same in groupby(places, layer.get_charbox))
        ligatures += (slice(glyph[0], glyph[-1] + 1) for glyph in glyphs if len(glyph) > 1)
    # A font may give each ligature a code of its own, and PDFium spells those out in the right order.
    if not any(re.fullmatch(_LAM_ALEF, text[ligature]) for ligature in ligatures):
        for ligature in (ligature for ligature in ligatures if text[ligature] != _ALLAH):
            letters[ligature] = reversed(text[ligature])
    return "".join(letters)


def words_on(page: Any, layer: Any, text: str) -> Iterator[Piece]:
    frame, turn = page.get_bbox(), page.get_rotation()
    for found in re.finditer(r"\S+", text):
        places = range(*found.span()) if _RIGHT_TO_LEFT.search(found[0]) else (found.start(), found.end() - 1)
        lefts, bottoms, rights, tops = zip(*[layer.get_charbox(at, loose=True) for at in places], strict=True)
        corners = min(lefts), min(bottoms), max(rights), max(tops)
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
    found, height = [line[:1]], median_high(word.bottom - word.top for word in line)
    for word in line[1:]:
        if word.left - found[-1][-1].right < _CELL_GAP * max(height, word.bottom - word.top):
            found[-1].append(word)
        else:
            found.append([word])
    return found
