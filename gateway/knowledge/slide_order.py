"""Puts the shapes of a slide in reading order, so that each stays with its heading or its label.

Places alone do not say whether a grid of texts is read across or down. It becomes a table, which keeps both.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gateway.knowledge.drawings import Block

_DOWN, _ACROSS = 0, 1
_MARGIN = 150_000
"""Neighbours may overlap by this much each, since text does not reach the edge of its box. It is about 4 mm."""


class Box(NamedTuple):
    """In the file's units. Each pair is down, then across."""

    corner: tuple[int, int] = (0, 0)
    size: tuple[int, int] = (0, 0)

    def span(self, axis: int) -> tuple[int, int]:
        margin = min(self.size[axis] // 4, _MARGIN)
        return self.corner[axis] + margin, self.corner[axis] + self.size[axis] - margin


class Shape(NamedTuple):
    box: Box
    blocks: list[Block]


def in_order(shapes: list[Shape]) -> list[Block]:
    return [block for bands in _sections(shapes) for block in _section(bands)]


def _split(shapes: list[Shape], axis: int) -> list[list[Shape]]:
    """Parts the shapes wherever a gap runs between all of them: into bands down the slide, or columns across it."""
    groups, reach = list[list[Shape]](), 0
    for shape in sorted(shapes, key=lambda shape: shape.box.span(axis)[0]):
        start, end = shape.box.span(axis)
        if not groups or start >= reach:
            groups.append([])
            reach = end
        groups[-1].append(shape)
        reach = max(reach, end)
    return groups


def _sections(shapes: list[Shape]) -> Iterator[list[list[Shape]]]:
    """Runs of bands that have the same columns. A shape that lies across two columns ends the run."""
    bands: list[list[Shape]] = []
    for band in _split(shapes, _DOWN):
        above = _joined(bands)
        if bands and not 1 < len(_split(above, _ACROSS)) <= len(_split(above + band, _ACROSS)):
            yield bands
            bands = []
        bands.append(band)
    if bands:
        yield bands


def _section(bands: list[list[Shape]]) -> list[Block]:
    columns = _split(_joined(bands), _ACROSS)
    if len(columns) == 1:
        return [block for shape in sorted(columns[0], key=lambda shape: shape.box.corner) for block in shape.blocks]
    if len(bands) == 1:
        # The columns beside the tallest shape may have rows of their own.
        at = max(range(len(columns)), key=lambda n: max(shape.box.size[_DOWN] for shape in columns[n]))
        return [*in_order(_joined(columns[:at])), *in_order(columns[at]), *in_order(_joined(columns[at + 1 :]))]
    column_of = {id(shape): n for n, column in enumerate(columns) for shape in column}
    rows = [
        [in_order([shape for shape in band if column_of[id(shape)] == n]) for n in range(len(columns))]
        for band in bands
    ]
    if _is_read_down(rows):
        return [block for column in columns for block in in_order(column)]
    if any(_has_table(cell) for row in rows for cell in row):
        return [block for row in rows for cell in row for block in cell]
    return [[["; ".join(_lines(cell)) for cell in row] for row in rows]]


def _is_read_down(rows: list[list[list[Block]]]) -> bool:
    """True of lists or charts under headings, and of columns that share no row but the first."""
    if any(_has_table(cell) for row in rows for cell in row):
        # A column of nothing but charts or tables has their labels beside it.
        return not any(all(map(_has_table, column)) for column in zip(*rows, strict=True))
    if all(len(_lines(cell)) == 1 for cell in rows[0]):
        return len(rows) == 2 and all(len(_lines(cell)) > 1 for cell in rows[1])
    return all(sum(map(bool, row)) == 1 for row in rows[1:])


def _has_table(cell: list[Block]) -> bool:
    return not all(isinstance(block, str) for block in cell)


def _lines(cell: list[Block]) -> list[str]:
    return [line for block in cell if isinstance(block, str) for line in block.split("\n") if line.strip()]


def _joined(groups: list[list[Shape]]) -> list[Shape]:
    return [shape for group in groups for shape in group]
