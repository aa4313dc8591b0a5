"""A Word file, as the page that Mammoth makes of it. What Mammoth leaves out is first written into the file as text."""

import io
import zipfile
from collections.abc import Callable
from html import escape
from typing import Any

import mammoth
from lxml import etree
from officemath2latex import process_math_string

from gateway.knowledge.drawings import Block, graphic
from gateway.knowledge.office import FALSE, Package, lies_in, listing_of, tag_of, unpacked
from gateway.knowledge.reading import Reading, Unreadable, quoted
from gateway.knowledge.webpages import read_html
from gateway.knowledge.word_margins import margins
from gateway.knowledge.word_styles import Styles, qn
from policies.knowledge.document import Part

_MOST_COLUMNS = 63
_MOST_FAILURES = 200
_HEADINGS = "\n".join(f"p.level{level} => h{min(level, 6)}:fresh" for level in range(1, 11))
_SIDE_PARTS = {"styles": "styles", "numbering": "list numbers", "footnotes": "footnotes", "endnotes": "endnotes"}


def read(data: bytes, reading: Reading) -> list[Part]:
    with unpacked(data, reading, "Word") as package:
        name, document = package.main("document")
        sides = _side_parts(package, name, reading)
        around = margins(document, package, name, reading)
        for content in (document, sides["footnotes"], sides["endnotes"]):
            _remove_hidden(content)
            _write_equations(content)
        _remove_loose_references(document, sides, reading)
        with reading.part("its charts and diagrams"):
            _write_graphics(document, package, name, reading)
        _fill_late_rows(document)
        with reading.part("some of its headings and list numbers"):
            _write_styles(document, Styles(sides["styles"], sides["numbering"]))
        files = _files_for_mammoth(package, name, sides)
        page = _converted(document, lambda: _html(files | {name: etree.tostring(document)}), reading)
    parts = read_html(page, reading)
    if not any(part.text.strip() for part in parts) and "<img" in page:
        raise Unreadable("has only images. Run it through OCR first")
    return [Part(around), *parts] if around else parts


def _side_parts(package: Package, document: str, reading: Reading) -> dict[str, Any]:
    """One that is absent or damaged is empty."""
    sides = {kind: etree.Element(qn(kind)) for kind in _SIDE_PARTS}
    for kind, words in _SIDE_PARTS.items():
        for name in package.related(document, kind):
            with reading.part(f"its {words}"):
                sides[kind] = package.xml(name)
    return sides


def _remove_loose_references(document: Any, sides: dict[str, Any], reading: Reading) -> None:
    for kind in ("footnote", "endnote"):
        notes = {note.get(qn("id")) for note in sides[f"{kind}s"]}
        for reference in [one for one in document.iter(qn(f"{kind}Reference")) if one.get(qn("id")) not in notes]:
            reading.lose(f"a {kind} of {quoted(_words(reference.getparent().getparent()))}")
            reference.getparent().remove(reference)


def _files_for_mammoth(package: Package, document: str, sides: dict[str, Any]) -> dict[str, bytes]:
    """Only the parts that it needs, so that no other can stop it."""
    files = {name: etree.tostring(sides[kind]) for kind in sides for name in package.related(document, kind)}
    listings = (listing_of(name) for name in ("", document, *files))
    return files | {name: package.data(name) for name in listings if name.lower() in package.markup}


def _html(files: dict[str, bytes]) -> str:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    images = mammoth.images.img_element(lambda image: {})
    return str(
        mammoth.convert_to_html(file, style_map=_HEADINGS, include_embedded_style_map=False, convert_image=images).value
    )


def _converted(document: Any, convert: Callable[[], str], reading: Reading) -> str:
    """If Mammoth fails, the body is halved until the paragraph or table that stops it stands alone."""
    body, pages, failures = document.find(qn("body")), [], 0
    stack = [list(body)]
    while stack:
        body[:] = blocks = stack.pop()
        try:
            pages.append(convert())
        except Exception:
            failures += 1
            if (half := len(blocks) // 2) and failures < _MOST_FAILURES:
                stack += blocks[half:], blocks[:half]
                continue
            reading.doubts.append(
                f"has markup that cannot be read at {quoted(_words(blocks[0]))}, so only the words there were read"
            )
            pages += (f"<p>{escape(_words(paragraph))}</p>" for block in blocks for paragraph in block.iter(qn("p")))
    return "".join(pages)


def _words(element: Any) -> str:
    return "".join(text.text or "" for text in element.iter(qn("t")))


def _write_graphics(document: Any, package: Package, name: str, reading: Reading) -> None:
    """Puts the text of SmartArt and the figures of charts after the paragraphs that hold them."""
    place, held = "at the start", list[tuple[Any, Block]]()
    for element in document.iter(qn("p"), qn("altChunk"), "{*}graphicData", "{*}OLEObject"):
        if element.tag == qn("p"):
            place = f"after {quoted(words)}" if (words := _words(element).strip()) else place
        elif tag_of(element) != "graphicData":
            reading.left_out.append(f"an embedded object {place}")
        elif not lies_in(element, "Fallback") and not lies_in(element, "del"):
            holder = next(above for above in element.iterancestors(qn("p")) if not lies_in(above, "Choice"))
            held += ((holder, block) for block in graphic(element, package, name, place, reading))
    for holder, block in reversed(held):
        for element in reversed(_elements(block)):
            holder.addnext(element)


def _elements(block: Block) -> list[Any]:
    if isinstance(block, str):
        # A page has no indents, so the depth of an item is shown by its dashes.
        return [_paragraph(line.replace("  ", "- ")) for line in block.split("\n")]
    table = etree.Element(qn("tbl"))
    for cells in block:
        row = etree.SubElement(table, qn("tr"))
        for text in cells:
            etree.SubElement(row, qn("tc")).append(_paragraph(text))
    return [table]


def _paragraph(text: str) -> Any:
    (paragraph := etree.Element(qn("p"))).append(_run(text))
    return paragraph


def _remove_hidden(document: Any) -> None:
    for hidden in list(document.iterfind(f".//{qn('r')}/{qn('rPr')}/{qn('vanish')}")):
        if hidden.get(qn("val")) not in FALSE:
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
        if lies_in(paragraph, "Choice") or paragraph.find(f"{qn('pPr')}/{qn('rPr')}/{qn('del')}") is not None:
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
