"""The page headers, page footers and watermarks of a Word file. Each is read once, however many pages show it."""

import re
from typing import Any

from gateway.knowledge.notation import STRUCK, spelled_out
from gateway.knowledge.office import FALSE, Package, lies_in, tag_of
from gateway.knowledge.reading import Reading
from gateway.knowledge.word_styles import qn

_PAGE_NUMBER = re.compile(r"(?i)\s*(?:PAGE|NUMPAGES|SECTIONPAGES)\b")


def margins(document: Any, package: Package, name: str, reading: Reading) -> str:
    lines: list[str] = []
    for reference in document.iterfind(f".//{qn('sectPr')}/*"):
        kind = tag_of(reference).removesuffix("Reference")
        if kind not in ("header", "footer") or lies_in(reference, "sectPrChange"):
            continue
        with reading.part(f"a page {kind}"):
            if _is_shown(reference.get(qn("type")), document, package, name):
                content = package.xml(package.target(name, reference))
                lines += (f"Watermark: {mark.get('string')}" for mark in content.iterfind(".//{*}textpath[@string]"))
                texts = (_text(one) for one in content.iter(qn("p")) if not lies_in(one, "Fallback"))
                lines += (f"Page {kind}: {text}" for text in texts if re.search(r"\w", text))
    return "\n".join(dict.fromkeys(lines))


def _is_shown(pages: str, document: Any, package: Package, name: str) -> bool:
    """Word keeps the header of the first page, or of even pages, after it is switched off."""
    if pages == "even":
        return any(_is_on(package.xml(part), "evenAndOddHeaders") for part in package.related(name, "settings"))
    return pages != "first" or _is_on(document, "titlePg")


def _is_on(element: Any, setting: str) -> bool:
    return element is not None and any(found.get(qn("val")) not in FALSE for found in element.iter(qn(setting)))


def _text(paragraph: Any) -> str:
    """A page number is written as #, since the saved one is true of only one page."""
    text, in_number = "", False
    for run in paragraph.iter(qn("r")):
        look = run.find(qn("rPr"))
        if next(run.iterancestors(qn("p"))) is not paragraph or _is_on(look, "vanish"):
            continue
        is_number = bool(_PAGE_NUMBER.match(run.getparent().get(qn("instr"), "")))
        for piece in run:
            tag, words = tag_of(piece), piece.text or ""
            if tag == "instrText" and _PAGE_NUMBER.match(words):
                text, in_number = f"{text}#", True
            elif piece.get(qn("fldCharType")) == "end":
                in_number = False
            elif tag == "t" and is_number:
                text += "#"
            elif tag == "t" and not in_number:
                text += words.join(STRUCK) if _is_on(look, "strike") else words
            else:
                text += {"tab": " ", "ptab": " ", "br": " ", "noBreakHyphen": "-"}.get(tag, "")
    return " ".join(spelled_out(text).split())
