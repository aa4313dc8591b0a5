"""An Excel workbook's visible cells as tables. Of the styles, only number formats, bold and strike-through are read."""

import io
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lxml import etree
from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape

from gateway.knowledge.drawings import Block, as_parts, graphic, text_of
from gateway.knowledge.grids import grid_parts
from gateway.knowledge.notation import LOWERED, RAISED, STRUCK, spelled_out
from gateway.knowledge.number_formats import BUILT_IN, GENERAL, shown
from gateway.knowledge.office import FALSE, TRUE, Package, lies_in, tag_of, unpacked
from gateway.knowledge.reading import Reading, few
from gateway.knowledge.tables import Row
from policies.knowledge.document import Part

_MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_ROW, _VALUE, _TEXT = (_MAIN + tag for tag in ("row", "v", "t"))
_NOT_CALCULATED = "[not calculated: ="
_HEIGHTS = {"superscript": RAISED, "subscript": LOWERED}


class _Style(NamedTuple):
    code: str = GENERAL
    is_struck: bool = False
    is_bold: bool = False


_PLAIN = _Style()


@dataclass(slots=True)
class _Book:
    """What the cells of all sheets refer to."""

    from_1904: bool
    is_uncalculated: bool
    """The program that wrote it asks Excel to work out every formula, and may have saved 0 for each."""
    strings: list[str] = field(default_factory=list)
    styles: dict[str, _Style] = field(default_factory=dict)


@dataclass(slots=True)
class _Sheet:
    """Rows and columns count from 1."""

    title: str
    cells: dict[int, dict[int, str]] = field(default_factory=dict)
    standing_out: set[int] = field(default_factory=set)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: list[range] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    uncalculated: list[str] = field(default_factory=list)


def read(data: bytes, reading: Reading) -> list[Part]:
    parts: list[Part] = []
    with unpacked(data, reading, "Excel") as package:
        name, workbook = package.main("workbook")
        flags = {flag for settings in workbook for flag, value in settings.items() if value in TRUE}
        book = _Book("date1904" in flags, "fullCalcOnLoad" in flags)
        for strings in package.related(name, "sharedStrings"):
            if strings.lower() in package.markup:
                book.strings = [_string(item) for item in _streamed(package.data(strings), "si")]
        with reading.part("its formats of numbers and dates"):
            for styles in package.related(name, "styles"):
                book.styles = _styles(package.xml(styles))
        for listed in workbook.iterfind("{*}sheets/{*}sheet"):
            title = listed.get("name", "")
            if listed.get("state", "visible") != "visible":
                reading.left_out.append(f'the hidden sheet "{title}"')
                continue
            with reading.part(f'the sheet "{title}"'):
                source = package.target(name, listed)
                sheet = _sheet(title, package, source, book, reading)
                found = grid_parts(_rows(sheet, reading), reading, f' of the sheet "{title}"')
                found += as_parts(_drawn(package, source, f'on the sheet "{title}"', reading), reading)
                parts += [Part(title, 1), *found] if any(part.text for part in found) else []
    return parts


def _streamed(xml: bytes, *tags: str) -> Iterator[Any]:
    """Each element is dropped once it has been used, since a sheet's whole tree may not fit in memory."""
    for _, element in etree.iterparse(io.BytesIO(xml), tag=[_MAIN + tag for tag in tags], resolve_entities=False):
        yield element
        element.clear()
        while element.getprevious() is not None:
            del element.getparent()[0]


def _styles(styles: Any) -> dict[str, _Style]:
    codes = {str(n): code for n, code in BUILT_IN.items()}
    codes |= {one.get("numFmtId"): one.get("formatCode", GENERAL) for one in styles.iterfind("{*}numFmts/{*}numFmt")}
    fonts = {
        str(n): (_has(font, "strike"), _has(font, "b")) for n, font in enumerate(styles.iterfind("{*}fonts/{*}font"))
    }
    return {
        str(n): _Style(codes.get(style.get("numFmtId"), GENERAL), *fonts.get(style.get("fontId"), ()))
        for n, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    }


def _has(font: Any, feature: str) -> bool:
    return any(found.get("val") not in FALSE for found in font.iterfind(_MAIN + feature))


def _string(item: Any) -> str:
    """Without the phonetic guides that Japanese text may carry."""
    text = ""
    for piece in item:
        if piece.tag == _TEXT:
            text += piece.text or ""
        elif tag_of(piece) == "r":
            run = piece.findtext(_TEXT, "")
            for height in piece.iterfind("{*}rPr/{*}vertAlign"):
                run = run.join(_HEIGHTS.get(height.get("val"), ("", "")))
            text += run.join(STRUCK) if any(_has(font, "strike") for font in piece.iterfind("{*}rPr")) else run
    return spelled_out(
        unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace") if "_x" in text else text
    )


