"""A PDF's text and tables, page by page, under the headings that its bookmarks give."""

import io
import logging
import re
import sys
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial
from operator import sub
from typing import Any

import pdfplumber
import pypdfium2 as pdfium
from rich.cells import cell_len

from gateway.knowledge.formats import TOO_MUCH_TEXT, Unreadable
from gateway.knowledge.pdf_tables import Box, Table, tables_on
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


def read(data: bytes, largest: int) -> list[Part]:
    parts: list[Part] = []
    logging.getLogger("pdfminer").setLevel(logging.CRITICAL)
    try:
        with _LOCK, closing(pdfium.PdfDocument(data)) as pdf, ExitStack() as stack:
            bookmarks, drawings = _bookmarks(pdf), cache(lambda: stack.enter_context(pdfplumber.open(io.BytesIO(data))))
            for number in range(len(pdf)):
                with closing(pdf[number]) as page, closing(page.get_textpage()) as layer:
                    text = _text_of(layer)
                    found = tables_on(page, layer, text, partial(_drawn_tables, drawings, number))
                tables = [table_parts([[*map(_tidied, row)] for row in t.rows], largest, number + 1) for t in found]
                on_page = _under_headings(_tidied(_with_marks(text, found)), bookmarks[number], number + 1)
                new = list(_with_tables(on_page, tables))
                if (largest := largest - sum(len(part.text) for part in new)) < 0:
                    raise Unreadable(TOO_MUCH_TEXT)
                parts += new
    except pdfium.PdfiumError as error:
        if error.err_code in _ENCRYPTED:
            raise Unreadable("is encrypted. Save a copy without the password") from None
        raise Unreadable("is corrupt, or is not a PDF") from None
    if not any(part.text.strip() for part in parts if not part.level):
        raise Unreadable("has only images, or no text that can be copied. Run it through OCR first")
    return list(_with_headers(parts))


def _text_of(layer: Any) -> str:
    """With one character for each of the layer's, so that each has a place on the page."""
    text: str = layer.get_text_range()
    if len(text) == layer.count_chars():
        return text
    codes = (pdfium.raw.FPDFText_GetUnicode(layer, n) for n in range(layer.count_chars()))
    return "".join(chr(code) if code <= sys.maxunicode else "\ufffd" for code in codes)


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


def _bookmarks(pdf: pdfium.PdfDocument) -> defaultdict[int, list[tuple[str, int]]]:
    by_page = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (target := bookmark.get_dest()) and (page := target.get_index()) is not None:
            by_page[page].append((bookmark.get_title(), bookmark.level + 1))
    return by_page


def _tidied(text: str) -> str:
    # U+FFFE stands where a word was hyphenated at the end of a line.
    text = re.sub(r"\r\n?", "\n", text).replace("\ufffe", "")
    text = re.sub("[\ufb00-\ufb06]", lambda found: unicodedata.normalize("NFKC", found[0]), without_radicals(text))
    text, unmapped = re.subn(_NO_MEANING, "", text)
    # A font that does not say which characters it draws gives codes, not text.
    return "" if unmapped > len("".join(text.split())) // 2 else text


def _under_headings(text: str, bookmarks: list[tuple[str, int]], page: int) -> Iterator[Part]:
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
