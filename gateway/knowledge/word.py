"""A Word file, as the page that Mammoth makes of it. What Mammoth leaves out is first written into the file as text."""

import re
from typing import Any

import mammoth
from lxml import etree
from officemath2latex import process_math_string

from gateway.knowledge.formats import Unreadable
from gateway.knowledge.office import packed, unpacked
from gateway.knowledge.webpages import read_html
from gateway.knowledge.word_styles import Styles, qn
from policies.knowledge.document import Part

_MOST_COLUMNS = 63
_HEADINGS = "\n".join(f"p.level{level} => h{min(level, 6)}:fresh" for level in range(1, 11))


def read(data: bytes, largest: int) -> list[Part]:
    with unpacked(data, largest, "Word") as files:
        name = next(name for name in files if re.fullmatch(r"word/document\d*\.xml", name))
        document = _parsed(files[name])
        _remove_hidden(document)
        _write_equations(document)
        _fill_late_rows(document)
        _write_styles(
            document, Styles(*(_parsed(files.get(f"word/{n}.xml", b"<a/>")) for n in ("styles", "numbering")))
        )
        page = mammoth.convert_to_html(
            packed(files | {name: etree.tostring(document)}),
            style_map=_HEADINGS,
            include_embedded_style_map=False,
            convert_image=mammoth.images.img_element(lambda image: {}),
        )
    parts = read_html(page.value, largest)
    if not any(part.text.strip() for part in parts) and "<img" in page.value:
        raise Unreadable("has only images. Run it through OCR first")
    return parts


def _parsed(xml: bytes) -> Any:
    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False))


def _remove_hidden(document: Any) -> None:
    for hidden in list(document.iterfind(f".//{qn('r')}/{qn('rPr')}/{qn('vanish')}")):
        if hidden.get(qn("val")) not in ("0", "false", "off"):
            del hidden.getparent().getparent()[:]


def _write_equations(document: Any) -> None:
    for outer in list(document.iter("{*}oMathPara", "{*}oMath")):
        if outer.getparent() is not None and not outer.getparent().tag.endswith("oMathPara"):
            outer.getparent().replace(outer, _run(" ".join(map(_latex, outer.iter("{*}oMath")))))


def _latex(equation: Any) -> str:
    try:
        written = process_math_string(etree.tostring(equation, with_tail=False).decode())
    except Exception:  # A construct that the converter lacks can fail in any way, and must not cost the file.
        written = " ".join(equation.itertext())
    return "$" + " ".join(written.replace("\\ ", " ").split()) + "$"


def _fill_late_rows(document: Any) -> None:
    """A row may start some columns in, without any cells for those."""
    for skipped in list(document.iter(qn("gridBefore"))):
        for _ in range(min(int(skipped.get(qn("val"), 0)), _MOST_COLUMNS)):
            skipped.getparent().addnext(etree.Element(qn("tc")))


def _write_styles(document: Any, styles: Styles) -> None:
    """Gives each paragraph the number that Word shows before it, and a heading its level in any language."""
    for paragraph in list(document.iter(qn("p"))):
        # A text box is in the file twice, and Mammoth reads the other copy.
        is_copy = any(above.tag.endswith("}Choice") for above in paragraph.iterancestors())
        if is_copy or paragraph.find(f"{qn('pPr')}/{qn('rPr')}/{qn('del')}") is not None:
            continue
        level, label = styles.level(paragraph), styles.label(paragraph)
        if level or label:
            paragraph[:] = [child for child in paragraph if child.tag != qn("pPr")]
            paragraph.insert(0, settings := etree.Element(qn("pPr")))
            etree.SubElement(settings, qn("pStyle"), {qn("val"): f"level{level}"})
            paragraph.insert(1, _run(label))


def _run(text: str) -> Any:
    etree.SubElement(run := etree.Element(qn("r")), qn("t")).text = text
    return run
