"""A PowerPoint file's slides as pages under their titles, with their tables, charts, SmartArt and notes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gateway.knowledge.drawings import Block, as_parts, graphic, text_of
from gateway.knowledge.office import FALSE, TRUE, Package, tag_of, unpacked
from gateway.knowledge.reading import Reading, Unreadable
from gateway.knowledge.slide_order import Box, Shape, in_order
from policies.knowledge.document import Part

_TITLES = ("title", "ctrTitle")
_FOOTERS = ("dt", "ftr", "sldNum")


def read(data: bytes, reading: Reading) -> list[Part]:
    parts: list[Part] = []
    with unpacked(data, reading, "PowerPoint") as package:
        name, deck = package.main("presentation")
        for page, listed in enumerate(deck.iterfind("{*}sldIdLst/{*}sldId"), 1):
            with reading.part(f"slide {page}"):
                parts += _slide(package, package.target(name, listed), page, reading)
    if parts and not reading.is_damaged and all(p.text == f"Slide {p.page}" or not p.text.strip() for p in parts):
        raise Unreadable("has only images. Run it through OCR first")
    return parts


def _slide(package: Package, name: str, page: int, reading: Reading) -> list[Part]:
    slide = package.xml(name)
    if slide.get("show") in FALSE:
        reading.left_out.append(f"hidden slide {page}")
        return []
    title, footers, boxes = "", list[Block](), _inherited_boxes(package, name)

    def blocks_of(group: Any) -> list[Block]:
        nonlocal title
        shapes = []
        for shape in _visible(group):
            with reading.part(f"a shape on slide {page}"):
                placeholder, found = _placeholder(shape), list[Block]()
                if tag_of(shape) == "grpSp":
                    found = blocks_of(shape)
                elif (data := shape.find("{*}graphic/{*}graphicData")) is not None:
                    found = graphic(data, package, name, f"on slide {page}", reading)
                elif not title and placeholder.get("type") in _TITLES:
                    title = text_of(shape)
                elif text := text_of(shape):
                    (footers if placeholder.get("type") in _FOOTERS else found).append(text)
                if found:
                    shapes.append(Shape(_box(shape) or boxes.get(placeholder.get("idx", "")) or Box(), found))
        return in_order(shapes)

    blocks = blocks_of(slide.find("{*}cSld/{*}spTree")) + footers
    if not blocks and slide.find(".//{*}pic") is not None:
        reading.left_out.append(f"the picture that is all of slide {page}")
    with reading.part(f"the notes of slide {page}"):
        for notes in map(package.xml, package.related(name, "notesSlide")):
            texts = (text_of(shape) for shape in notes.iter("{*}sp") if _placeholder(shape).get("type") == "body")
            blocks += (f"Notes: {text}" for text in texts if text)
    reading.spend(sum(map(len, blocks)))
    return [Part(title or f"Slide {page}", 1, page), *as_parts(blocks, reading, page)]


def _visible(group: Any) -> Iterator[Any]:
    # An equation or a newer chart is followed by a picture of it, for older programs.
    for shape in (shape for one in group for shape in (one[0] if tag_of(one) == "AlternateContent" else [one])):
        settings = shape.find("*/{*}cNvPr")
        if settings is not None and settings.get("hidden") not in TRUE:
            yield shape


def _inherited_boxes(package: Package, slide: str) -> dict[str, Box]:
    """Where the slide's layout puts each placeholder."""
    with suppress(Exception):  # A layout that is missing or damaged costs only the order of the shapes.
        shapes = package.xml(package.related(slide, "slideLayout")[0]).iter("{*}sp")
        return {_placeholder(shape).get("idx", "0"): box for shape in shapes if (box := _box(shape))}
    return {}


def _box(shape: Any) -> Box | None:
    corner, size = shape.find(".//{*}xfrm/{*}off"), shape.find(".//{*}xfrm/{*}ext")
    if corner is None:
        return None
    with suppress(ValueError):
        return Box(_pair(corner, "y", "x"), (0, 0) if size is None else _pair(size, "cy", "cx"))
    return None


def _pair(element: Any, down: str, across: str) -> tuple[int, int]:
    return int(float(element.get(down, 0))), int(float(element.get(across, 0)))


def _placeholder(shape: Any) -> dict[str, str]:
    found = shape.find("*/{*}nvPr/{*}ph")
    return {} if found is None else dict(found.attrib)
