"""A Word file's paragraphs and tables, under the headings that its styles give."""

import io
import zipfile
from collections.abc import Iterator
from functools import cache
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml.ns import qn

from gateway.knowledge.formats import Unreadable
from gateway.knowledge.notation import LOWERED, RAISED, STRUCK, spelled_out
from gateway.knowledge.word_lists import Numbering
from policies.knowledge.document import Part

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
"""Word wraps a file in this older container when it encrypts it."""
_MARKUP_A_CHARACTER = 5
_BODY_TEXT = 9
_DEEPEST_STYLE = 20


def read_docx(data: bytes, largest: int) -> list[Part]:
    if data.startswith(_COMPOUND_FILE):
        raise Unreadable("is encrypted, or is in the old .doc format. Save it as .docx without a password")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MARKUP_A_CHARACTER * largest:
                raise Unreadable("unpacks to far more than the size limit. Split it, or raise --max-size")
        document = docx.Document(io.BytesIO(data))
        parts = list(_parts(document))
    except Unreadable:
        raise
    except Exception:
        # Damage shows up as any of the errors of zipfile, zlib, lxml and python-docx.
        raise Unreadable("is corrupt, or is not a Word file") from None
    if not any(part.text.strip() for part in parts) and next(document.element.iter(qn("w:drawing")), None) is not None:
        raise Unreadable("has only images. Run it through OCR first")
    return parts


def _parts(document: Any) -> Iterator[Part]:
    @cache
    def level_of(style_id: str | None) -> int:
        style = document.styles.get_by_id(style_id, WD_STYLE_TYPE.PARAGRAPH)
        for _ in range(_DEEPEST_STYLE):
            if style is None or style.name == "Title":
                return int(style is not None)
            if (level := _outline_level(style.element)) is not None:
                return level
            style = style.base_style
        return 0

    numbering = Numbering(document)
    for block in _children(document.element.body, "w:p", "w:tbl"):
        if block.tag == qn("w:tbl"):
            rows = (
                " | ".join(_cell_text(cell, numbering) for cell in _children(row, "w:tc"))
                for row in _children(block, "w:tr")
            )
            yield Part("\n".join(rows))
        else:
            level = _outline_level(block)
            yield Part(_text(block, numbering), level_of(block.style) if level is None else level)


def _children(element: Any, *tags: str) -> Iterator[Any]:
    """Looks through content controls, which python-docx passes over."""
    for child in element:
        if child.tag in map(qn, tags):
            yield child
        elif child.tag in map(qn, ("w:sdt", "w:sdtContent", "w:customXml")):
            yield from _children(child, *tags)


def _outline_level(element: Any) -> int | None:
    """It holds in every language, which the names of styles do not. Level 1 is left for the title."""
    found = element.xpath("./w:pPr/w:outlineLvl/@w:val")
    return None if not found else 0 if int(found[0]) >= _BODY_TEXT else int(found[0]) + 2


def _text(paragraph: Any, numbering: Numbering) -> str:
    """With tracked changes accepted."""
    text = "".join(map(_marked, paragraph.xpath(".//w:r[not(ancestor::w:del or ancestor::w:moveFrom)]")))
    if not text and paragraph.xpath("./w:pPr/w:rPr/w:del"):
        return ""
    return numbering.label(paragraph) + spelled_out(text)


def _marked(run: Any) -> str:
    text: str = run.text
    if (font := run.rPr) is None:
        return text
    struck = any(line is not None and line.val for line in (font.strike, font.dstrike))
    for applies, (opening, closing) in ((font.superscript, RAISED), (font.subscript, LOWERED), (struck, STRUCK)):
        text = opening + text + closing if applies else text
    return text


def _cell_text(cell: Any, numbering: Numbering) -> str:
    return " ".join(" ".join(_text(paragraph, numbering) for paragraph in cell.iter(qn("w:p"))).split())