def _sheet(title: str, package: Package, source: str, book: _Book, reading: Reading) -> _Sheet:
    sheet, number, xml = _Sheet(title), 0, package.data(source)
    tables = (package.data(name) for name in package.related(source, "table") if name.lower() in package.markup)
    is_filtered = any(b"filterColumn" in part for part in (xml, *tables))
    for element in _streamed(xml, "row", "col", "mergeCell"):
        # What is folded in an outline, or hidden by a filter, is one click away and so is read.
        is_hidden = element.get("hidden") in TRUE and element.get("outlineLevel", "0") == "0"
        if element.tag == _ROW:
            number = int(element.get("r") or number + 1)
            _read_row(element, number, sheet, book, reading)
            if is_hidden and not is_filtered:
                sheet.hidden_rows.add(number)
        elif is_hidden:
            sheet.hidden_columns.append(range(int(element.get("min")), int(element.get("max")) + 1))
        elif tag_of(element) == "mergeCell":
            sheet.merged.append(element.get("ref"))
    if sheet.uncalculated:
        reading.doubts.append(
            f'has formulas with no saved value on the sheet "{title}" ({few(sheet.uncalculated)}). '
            "Open it in Excel and save it"
        )
    return sheet


def _read_row(row: Any, number: int, sheet: _Sheet, book: _Book, reading: Reading) -> None:
    filled, column, is_bold = dict[int, str](), 0, True
    for cell in row:
        column = column_index_from_string(place.rstrip("0123456789")) if (place := cell.get("r")) else column + 1
        if not len(cell):
            continue
        style = book.styles.get(cell.get("s", "0"), _PLAIN)
        try:
            text = _value(cell, style.code, book)
        except (ValueError, IndexError):
            reading.lose(f'the cell {get_column_letter(column)}{number} of the sheet "{sheet.title}"')
            continue
        if text.startswith(_NOT_CALCULATED):
            sheet.uncalculated.append(f"{get_column_letter(column)}{number}")
        if text:
            filled[column] = spelled_out(text.join(STRUCK)) if style.is_struck else text
            is_bold = is_bold and style.is_bold
    if filled:
        sheet.cells[number] = filled
        if is_bold:
            sheet.standing_out.add(number)


def _value(cell: Any, code: str, book: _Book) -> str:
    kind, last = cell.get("t", "n"), cell[-1]
    written = last.text if last.tag == _VALUE else cell.findtext(_VALUE)
    if kind == "inlineStr":
        return "".join(map(_string, cell.iterchildren(_MAIN + "is")))
    # A program that writes a workbook may leave its formulas for Excel to work out.
    is_unsaved = (not written and kind != "str") or (written == "0" and book.is_uncalculated)
    if is_unsaved and (formula := cell.findtext(_MAIN + "f")) is not None:
        return f"{_NOT_CALCULATED}{formula}]"
    if not written:
        return ""
    if kind == "s":
        return book.strings[int(written)]
    if kind == "b":
        return "TRUE" if written in TRUE else "FALSE"
    return shown(written, code, from_1904=book.from_1904) if kind == "n" else str(written)


def _rows(sheet: _Sheet, reading: Reading) -> Iterator[Row]:
    """Without what is hidden, and with one empty row or column for each gap."""
    cells, used = sheet.cells, {column for row in sheet.cells.values() for column in row}
    hidden = {column for column in used if any(column in span for span in sheet.hidden_columns)}
    for kind, names in (
        ("columns", [get_column_letter(column) for column in sorted(hidden)]),
        ("rows", sorted(sheet.hidden_rows & cells.keys())),
    ):
        if names:
            reading.left_out.append(f'the hidden {kind} of the sheet "{sheet.title}" ({few(names)})')
    rows = sorted(cells.keys() - sheet.hidden_rows)
    columns = sorted(used - hidden)
    columns = sorted({*columns, *(column - 1 for column in columns[1:] if column - 1 not in used)})
    for left, top, right, bottom in map(range_boundaries, sheet.merged):
        text = cells.get(top, {}).get(left, "")
        covered = columns[bisect_left(columns, left) : bisect_right(columns, right)]
        for row in rows[bisect_left(rows, top) : bisect_right(rows, bottom)]:
            reading.spend(len(covered) + 1)
            cells[row] |= dict.fromkeys(covered, text)
            if len(covered) > 1 and covered[0] == columns[0]:
                sheet.standing_out.add(row)
    for row in rows:
        if row - 1 not in cells:
            yield Row([])
        yield Row([cells[row].get(column, "") for column in columns], row, row in sheet.standing_out)


def _drawn(package: Package, sheet: str, place: str, reading: Reading) -> list[Block]:
    """The text boxes, SmartArt and charts that lie over the cells."""
    blocks: list[Block] = []
    with reading.part(f"the drawings {place}"):
        if package.related(sheet, "comments"):
            reading.left_out.append(f"the comments {place}")
        for source in package.related(sheet, "drawing"):
            for shape in package.xml(source).iter("{*}txBody", "{*}graphicData"):
                if not lies_in(shape, "Fallback"):
                    is_text = tag_of(shape) == "txBody"
                    blocks += [text_of(shape)] if is_text else graphic(shape, package, source, place, reading)
    return blocks
