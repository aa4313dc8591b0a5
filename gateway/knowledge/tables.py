"""Writes a table of any format as lines of cells, with its header apart, so that each passage can carry it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, islice, pairwise

from gateway.knowledge.formats import TOO_MUCH_TEXT, Unreadable
from policies.knowledge.document import Part

Row = Sequence[str]

_SEPARATORS = "\t;|,"
_SAMPLE = 50
_MOST_ABOVE, _MOST_HEADS, _LONGEST_TITLE = 10, 3, 200
_NUMBER = re.compile(r"\W{0,3}\d[\d\s.,:/-]*\W?")


def table_parts(rows: Iterable[Row], largest: int, page: int = 0) -> list[Part]:
    """A merged cell must have been repeated in each place that it covers."""
    tidy, width = list[Row](), 0
    for row in rows:
        cells = [" ".join(cell.split()).replace("|", "\\|") for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells or (tidy and tidy[-1]):
            tidy.append(cells)
        if (largest := largest - sum(map(len, cells)) - max(width := max(width, len(cells)), 1)) < 0:
            raise Unreadable(TOO_MUCH_TEXT)
    return [part for table in _tables(tidy) for part in _written(table, page)]


def delimited(text: str, largest: int, *, is_table: bool) -> list[Part] | None:
    """The file as a table. Unless its name says that it `is_table`, nearly all of its lines must have as many cells."""
    stated = re.match(r"sep=(.)\n", text)
    text = text[stated.end() :] if stated else text

    def rows(separator: str, *, strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=separator, strict=strict)

    def regularity(separator: str) -> int:
        widths = Counter(len(row) for row in islice(rows(separator), _SAMPLE) if len(row) > 1)
        return max(widths.values(), default=0)

    try:
        separator = stated[1] if stated else max(_SEPARATORS, key=regularity)
        if regularity(separator) < (1 if is_table else 0.8 * _SAMPLE):
            return None
        return table_parts(rows(separator, strict=True), largest)
    except (csv.Error, ValueError):
        # A quotation mark that is never closed would swallow the rest, so the lines are kept as they are.
        head, _, rest = text.partition("\n")
        return [Part(rest, head=head)] if is_table else None


def _tables(rows: list[Row]) -> Iterator[list[Row]]:
    """After an empty row, names above the columns of numbers begin another table."""
    table, numeric, gap = list[Row](), set[int](), None
    for row in rows:
        if not row:
            gap = len(table)
            continue
        numbers = {n for n, cell in enumerate(row) if _NUMBER.fullmatch(cell)}
        if gap is not None and _breadth(row) > 1:
            if not numbers and any(n < len(row) and row[n] for n in numeric):
                yield table[:gap]
                table, numeric = table[gap:], set()
            gap = None
        table.append(row)
        numeric |= numbers
    yield table


def _written(rows: list[Row], page: int) -> Iterator[Part]:
    if not rows:
        return
    width, usual = max(map(len, rows)), max(map(_breadth, rows[:_SAMPLE]))
    # A header fills most of the columns, or all but the corner. What is above it is a title.
    is_header = (2 * _breadth(row) > usual or (not row[0] and _breadth(row) == usual - 1) for row in rows[:_MOST_ABOVE])
    first = next(compress(count(), is_header), 0)
    last = first
    while last + 2 < len(rows) and last - first + 1 < _MOST_HEADS and _header_goes_on(*rows[last : last + 3]):
        last += 1

    def line(row: Row) -> str:
        return f"| {' | '.join([*row, *[''] * (width - len(row))])} |"

    above = [line(row) if _breadth(row) > 1 else max(row) for row in rows[:first]]
    if sum(map(len, above)) > _LONGEST_TITLE:
        yield Part("\n".join(above), 0, page)
        above = []
    head, body = "\n".join([*above, *map(line, rows[first : last + 1])]), rows[last + 1 :]
    if not body:
        yield Part(head, 0, page)
    for label, section in _sections(body):
        yield Part("\n".join(map(line, section)), 0, page, f"{head}\n{line(label)}" if label else head)


def _sections(rows: list[Row]) -> Iterator[tuple[Row, list[Row]]]:
    """A row with one text, such as "Refurbished", says something of the rows under it, if such rows are few."""
    starts = [
        n
        for n, (row, below) in enumerate(pairwise(rows))
        if _breadth(row) == 1 and row[0] and not _NUMBER.fullmatch(row[0]) and _breadth(below) > 1
    ]
    starts = starts if 3 * len(starts) <= len(rows) else []
    if before := rows[: starts[0]] if starts else rows:
        yield (), before
    for start, end in pairwise([*starts, len(rows)]):
        yield rows[start], rows[start + 1 : end]


def _header_goes_on(header: Row, row: Row, below: Row) -> bool:
    """A merged heading has its columns' names under it. Names or units may also fill gaps, and stand over numbers."""
    if any(a and a == b for a, b in pairwise(header)):
        return True
    over_numbers = any(cell and _NUMBER.fullmatch(under) for cell, under in zip(row, below, strict=False))
    has_gaps = not all(header) or not all(row) or len(header) != len(row)
    return over_numbers and has_gaps and not any(map(_NUMBER.fullmatch, row))


def _breadth(row: Row) -> int:
    """How many cells it fills, a merged one counting once."""
    return sum(bool(cell) and cell != before for before, cell in pairwise(["", *row]))
