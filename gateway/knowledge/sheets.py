"""An Excel workbook's visible cells as tables, with numbers as their formats show them."""

import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from gateway.knowledge.formats import TOO_MUCH_TEXT, Unreadable
from gateway.knowledge.notation import STRUCK, spelled_out
from gateway.knowledge.office import packed, unpacked
from gateway.knowledge.tables import table_parts
from policies.knowledge.document import Part

# A sheet may have a million rows that hold nothing but formatting, and parsing those would take minutes.
_EMPTY_CELL, _EMPTY_ROW = rb'<c r="[^<>]*/>', rb'<row r="[^<>]*(?:/>|></row>)'
_MERGED = rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"'
# A program that writes a workbook may leave its formulas for Excel to work out.
_UNCALCULATED = rb'<c (r="\w+"(?: s="\d+")?)(?: t="n")?><f>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>'
_FORMULA = rb'<c \1 t="inlineStr"><is><t>[not calculated: =\2]</t></is></c>'
_HIDDEN = rb'<(?:\w+:)?(row|col)( [^<>]*hidden="(?:1|true)"[^<>]*)>'
_FORMAT = r"([^#0?]*)([#,]*0*[0,#]*?0|#)(?:\.([0#]+))?([^#0?,/]*)"

Cells = dict[int, dict[int, str]]
"""By row and column, from 1."""


def read(data: bytes, largest: int) -> list[Part]:
    parts: list[Part] = []
    with unpacked(data, largest, "Excel") as files, warnings.catch_warnings(action="ignore"):
        for name in (name for name in files if "worksheets/" in name):
            filled = re.sub(_EMPTY_ROW, b"", re.sub(_EMPTY_CELL, b"", files[name]))
            files[name] = re.sub(_UNCALCULATED, _FORMULA, filled)
        book = openpyxl.load_workbook(packed(files), read_only=True, data_only=True, keep_links=False)
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            tables = table_parts(_rows(_cells(sheet, largest), files[sheet._worksheet_path], largest), largest)
            parts += [Part(sheet.title, 1), *tables] if tables else []
            largest -= sum(len(table.text) for table in tables)
    return parts


def _cells(sheet: Any, largest: int) -> Cells:
    cells: Cells = {}
    # The size that a sheet states may be wrong in either direction.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), 1):
        if (largest := largest - len(row)) < 0:
            raise Unreadable(TOO_MUCH_TEXT)
        if row and (filled := {cell.column: _marked(cell) for cell in row if cell.value is not None}):
            cells[number] = filled
    return cells


def _hidden(xml: bytes) -> tuple[set[int], list[range]]:
    """Rows and columns. Those that a filter hides, or that are folded in an outline, are one click away and count."""
    rows, columns, is_filtered = set[int](), list[range](), b"filterColumn" in xml
    for kind, written in re.findall(_HIDDEN, xml) if b"hidden=" in xml else ():
        given = {name: int(value) for name, value in re.findall(rb'(\w+)="(\d{1,9})"', written)}
        if kind == b"col" and not given.get(b"outlineLevel"):
            columns.append(range(given[b"min"], given[b"max"] + 1))
        elif not (given.get(b"outlineLevel") or is_filtered):
            rows.add(given.get(b"r", 0))
    return rows, columns


def _rows(cells: Cells, xml: bytes, largest: int) -> Iterator[list[str]]:
    """Without the columns that are hidden or empty throughout, and with one empty row for each gap."""
    (hidden_rows, hidden_columns), merged = _hidden(xml), re.findall(_MERGED, xml)
    rows, columns = sorted(cells.keys() - hidden_rows), sorted({column for row in cells.values() for column in row})
    columns = [column for column in columns if not any(column in hidden for hidden in hidden_columns)]
    for left, top, right, bottom in (range_boundaries(written.decode()) for written in merged):
        text, covered = (
            cells.get(top, {}).get(left, ""),
            columns[bisect_left(columns, left) : bisect_right(columns, right)],
        )
        for row in rows[bisect_left(rows, top) : bisect_right(rows, bottom)]:
            if (largest := largest - len(covered) - 1) < 0:
                raise Unreadable(TOO_MUCH_TEXT)
            cells[row] |= dict.fromkeys(covered, text)
    for row in rows:
        if row - 1 not in cells:
            yield []
        yield [cells[row].get(column, "") for column in columns]


def _marked(cell: Any) -> str:
    return spelled_out(_shown(cell).join(STRUCK)) if cell.has_style and cell.font.strike else _shown(cell)


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, timedelta):
        return "{}:{:02}:{:02}".format(*divmod((seconds := round(value.total_seconds())) // 60, 60), seconds % 60)
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if type(value) not in (int, float):
        return str(value).upper() if isinstance(value, bool) else str(value)
    if value == 0 and (word := re.fullmatch(r'[^;]*;[^;]*;"([^"]+)"(?:;.*)?', cell.number_format)):
        return word[1]
    if (written := _format(cell.number_format)) is None or not abs(value) < 1e15:
        return f"{value:.15g}"
    before, digits, decimals, after = written
    number = Decimal(f"{abs(value):.15g}") * (100 if "%" in before + after else 1)
    rounded = number.quantize(Decimal(1).scaleb(-min(len(decimals), 10)), ROUND_HALF_UP)
    text = (
        f"{rounded:,f}" if "," in digits else f"{rounded:f}".zfill(digits.count("0") + len(decimals) + bool(decimals))
    )
    return f"{'-' * (value < 0)}{before}{text}{after}"


@lru_cache(maxsize=256)
def _format(code: str) -> tuple[str, str, str, str] | None:
    """What stands before the number, its digits, its decimals and what follows. None for any other kind of format."""
    currencies = re.sub(r"\[\$([^\]-]*)[^\]]*\]", r"\1", code.partition(";")[0][:100])
    found = re.fullmatch(_FORMAT, re.sub(r'\[[^\]]*\]|[_*].|["\\]', "", currencies))
    return (found[1], found[2], found[3] or "", found[4].rstrip()) if found else None
