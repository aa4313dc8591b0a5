"""A PowerPoint file's slides as pages under their titles, with their tables, charts, SmartArt and notes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gateway.knowledge.drawings import Block, as_parts, graphic, text_of
from gateway.knowledge.office import FALSE, TRUE, Package, tag_of, unpacked
from gateway.knowledge.reading import Reading, Unreadable
from policies.knowledge.document import Part

_TITLES = ("title", "ctrTitle")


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
    slide, title, blocks = package.xml(name), "", list[Block]()
    if slide.get("show") in FALSE:
        reading.left_out.append(f"hidden slide {page}")
        return []
    for shape in _shapes(slide.find("{*}cSld/{*}spTree"), _inherited_places(package, name)):
        with reading.part(f"a shape on slide {page}"):
            if (data := shape.find("{*}graphic/{*}graphicData")) is not None:
                blocks += graphic(data, package, name, f"on slide {page}", reading)
            elif not title and _placeholder(shape).get("type") in _TITLES:
                title = text_of(shape)
            elif text := text_of(shape):
                blocks.append(text)
    if not blocks and slide.find(".//{*}pic") is not None:
        reading.left_out.append(f"the picture that is all of slide {page}")
    with reading.part(f"the notes of slide {page}"):
        for notes in map(package.xml, package.related(name, "notesSlide")):
            texts = (text_of(shape) for shape in notes.iter("{*}sp") if _placeholder(shape).get("type") == "body")
            blocks += (f"Notes: {text}" for text in texts if text)
    reading.spend(sum(map(len, blocks)))
    return [Part(title or f"Slide {page}", 1, page), *as_parts(blocks, reading, page)]


def _shapes(group: Any, places: dict[str, tuple[int, int]]) -> Iterator[Any]:
    """Those that are not hidden, from the top of the slide down."""

    def place(shape: Any) -> tuple[int, int]:
        return _place(shape) or places.get(_placeholder(shape).get("idx", "")) or (0, 0)

    # An equation or a newer chart is followed by a picture of it, for older programs.
    shapes = [shape for one in group for shape in (one[0] if tag_of(one) == "AlternateContent" else [one])]
    for shape in sorted(shapes, key=place):
        settings = shape.find("*/{*}cNvPr")
        if settings is not None and settings.get("hidden") not in TRUE:
            yield from _shapes(shape, places) if tag_of(shape) == "grpSp" else [shape]


def _inherited_places(package: Package, slide: str) -> dict[str, tuple[int, int]]:
    """Where the slide's layout puts each placeholder."""
    with suppress(Exception):  # A layout that is missing or damaged costs only the order of the shapes.
        shapes = package.xml(package.related(slide, "slideLayout")[0]).iter("{*}sp")
        return {_placeholder(shape).get("idx", "0"): place for shape in shapes if (place := _place(shape))}
    return {}


def _place(shape: Any) -> tuple[int, int] | None:
    corner = shape.find(".//{*}xfrm/{*}off")
    with suppress(ValueError):
        return None if corner is None else (int(float(corner.get("y", 0))), int(float(corner.get("x", 0))))
    return None


def _placeholder(shape: Any) -> dict[str, str]:
    found = shape.find("*/{*}nvPr/{*}ph")
    return {} if found is None else dict(found.attrib)
