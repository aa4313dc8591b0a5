"""A PowerPoint file's slides as pages under their titles, with their tables, the figures of their charts, and notes."""

from collections.abc import Iterator
from typing import Any

import pptx

from gateway.knowledge.formats import Unreadable
from gateway.knowledge.notation import STRUCK, spelled_out
from gateway.knowledge.office import packed, unpacked
from gateway.knowledge.tables import table_parts
from policies.knowledge.document import Part


def read(data: bytes, largest: int) -> list[Part]:
    parts: list[Part] = []
    with unpacked(data, largest, "PowerPoint") as files:
        for page, slide in enumerate(pptx.Presentation(packed(files)).slides, 1):
            if slide.element.get("show") in ("0", "false"):
                continue
            title = slide.shapes.title
            parts.append(Part((title.text.strip() if title else "") or f"Slide {page}", 1, page))
            parts += _parts([shape for shape in slide.shapes if shape != title], page, largest)
            notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
            parts += [Part(f"Notes: {notes.text}", 0, page)] if notes and notes.text.strip() else []
    if parts and all(part.text == f"Slide {part.page}" or not part.text.strip() for part in parts):
        raise Unreadable("has only images. Run it through OCR first")
    return parts


def _parts(shapes: Any, page: int, largest: int) -> Iterator[Part]:
    """From the top of the slide down."""
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _parts(shape.shapes, page, largest)
        elif getattr(shape, "has_table", False):
            yield from table_parts(_cells(shape.table), largest, page)
        elif getattr(shape, "has_chart", False):
            yield from (part for plot in shape.chart.plots for part in table_parts(_figures(plot), largest, page))
        elif shape.has_text_frame:
            yield Part(_text(shape.text_frame), 0, page)


def _text(frame: Any) -> str:
    for run in (run for paragraph in frame.paragraphs for run in paragraph.runs):
        if run.font._rPr.get("strike", "noStrike") != "noStrike":
            run.text = run.text.join(STRUCK)
    return spelled_out(frame.text.replace("\v", "\n"))


def _cells(table: Any) -> Iterator[list[str]]:
    above: list[str] = []
    for row in table.rows:
        texts: list[str] = []
        for cell in row.cells:
            if not cell.is_spanned:
                texts.append(_text(cell.text_frame))
            else:
                texts.append(above[len(texts)] if cell._tc.vMerge else texts[-1])
        yield (above := texts)


def _figures(plot: Any) -> Iterator[list[str]]:
    yield ["", *(series.name for series in plot.series)]
    for category, *values in zip(plot.categories, *(series.values for series in plot.series), strict=False):
        yield [category, *("" if value is None else f"{value:.15g}" for value in values)]
