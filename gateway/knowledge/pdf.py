"""A PDF's text, page by page, under the headings that its bookmarks give."""

import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
from rich.cells import cell_len

from gateway.knowledge.formats import Unreadable
from policies.knowledge.document import Part
from policies.text.terms import HAN

_ENCRYPTED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
_NO_MEANING = "[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]"
# PDFium is not safe in two threads at once, even on different files.
_LOCK = threading.Lock()


def read_pdf(data: bytes, largest: int) -> list[Part]:
    parts: list[Part] = []
    try:
        with _LOCK, closing(pdfium.PdfDocument(data)) as pdf:
            bookmarks = _bookmarks(pdf)
            for number in range(len(pdf)):
                with closing(pdf[number]) as page, closing(page.get_textpage()) as layer:
                    text = _tidied(layer.get_text_range())
                if (largest := largest - len(text)) < 0:
                    raise Unreadable("unpacks to more text than the size limit. Split it, or raise --max-size")
                parts += _under_headings(text, bookmarks[number], number + 1)
    except pdfium.PdfiumError as error:
        if error.err_code in _ENCRYPTED:
            raise Unreadable("is encrypted. Save a copy without the password") from None
        raise Unreadable("is corrupt, or is not a PDF") from None
    if not any(part.text.strip() for part in parts if not part.level):
        raise Unreadable("has only images, or no text that can be copied. Run it through OCR first")
    return parts


def _bookmarks(pdf: pdfium.PdfDocument) -> defaultdict[int, list[tuple[str, int]]]:
    by_page = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (target := bookmark.get_dest()) and (page := target.get_index()) is not None:
            by_page[page].append((bookmark.get_title(), bookmark.level + 1))
    return by_page


def _tidied(text: str) -> str:
    # U+FFFE stands where a word was hyphenated at the end of a line.
    text = re.sub(r"\r\n?", "\n", text).replace("\ufffe", "")
    # Ligatures, and radicals that fonts put for the characters that they look like.
    text = re.sub("[\ufb00-\ufb06\u2f00-\u2fdf]", lambda found: unicodedata.normalize("NFKC", found[0]), text)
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
