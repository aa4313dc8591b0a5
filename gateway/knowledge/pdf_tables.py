"""Finds the tables on a page of a PDF, which holds only words and lines. Without good evidence, words stay text."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

from pypdfium2.raw import FPDF_PAGEOBJ_PATH

from gateway.knowledge.pdf_words import Box, Piece, lines_of, phrases
from gateway.knowledge.tables import NUMBER, Merged

_LONGEST_USUAL_CELL = 24
"""In characters. Columns of longer pieces are columns of prose."""
_LEAST_LINES = 3
_WITHIN_A_ROW = 0.75
"""Lines that are closer than this much of the usual distance may belong to one row."""
_BULLET = re.compile(r"[•◦▪‣➢►o\ue000-\uf8ff]|\d{1,2}[.)]|[a-z]\)")
_SIGN = re.compile("[-–*■●○·✓✔✗✘×]")
"""Each may be a bullet, or all of a cell."""
_LIST_ITEM = re.compile(rf"(?:{_BULLET.pattern}|{_SIGN.pattern}) +\w*[^\W\d]")
_BULLET_INDENT, _SIGN_INDENT, _WIDEST_ROW_GAP, _LONGEST_HEADER = 3, 1.6, 2, 3
"""In lines."""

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
        before = cells[-1].text if cells else ""
        indent = _BULLET_INDENT if _BULLET.fullmatch(before) else _SIGN_INDENT if _SIGN.fullmatch(before) else 0
        is_near = indent and cell.left - cells[-1].right < indent * (cell.bottom - cell.top)
        if is_near and _LIST_ITEM.match(item := f"{before} {text}"):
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
        text = " ".join(word.text for word in inside)
        covered = [n for n, left in enumerate(lefts) if cell[0] <= left < cell[2]]
        for row in (row for row, top in zip(rows, tops, strict=True) if cell[1] <= top < cell[3]):
            for n in covered:
                row[n] = Merged(text) if len(covered) > 1 else text
    is_table = len(lefts) > 1 and sum(len(set(row) - {""}) > 1 for row in rows) > 1
    return Table(rows, held) if is_table else None


def _within(box: Box, words: list[Piece]) -> list[Piece]:
    left, top, right, bottom = (2 * edge for edge in box)
    return [word for word in words if left <= word.left + word.right < right and top <= word.top + word.bottom < bottom]


def _aligned(lines: list[list[Piece]]) -> Iterator[Table]:
    """Tables without rules: a line of several cells, and the lines under it that leave its gaps open."""
    cells, start = list(map(_cells, lines)), 0
    while start < len(lines):
        end = start + _sharing_columns(cells[start:])
        words = [word for line in lines[start:end] for word in line]
        tables = _tables(cells[start:end], words) if end - start > 1 else None
        yield from tables or ()
        start = start + 1 if tables is None else end


def _sharing_columns(lines: list[list[Piece]]) -> int:
    """How many lines, from the first on, stand in the same columns."""
    columns, end = _columns([], lines[0]), 1
    while len(columns) > 1 and end < len(lines):
        line, wider = lines[end], _columns(columns, lines[end])
        if len(wider) < len(columns) or _follows_columns(lines[:end], line, columns):
            break
        if _heads_another(lines[:end], line):
            break
        if len(columns) == 2 and not _continues_pair(lines[end - 1], line, wider):
            break
        columns, end = wider, end + 1
    while end > 1 and _is_plain_line(lines[end - 1], columns):
        end -= 1
    return end


def _heads_another(above: list[list[Piece]], line: list[Piece]) -> bool:
    """It holds only names, and stands much further down than any line `above` did."""
    *steps, last = (below[0].top - one[0].top for one, below in pairwise([*above, line]))
    return len(steps) > 1 and last > _WIDEST_ROW_GAP * max(steps) and not any(NUMBER.fullmatch(c.text) for c in line)


def _continues_pair(above: list[Piece], line: list[Piece], columns: list[Column]) -> bool:
    """Two cells are little evidence, so the line under them must be near, and of the same kind."""
    is_near = line[0].top - above[0].bottom < _WIDEST_ROW_GAP * (line[0].bottom - line[0].top)
    has_own_columns = len(columns) == 2 and sum(map(bool, _row(line, columns))) == len(line)
    is_wrapped = len(line) == 1 and line[0].left > columns[0][0] + 1 and any(_LIST_ITEM.match(c.text) for c in above)
    return is_near and has_own_columns and (is_wrapped or not _is_plain_line(line, columns))


def _follows_columns(above: list[list[Piece]], line: list[Piece], columns: list[Column]) -> bool:
    """The lines `above` were written column by column, and `line` is the text that comes after them."""
    if len(above) <= _LONGEST_HEADER or line[0].left > columns[0][1] or above[1][0].start > above[0][-1].start:
        return False
    cells = [cell for one in above for cell in one]
    return line[0].start > max(cell.start for cell in cells) and len(_written_apart(columns, cells)) > 1


def _is_plain_line(line: list[Piece], columns: list[Column]) -> bool:
    """It is one piece, which is neither an item of a list nor the end of a longer column further right."""
    is_in_column = any(left - 1 < line[0].left < right for left, right in columns[1:])
    return len(line) == 1 and not is_in_column and not _LIST_ITEM.match(line[0].text)


def _tables(lines: list[list[Piece]], words: list[Piece]) -> list[Table] | None:
    """What lines that share their columns are. None if they are nothing, though the lines after the first may be."""
    columns = _columns([], [cell for line in lines for cell in line])
    rows = [_row(line, columns) for line in lines]
    texts = [[cell for cell in column if cell] for column in zip(*rows, strict=True)]
    if len(columns) < 2:
        return None
    if len(columns) == 2 and all(label.endswith((":", "：")) for label in texts[0]):
        return [Table([[" ".join(row)] for row in rows], words)]
    if all(sum(bool(_LIST_ITEM.match(cell)) for cell in column) > 1 for column in texts):
        return [Table([[cell] for column in texts for cell in column], words)]
    sides = _written_apart(columns, words)
    has_figures = any(all(map(NUMBER.fullmatch, column[1:])) for column in texts[1:]) and all(map(all, rows))
    if len(sides) > 1 and not (len(sides) == len(columns) and has_figures):
        return [table for side in sides for table in _aligned(lines_of(side))]
    rows = _unwrapped(rows, [line[0].top for line in lines])
    is_prose = median(len(cell) for row in rows for cell in row if cell) > _LONGEST_USUAL_CELL
    is_headed = 2 * sum(map(bool, rows[0])) > len(columns) and not _SIGN.fullmatch(rows[0][0])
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
