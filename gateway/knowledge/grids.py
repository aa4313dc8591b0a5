"""Finds the tables in a sheet or a CSV file, which does not say where they begin and end. A doubt is reported."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from gateway.knowledge.reading import Reading, quoted
from gateway.knowledge.tables import NUMBER, SAMPLE, Row, header_of, tidied, written
from policies.knowledge.document import Part

_SEPARATORS = "\t;|,"
_NUMBERS = {"integer", "number"}
_WEAK_SIGNS = {"title", "other values"}
"""A section of a table of texts may show these too."""


def delimited(text: str, reading: Reading, *, is_table: bool) -> list[Part] | None:
    """The file as tables. Unless its name says that it `is_table`, nearly all of its lines must have as many cells."""
    stated = re.match(r"sep=(.)\n", text)
    text = text[stated.end() :] if stated else text

    def rows(separator: str, *, strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=separator, strict=strict, skipinitialspace=separator != " ")

    def regularity(separator: str) -> int:
        widths = Counter(len(row) for row in islice(rows(separator), SAMPLE) if len(row) > 1)
        return max(widths.values(), default=0)

    found: list[Row] = []
    try:
        separator = stated[1] if stated else max(_SEPARATORS, key=regularity)
        if regularity(separator) < (1 if is_table else 0.8 * SAMPLE):
            return None
        for number, cells in enumerate(rows(separator, strict=True), 1):
            found.append(Row(cells, number))
    except (csv.Error, ValueError):
        if not is_table:
            return None
        # A quotation mark that is never closed would swallow the rest.
        reading.doubts.append(f"has a stray quotation mark in row {len(found) + 1}, so its lines were kept as they are")
        head, _, rest = text.partition("\n")
        return [Part(rest, head=head) if rest.strip() else Part(head)]
    return grid_parts(found, reading)


def grid_parts(rows: Iterable[Row], reading: Reading, place: str = "") -> list[Part]:
    """`place` follows the number of a row in a message."""
    parts: list[Part] = []
    for band in _stacked(tidied(rows, reading), reading, place):
        sides = _side_by_side(band, reading, place)
        for table in sides if len(sides) == 1 else (one for side in sides for one in _stacked(side, reading, place)):
            parts += written(table)
    return parts


def _stacked(rows: list[Row], reading: Reading, place: str) -> Iterator[list[Row]]:
    """The rows after a gap go on under the same header, unless they show that they are another table."""
    blocks = [list(block) for is_filled, block in groupby(rows, lambda row: bool(row.cells)) if is_filled]
    table, titles, wide = list[Row](), list[Row](), list[Row]()
    for n, block in enumerate(blocks):
        first = next((at for at, row in enumerate(block) if row.breadth() > 1), None)
        if first is None:
            titles += [Row([]), *block]
            continue
        below = block[first + 1 : first + SAMPLE] or (blocks[n + 1][:SAMPLE] if n + 1 < len(blocks) else [])
        signs = _signs(wide, block[first], below, has_title=bool(first or titles)) if wide else set()
        if "names" in signs or (len(signs) > 1 and signs != _WEAK_SIGNS):
            yield table
            above, table, wide = wide, [], []
            if signs - _WEAK_SIGNS == {"narrower"} and _is_like(above, block[first], below):
                reading.doubts.append(
                    f"has a title over row {block[first].number}{place}, which was read as the header of a new table. "
                    "If it is a row of the table above, remove the blank line"
                )
        elif signs in ({"over numbers"}, _WEAK_SIGNS):
            reading.doubts.append(
                f"has only text in row {block[first].number}{place}, which was read as a row of the table above. "
                "If it is a header, move its table to a sheet or a file of its own"
            )
        table += [*titles, Row([]), *block]
        titles = []
        wide += islice((row for row in block if row.breadth() > 1), SAMPLE - len(wide))
    if table or titles:
        yield table + titles


def _signs(above: list[Row], row: Row, below: list[Row], *, has_title: bool) -> set[str]:
    """What speaks for `row` being the header of the rows `below`, and not a row of the table `above`."""
    below = [one for one in below if one.breadth() > 1]
    if not below or not row.could_be_names():
        return set()
    header = above[at := header_of(above)]
    body, columns = above[at + 1 :], range(max(len(header.cells), len(row.cells)))
    repeated = [n for n, cell in enumerate(row.cells) if cell and cell == header.cell(n)]
    signs = {
        "names": any(all(one.cell(n) != row.cell(n) for one in (*body, *below)) for n in repeated),
        "over numbers": any(
            _kind(cell) not in {"", *_NUMBERS} and _are_numbers(below, n) for n, cell in enumerate(row.cells)
        ),
        "other values": any(_kinds(body or above, n).isdisjoint(_kinds(below, n)) for n in columns)
        and (bool(body) or len(row.cells) != len(header.cells)),
        "wider": len(row.cells) > max(len(one.cells) for one in above) and all(row.cells) and len(below) > 1,
        "narrower": has_title
        and all(row.cells)
        and max(len(one.cells) for one in below) <= len(row.cells) < min(len(one.cells) for one in (header, *body)),
        "stands out": row.stands_out and not below[0].stands_out,
        "numbers end": has_title
        and any(
            _are_numbers(body, n) and _kind(row.cell(n)) == "text" and _NUMBERS.isdisjoint(_kinds(below, n))
            for n in columns
        ),
        "looks like the header": header.stands_out and row.stands_out and not below[0].stands_out,
        "title": has_title,
    }
    return {sign for sign, holds in signs.items() if holds}


def _is_like(above: list[Row], row: Row, below: list[Row]) -> bool:
    """The rows hold the kinds of values that the table `above` has in the same columns."""
    return all(_kinds([row, *below], n) - {""} <= _kinds(above[1:], n) for n in range(len(row.cells)))


def _are_numbers(rows: list[Row], column: int) -> bool:
    return set() < _kinds(rows, column) - {""} <= _NUMBERS


def _kinds(rows: list[Row], column: int) -> set[str]:
    return {_kind(row.cell(column)) for row in rows}


def _kind(cell: str) -> str:
    if NUMBER.fullmatch(cell):
        return "integer" if cell.isdecimal() else "number"
    return "code" if re.search(r"\d", cell) else cell and "text"


def _side_by_side(rows: list[Row], reading: Reading, place: str) -> list[list[Row]]:
    """Empty columns part two tables, unless they only set a table's figures off from its labels. They are dropped."""
    if max(row.breadth() for row in rows[:SAMPLE]) == max(len(row.cells) for row in rows):
        return [rows]
    used = {row.cells.index(cell) for row in rows for cell in {*row.cells} if cell}
    # A title that is merged across the tables does not join them.
    inner = {n for row in rows if len({*row.cells, ""}) > 2 for n, cell in enumerate(row.cells) if cell} or used
    runs: list[list[int]] = []
    for column in sorted(used | inner):
        if not runs or (column in inner and column - 1 not in inner and column > min(inner)):
            runs.append([])
        runs[-1].append(column)
    sides = runs[:1]
    for run in runs[1:]:
        if _stand_apart(_cut(rows, sides[-1]), _cut(rows, run), reading, place):
            sides.append(run)
        else:
            sides[-1] = sides[-1] + run
    return [_cut(rows, side) for side in sides]


def _stand_apart(left: list[Row], right: list[Row], reading: Reading, place: str) -> bool:
    is_list = all(len(row.cells) < 2 for row in right)
    left = [row for row in left if row.breadth() > 1]
    right = [row for row in right if row.breadth() > 1 or (is_list and row.cells)]
    if len(left) < 2 or len(right) < 2:
        return False
    is_as_long = left[-1].number == right[-1].number
    if is_list and (is_as_long or right[-1].number - right[0].number >= len(right)):
        return False
    if not is_list and (left[0].cell(0) == right[0].cell(0) or not is_as_long):
        return True
    if _are_numbers(right[1:SAMPLE], 0):
        return False
    reading.doubts.append(
        f"has an empty column before {quoted(right[0].cell(0))} in row {right[0].number}{place}, and was read "
        "as two tables side by side. If they are one, remove that column"
    )
    return True


def _cut(rows: list[Row], columns: list[int]) -> list[Row]:
    cut = []
    for row in rows:
        cells = [row.cell(column) for column in columns]
        while cells and not cells[-1]:
            cells.pop()
        cut.append(Row(cells, row.number, row.stands_out))
    return cut
