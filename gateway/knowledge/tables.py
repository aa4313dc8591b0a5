"""Writes a table of any format as lines of cells, with its header apart, so that each passage can carry it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, pairwise
from typing import NamedTuple

from gateway.knowledge.reading import Reading
from policies.knowledge.document import Part

SAMPLE = 50
NUMBER = re.compile(r"\W{0,3}\d[\d\s.,:/-]*\W{0,2}")
_YEAR = re.compile(r"(?:19|20)\d\d")
_MOST_ABOVE, _MOST_HEADS, _LONGEST_TITLE = 10, 3, 200


class Merged(str):
    """The text of a cell that covers several columns."""


class Row(NamedTuple):
    cells: Sequence[str]
    """A merged cell is repeated in each place that it covers."""
    number: int = 0
    """Its place in the file, for messages."""
    stands_out: bool = False
    """It is bold, or its first cell is merged with the next."""

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def breadth(self) -> int:
        """How many cells it fills, a merged one counting once."""
        return sum(bool(cell) and cell != before for before, cell in pairwise(["", *self.cells]))

    def could_be_names(self) -> bool:
        """It holds no number but years."""
        return not any(NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in self.cells)


def table_parts(rows: Iterable[Sequence[str]], reading: Reading, page: int = 0) -> list[Part]:
    """For a file that says where its table begins and ends."""
    marked = (Row(cells, stands_out=bool(cells) and isinstance(cells[0], Merged)) for cells in rows)
    return list(written(tidied(marked, reading), page))


def tidied(rows: Iterable[Row], reading: Reading) -> list[Row]:
    """Each cell is one line, no row ends in an empty cell, and each gap is one empty row."""
    tidy, width = list[Row](), 1
    for row in rows:
        cells = [" ".join(cell.split()).replace("|", "\\|") for cell in row.cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells or (tidy and tidy[-1].cells):
            tidy.append(Row(cells, row.number, row.stands_out))
        width = max(width, len(cells))
        reading.spend(sum(map(len, cells)) + width)
    return tidy


def header_of(rows: list[Row]) -> int:
    """The first row that fills most of the columns, or all but the corner. What is above it is a title."""
    usual = max(row.breadth() for row in rows[:SAMPLE])
    is_header = (
        2 * row.breadth() > usual or (not row.cell(0) and row.breadth() == usual - 1) for row in rows[:_MOST_ABOVE]
    )
    return next(compress(count(), is_header), 0)


def written(rows: list[Row], page: int = 0) -> Iterator[Part]:
    """`rows` must be tidy."""
    filled = [row for row in rows if row.cells]
    if not filled:
        return
    width = max(len(row.cells) for row in filled)
    first = last = header_of(filled)
    while last + 2 < len(filled) and last - first + 1 < _MOST_HEADS and _header_goes_on(*filled[last : last + 3]):
        last += 1

    def line(row: Row) -> str:
        return f"| {' | '.join([*row.cells, *[''] * (width - len(row.cells))])} |"

    above = [line(row) if row.breadth() > 1 else max(row.cells) for row in filled[:first]]
    if sum(map(len, above)) > _LONGEST_TITLE:
        yield Part("\n".join(above), 0, page)
        above = []
    head = "\n".join([*above, *map(line, filled[first : last + 1])])
    if last + 1 == len(filled):
        yield Part(head, 0, page)
        return
    start = next(n for n, row in enumerate(rows) if row is filled[last + 1])
    for label, section in _sections(rows[start:], width):
        yield Part("\n".join(map(line, section)), 0, page, f"{head}\n{line(label)}" if label else head)


def _sections(rows: list[Row], width: int) -> Iterator[tuple[Row | None, list[Row]]]:
    """A label, such as "Refurbished", holds for the rows under it as far as the next label or gap."""
    labels, label, section = _labels(rows, width), None, list[Row]()
    for n, row in enumerate(rows):
        if section and (n in labels or (label and not row.cells)):
            yield label, section
            label, section = None, []
        if n in labels:
            label = row
        elif row.cells:
            section.append(row)
    if section:
        yield label, section


def _labels(rows: list[Row], width: int) -> set[int]:
    """A row with one text is most often a row whose other cells are empty, so it is a label only on evidence."""
    filled = [n for n, row in enumerate(rows) if row.cells]
    lone = {n for n in filled if rows[n].cells.count(rows[n].cells[0]) == len(rows[n].cells)}
    over_rows = [n for n, below in pairwise(filled) if n in lone and below not in lone]
    over_rows = [n for n in over_rows if not NUMBER.fullmatch(rows[n].cells[0])]
    marked = {n for n in over_rows if rows[n].stands_out and width > 1}
    # Plain text has no bold or merged cells. There, the labels must divide the whole table, from its first row on.
    divide = not marked and width > 2 and len(lone) == len(over_rows) > 1 and over_rows[0] == 0
    return set(over_rows) if divide and all(b - a > 2 for a, b in pairwise([*over_rows, len(rows)])) else marked


def _header_goes_on(header: Row, row: Row, below: Row) -> bool:
    """A merged heading has its columns' names under it. Names or units may also fill gaps, and stand over numbers."""
    if not row.could_be_names() or (row.cell(0) and row.breadth() == 1):
        return False
    if any(a and a == b and row.cell(n) != row.cell(n + 1) for n, (a, b) in enumerate(pairwise(header.cells))):
        return True
    over_numbers = any(cell and NUMBER.fullmatch(below.cell(n)) for n, cell in enumerate(row.cells))
    fills_gap = any(cell and not header.cell(n) for n, cell in enumerate(row.cells))
    return over_numbers and (fills_gap or not row.cell(0)) and not any(map(NUMBER.fullmatch, row.cells))
