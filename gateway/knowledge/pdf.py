"""A PDF's text and tables, page by page, under the headings that its bookmarks give."""

import io
import logging
import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial
from operator import sub
from typing import Any

import pdfplumber
import pypdf
import pypdfium2 as pdfium
from rich.cells import cell_len

from gateway.knowledge.pdf_forms import fields_on, filled_in, has_fields
from gateway.knowledge.pdf_tables import Table, tables_on
from gateway.knowledge.pdf_words import Box, Piece, text_of, words_on
from gateway.knowledge.reading import Reading, Unreadable, few, quoted
from gateway.knowledge.tables import table_parts
from policies.knowledge.document import Part
from policies.text.terms import HAN, without_radicals

_ENCRYPTED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
_NO_MEANING = "[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]"
# PDFium is not safe in two threads at once, even on different files.
_LOCK = threading.Lock()
_TABLE = "\ufdd6"
"""A noncharacter, which Unicode keeps for a program's own use."""
_MARGINS = 120
_PRESENTATION_FORMS = "[\ufb00-\ufdcf\ufdf0-\ufdff\ufe70-\ufefc]"

Bookmarks = list[tuple[str, int]]
"""The title and the level of each."""


def read(data: bytes, reading: Reading) -> list[Part]:
    parts: list[Part] = []
    for library in ("pdfminer", "pypdf"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        with _LOCK, closing(pdfium.PdfDocument(data)) as pdf, ExitStack() as stack:
            drawings = cache(lambda: stack.enter_context(pdfplumber.open(io.BytesIO(data))))
            objects, bookmarks = cache(lambda: pypdf.PdfReader(io.BytesIO(data))), defaultdict[int, Bookmarks](list)
            with reading.part("its bookmarks"):
                bookmarks = _bookmarks(pdf)
            if pdf.get_formtype() == pdfium.raw.FORMTYPE_XFA_FULL:
                reading.left_out.append("its XFA form. Print it to a new PDF from Adobe Reader")
            reading.left_out += (
                f"the attached file {quoted(pdf.get_attachment(n).get_name())}" for n in range(pdf.count_attachments())
            )
            for number in range(len(pdf)):
                with reading.part(f"page {number + 1}"), closing(pdf[number]) as page:
                    text, words = _filled_page(page, number, objects, reading)
                    tables = tables_on(page, words, partial(_drawn_tables, drawings, number))
                    parts += _page_parts(text, tables, bookmarks[number], number + 1, reading)
    except pdfium.PdfiumError as error:
        if error.err_code in _ENCRYPTED:
            raise Unreadable("is encrypted. Save a copy without the password") from None
        raise Unreadable("is corrupt, or is not a PDF") from None
    pages = {part.page for part in parts}
    blank = sorted(pages - {part.page for part in parts if part.text.strip() and not part.level})
    if len(blank) == len(pages) and not reading.is_damaged:
        raise Unreadable("has only images, or no text that can be copied. Run it through OCR first")
    if blank:
        reading.doubts.append(f"has no text on {len(blank)} of {len(pages)} pages ({few(blank)}). Scans need OCR")
    return list(_with_headers(parts))


def _filled_page(page: Any, number: int, objects: Callable[[], Any], reading: Reading) -> tuple[str, list[Piece]]:
    """Its text and its words, with what was filled in."""
    with closing(page.get_textpage()) as layer:
        words = list(words_on(page, layer, text := text_of(layer)))
    if has_fields(page):
        with reading.part(f"the form on page {number + 1}"):
            return filled_in(text, words, list(fields_on(page, objects().pages[number]["/Annots"])))
    return text, words


def _page_parts(text: str, found: list[Table], bookmarks: Bookmarks, page: int, reading: Reading) -> list[Part]:
    tables = []
    for table in found:
        rows = [[type(cell)(_tidied(cell)) for cell in row] for row in table.rows]
        is_text = len(rows[0]) == 1
        tables.append(
            [Part("\n".join(row[0] for row in rows), 0, page)] if is_text else table_parts(rows, reading, page)
        )
    reading.spend(len(text := _tidied(_with_marks(text, found))))
    return list(_with_tables(_under_headings(text, bookmarks, page), tables))


def _drawn_tables(drawings: Callable[[], Any], number: int) -> list[list[Box]]:
    try:
        with closing(drawings().pages[number]) as page:
            origin = page.cropbox[:2] * 2
            return [[tuple(map(sub, cell, origin)) for cell in table.cells] for table in page.find_tables()]
    except Exception:  # What PDFium reads may fail pdfminer in any way. Its tables are then found by their gaps.
        return []


def _with_marks(text: str, tables: list[Table]) -> str:
    """Each table's words give way to a line that stands for the table."""
    characters = list(text)
    for n, table in enumerate(tables):
        for word in table.words:
            characters[word.start : word.start + len(word.text)] = [""] * len(word.text)
        characters[min(word.start for word in table.words)] = f"\n{_TABLE}{n}\n"
    return "".join(characters).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _with_tables(parts: Iterable[Part], tables: list[list[Part]]) -> Iterator[Part]:
    for part in parts:
        for n, piece in enumerate(re.split(rf"(?m)^{_TABLE}([0-9]+)$", part.text) if tables else [part.text]):
            yield from tables[int(piece)] if n % 2 else [part._replace(text=piece)]


def _with_headers(parts: list[Part]) -> Iterator[Part]:
    """A table that goes on after a page break, with only a page number or the like between, keeps its header."""
    head, page, between = "", 0, 0
    for part in parts:
        goes_on = (
            part.head and head and part.page > page and part.head not in head and _width(part.head) == _width(head)
        )
        # A first row without a figure, above rows that have some, is the header of another table.
        if goes_on and (re.search(r"\d", part.head) or not re.search(r"\d", part.text)):
            part = part._replace(text=f"{part.head}\n{part.text}", head=head)
        page = part.page if part.head else page
        between = 0 if part.head else between + len(part.text.strip())
        head = part.head or ("" if part.level or between > _MARGINS else head)
        yield part


def _width(head: str) -> int:
    return head.rpartition("\n")[2].count(" | ")


def _bookmarks(pdf: pdfium.PdfDocument) -> defaultdict[int, Bookmarks]:
    by_page = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (target := bookmark.get_dest()) and (page := target.get_index()) is not None:
            by_page[page].append((bookmark.get_title(), bookmark.level + 1))
    return by_page


def _tidied(text: str) -> str:
    # U+FFFE stands where a word was hyphenated at the end of a line.
    text = re.sub(r"\r\n?", "\n", text).replace("\ufffe", "")
    text = re.sub(_PRESENTATION_FORMS, lambda found: unicodedata.normalize("NFKC", found[0]), without_radicals(text))
    text, unmapped = re.subn(_NO_MEANING, "", text)
    # A font that does not say which characters it draws gives codes, not text.
    return "" if unmapped > len("".join(text.split())) // 2 else text


def _under_headings(text: str, bookmarks: Bookmarks, page: int) -> Iterator[Part]:
    """A section begins at the line that holds its title, or else as early on the page as it can."""
    lines = text.split("\n")
    bare, done = ["".join(line.split()).casefold() for line in lines], 0
    for title, level in bookmarks:
        wanted = "".join(title.split()).casefold()
        holding = (n for n in range(done, len(lines)) if wanted in (bare[n], bare[n].lstrip("0123456789.、")))
        start = next(holding, done)
        if start > done:
            yield Part(unwrapped(lines[done:start]), 0, page)
        yield Part(title, level, page)
        done = start
    yield Part(unwrapped(lines[done:]), 0, page)


def unwrapped(lines: list[str]) -> str:
    """Chinese breaks a line in the middle of a word. Short lines, such as titles and list items, keep their break."""
    full = max(map(cell_len, lines), default=0) * 2 // 3
    ends = (line + ("\0" if cell_len(line) >= full else "\n") for line in map(str.rstrip, lines))
    return re.sub(f"(?<=[{HAN}，、])\0(?=[{HAN}])", "", "".join(ends)).replace("\0", "\n")
