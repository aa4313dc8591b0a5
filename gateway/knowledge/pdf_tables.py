"""Finds the tables on a page of a PDF, which holds only words and lines at their places."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

from pypdfium2.raw import FPDF_PAGEOBJ_PATH

_CELL_GAP = 0.6
"""Words that are further apart than this much of their height are in different cells."""
_LONGEST_USUAL_CELL = 24
"""In characters. Columns of longer pieces are columns of prose."""
_LEAST_LINES = 3
_WITHIN_A_ROW = 0.75
"""Lines that are closer than this much of the usual distance may belong to one row."""

Box = tuple[float, ...]
"""Left, top, right and bottom."""


class Piece(NamedTuple):
    """A word, or words that stand together. Its place is measured from the top left of the page as it is shown."""

    text: str
    start: int
    """Within the page's text."""
    left: float
    top: float
    right: float
    bottom: float


class Table(NamedTuple):
    rows: list[list[str]]
    words: list[Piece]


def tables_on(page: Any, layer: Any, text: str, drawn: Callable[[], list[list[Box]]]) -> list[Table]:
    """`text` has one character for each of the layer's. `drawn` gives the cells of each ruled table, slowly."""
    words = list(_words(page, layer, text))
    if sum(len(_joined(line)) > 1 for line in _lines(words)) < 2:
        return []
    has_lines = next(page.get_objects(filter=[FPDF_PAGEOBJ_PATH]), None) is not None
    ruled = [table for found in drawn() if (table := _ruled(found, words))] if has_lines else []
    taken = {word for table in ruled for word in table.words}
    return ruled + list(_aligned(_lines([word for word in words if word not in taken])))


def _words(page: Any, layer: Any, text: str) -> Iterator[Piece]:
    (x0, y0, x1, y1), turn = page.get_bbox(), page.get_rotation()
    for found in re.finditer(r"\S+", text):
        first, last = (layer.get_charbox(at, loose=True) for at in (found.start(), found.end() - 1))
        a, b = min(first[0], last[0]), min(first[1], last[1])
        c, d = max(first[2], last[2]), max(first[3], last[3])
        boxes = {
            0: (a - x0, y1 - d, c - x0, y1 - b),
            90: (b - y0, a - x0, d - y0, c - x0),
            180: (x1 - c, b - y0, x1 - a, d - y0),
            270: (y1 - d, x1 - c, y1 - b, x1 - a),
        }
        yield Piece(found[0], found.start(), *boxes[turn])


def _lines(words: list[Piece]) -> list[list[Piece]]:
    lines: list[list[Piece]] = []
    for word in sorted(words, key=lambda word: word.top + word.bottom):
        if lines and (word.top + word.bottom) / 2 < lines[-1][0].bottom:
            lines[-1].append(word)
        else:
            lines.append([word])
    return [sorted(line, key=lambda word: word.left) for line in lines]


def _joined(line: list[Piece]) -> list[Piece]:
    cells = line[:1]
    for word in line[1:]:
        if word.left - cells[-1].right < _CELL_GAP * (word.bottom - word.top):
            cells[-1] = cells[-1]._replace(text=f"{cells[-1].text} {word.text}", right=word.right)
        else:
            cells.append(word)
    return cells


def _ruled(cells: list[Box], words: list[Piece]) -> Table | None:
    """A table whose cells are drawn. One that spans several places is repeated in each."""
    lefts, tops = (sorted({cell[n] for cell in cells}) for n in (0, 1))
    rows, held = [[""] * len(lefts) for _ in tops], list[Piece]()
    for cell in cells:
        held += (inside := _within(cell, words))
        for row in (row for row, top in zip(rows, tops, strict=True) if cell[1] <= top < cell[3]):
            for n in (n for n, left in enumerate(lefts) if cell[0] <= left < cell[2]):
                row[n] = " ".join(word.text for word in inside)
    is_table = len(lefts) > 1 and sum(len(set(row) - {""}) > 1 for row in rows) > 1
    return Table(rows, held) if is_table else None


def _within(box: Box, words: list[Piece]) -> list[Piece]:
    left, top, right, bottom = (2 * edge for edge in box)
    return [word for word in words if left <= word.left + word.right < right and top <= word.top + word.bottom < bottom]


def _aligned(lines: list[list[Piece]]) -> Iterator[Table]:
    """Tables without rules: a line of three cells or more, and the lines under it that leave its gaps open."""
    cells, start = list(map(_joined, lines)), 0
    while start < len(lines):
        columns, end = _columns([], cells[start]), start + 1
        while len(columns) >= 3 and end < len(lines) and len(wider := _columns(columns, cells[end])) >= len(columns):
            columns, end = wider, end + 1
        while end > start + 1 and len(cells[end - 1]) == 1:
            end -= 1
        columns = _columns([], [cell for line in cells[start:end] for cell in line])
        rows = _unwrapped(
            [_row(line, columns) for line in cells[start:end]], [line[0].top for line in cells[start:end]]
        )
        if len(rows) < _LEAST_LINES or median(len(cell) for row in rows for cell in row if cell) > _LONGEST_USUAL_CELL:
            start += 1
        else:
            yield Table(rows, [word for line in lines[start:end] for word in line])
            start = end


def _columns(columns: list[tuple[float, float]], cells: list[Piece]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for left, right in sorted([*columns, *((cell.left, cell.right) for cell in cells)]):
        if merged and left <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], right)
        else:
            merged.append((left, right))
    return merged


def _row(cells: list[Piece], columns: list[tuple[float, float]]) -> list[str]:
    row = [""] * len(columns)
    for n, same in groupby(cells, lambda cell: sum(left <= cell.left for left, _ in columns) - 1):
        row[n] = " ".join(cell.text for cell in same)
    return row


def _unwrapped(lines: list[list[str]], tops: list[float]) -> list[list[str]]:
    """A cell whose text wraps adds lines that are close to its row's, and that leave other columns empty."""
    steps, rows = [below - above for above, below in pairwise(tops)], lines[:1]
    near = _WITHIN_A_ROW * sorted(steps)[3 * len(steps) // 4] if steps else 0
    for (above, line), step in zip(pairwise(lines), steps, strict=True):
        if step < near and 2 * min(sum(map(bool, one)) for one in (above, line)) <= len(line):
            rows[-1] = [f"{a} {b}".strip() for a, b in zip(rows[-1], line, strict=True)]
        else:
            rows.append(line)
    return rows
