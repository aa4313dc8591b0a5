"""Finds the tables on a page of a PDF, which holds only words and lines. Without good evidence, words stay text."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

from pypdfium2.raw import FPDF_PAGEOBJ_PATH

from gateway.knowledge.pdf_words import Box, Piece, lines_of, phrases
from gateway.knowledge.tables import NUMBER

_LONGEST_USUAL_CELL = 24
"""In characters. Columns of longer pieces are columns of prose."""
_LEAST_LINES = 3
_WITHIN_A_ROW = 0.75
"""Lines that are closer than this much of the usual distance may belong to one row."""
_LIST_ITEM = re.compile(r"(?:[-–*•◦▪■●○·‣➢►✓✔✗✘×o\ue000-\uf8ff]|\d{1,2}[.)]|[a-z]\)) +\w*[^\W\d]")
_WIDEST_INDENT = 2.5
"""How far an item may stand from its bullet, in heights of its line."""

Column = tuple[float, float]


class Table(NamedTuple):
    rows: list[list[str]]
    """If it has one column, these are lines of text in the order in which people read them."""
    words: list[Piece]


def tables_on(page: Any, words: list[Piece], drawn: Callable[[], list[list[Box]]]) -> list[Table]:
    """`drawn` gives the cells of each ruled table, slowly."""
    if sum(len(phrases(line)) > 1 for line in lines_of(words)) < 2:
        return []
    has_lines = next(page.get_objects(filter=[FPDF_PAGEOBJ_PATH]), None) is not None
    ruled = [table for found in drawn() if (table := _ruled(found, words))] if has_lines else []
    taken = {word for table in ruled for word in table.words}
    return ruled + list(_aligned(lines_of([word for word in words if word not in taken])))


def _cells(line: list[Piece]) -> list[Piece]:
    """A bullet is part of its item, and not a column."""
    cells: list[Piece] = []
    for words in phrases(line):
        # Right-to-left text is in order in the page's text, not on the page.
        text = " ".join(word.text for word in sorted(words, key=lambda word: word.start))
        cell = words[0]._replace(text=text, right=words[-1].right)
        is_near = cells and cell.left - cells[-1].right < _WIDEST_INDENT * (cell.bottom - cell.top)
        if is_near and " " not in cells[-1].text and _LIST_ITEM.match(item := f"{cells[-1].text} {text}"):
            cells[-1] = cells[-1]._replace(text=item, right=cell.right)
        else:
            cells.append(cell)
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
    """Tables without rules: a line of several cells, and the lines under it that leave its gaps open."""
    cells, start = list(map(_cells, lines)), 0
    while start < len(lines):
        columns, end = _columns([], cells[start]), start + 1
        while len(columns) > 1 and end < len(lines) and len(wider := _columns(columns, cells[end])) >= len(columns):
            # Two cells are little evidence, so they do not head wider rows, or rows that stand far below.
            line_height = cells[end][0].bottom - cells[end][0].top
            if len(columns) == 2 and (len(wider) > 2 or cells[end][0].top - cells[end - 1][0].bottom > 2 * line_height):
                break
            columns, end = wider, end + 1
        # A lone line at the left is the text after the table. One further right belongs to a longer column.
        while end > start + 1 and len(cells[end - 1]) == 1 and not _goes_on(cells[end - 1][0], columns):
            end -= 1
        words = [word for line in lines[start:end] for word in line]
        tables = _tables(cells[start:end], words) if end - start > 1 else None
        yield from tables or ()
        start = start + 1 if tables is None else end


def _goes_on(cell: Piece, columns: list[Column]) -> bool:
    return bool(_LIST_ITEM.match(cell.text)) or any(abs(cell.left - left) < 1 for left, _ in columns[1:])


def _tables(lines: list[list[Piece]], words: list[Piece]) -> list[Table] | None:
    """What lines that share their columns are. None if they are nothing, though the lines after the first may be."""
    columns = _columns([], [cell for line in lines for cell in line])
    rows = [_row(line, columns) for line in lines]
    texts = [[cell for cell in column if cell] for column in zip(*rows, strict=True)]
    if len(columns) < 2:
        return None
    if len(columns) == 2 and all(label.endswith((":", "：")) for label in texts[0]):
        return [Table([[" ".join(row)] for row in rows], words)]
    sides = _written_apart(columns, words)
    if all(sum(bool(_LIST_ITEM.match(cell)) for cell in column) > 1 for column in texts):
        return [] if len(sides) > 1 else [Table([[cell] for column in texts for cell in column], words)]
    has_figures = any(all(map(NUMBER.fullmatch, column[1:])) for column in texts[1:]) and all(map(all, rows))
    if len(sides) > 1 and not (len(sides) == len(columns) and has_figures):
        return [table for side in sides for table in _aligned(lines_of(side))]
    rows = _unwrapped(rows, [line[0].top for line in lines])
    is_prose = median(len(cell) for row in rows for cell in row if cell) > _LONGEST_USUAL_CELL
    is_headed = 2 * sum(map(bool, rows[0])) > len(columns)
    is_filled = sum(sum(map(bool, row)) > 1 for row in rows) >= (_LEAST_LINES if len(columns) == 2 else 2)
    return [Table(rows, words)] if len(rows) >= _LEAST_LINES and is_headed and is_filled and not is_prose else None


def _written_apart(columns: list[Column], words: list[Piece]) -> list[list[Piece]]:
    """A file holds a table row by row, and a page's columns one after the other. These are the words of each such."""
    by_column: list[list[Piece]] = [[] for _ in columns]
    for word in words:
        by_column[max(sum(left <= word.left for left, _ in columns) - 1, 0)].append(word)
    sides = by_column[:1]
    for column in by_column[1:]:
        ours, theirs = ([word.start for word in side] for side in (sides[-1], column))
        if ours and theirs and (max(ours) < min(theirs) or max(theirs) < min(ours)):
            sides.append(column)
        else:
            sides[-1] += column
    return sides


def _columns(columns: list[Column], cells: list[Piece]) -> list[Column]:
    merged: list[Column] = []
    for left, right in sorted([*columns, *((cell.left, cell.right) for cell in cells)]):
        if merged and left <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], right)
        else:
            merged.append((left, right))
    return merged


def _row(cells: list[Piece], columns: list[Column]) -> list[str]:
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
