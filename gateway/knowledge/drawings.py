"""The text, tables, charts and SmartArt that Word, Excel and PowerPoint all draw in the same markup."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from gateway.knowledge.notation import LOWERED, RAISED, STRUCK, numeral, spelled_out
from gateway.knowledge.number_formats import GENERAL, shown
from gateway.knowledge.office import FALSE, TRUE, Package, tag_of
from gateway.knowledge.reading import Reading
from gateway.knowledge.tables import Merged, table_parts
from policies.knowledge.document import Part

Block = str | list[list[str]]
"""A text, or the rows of a table."""
Points = dict[int, str]

_NAMES = {"chart": "a chart", "chartex": "a chart", "diagram": "a SmartArt diagram", "table": "a table"}
_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_PIES = ("pieChart", "pie3DChart", "ofPieChart", "doughnutChart")
_DEEPEST_INDENT = 8


def as_parts(blocks: Iterable[Block], reading: Reading, page: int = 0) -> Iterator[Part]:
    for block in blocks:
        yield from [Part(block, 0, page)] if isinstance(block, str) else table_parts(block, reading, page)


def graphic(data: Any, package: Package, source: str, place: str, reading: Reading) -> list[Block]:
    """What a `graphicData` element of the part `source` shows. `place` is where it is, such as "on slide 2"."""
    kind, blocks = data.get("uri", "").rpartition("/")[2], list[Block]()
    if kind == "ole":
        reading.left_out.append(f"an embedded object {place}")
    if kind not in _NAMES:
        return []
    with reading.part(f"{_NAMES[kind]} {place}"):
        if kind == "table":
            blocks = [list(_cells(data[0]))]
        elif kind == "diagram":
            blocks = ["\n".join(_outline(package.xml(package.target(source, data[0], "dm"))))]
        else:
            blocks = _chart(package.xml(package.target(source, data[0])))
            # A workbook's chart that has no figures of its own shows cells, which are read anyway.
            if len(blocks) == 1 and not source.startswith("xl/"):
                reading.left_out.append(f"the figures of a chart {place}, which are not saved with it")
    reading.spend(sum(len(block) for block in blocks))
    return blocks


def text_of(body: Any) -> str:
    """A line for each paragraph, after its number if it is in a numbered list."""
    lines, counts = [], Counter[int]()
    for paragraph in body.iterfind(".//{*}p") if body is not None else ():
        line = "".join(map(_run, paragraph.iter("{*}t", "{*}br")))
        if line.strip():
            numbering, settings = paragraph.find("{*}pPr/{*}buAutoNum"), paragraph.find("{*}pPr")
            level = 0 if settings is None else int(settings.get("lvl", 0))
            counts = Counter({above: n for above, n in counts.items() if above < level + (numbering is not None)})
            if numbering is not None:
                number = int(numbering.get("startAt", 1)) + counts[level]
                line = f"{numeral(number, _NUMERALS.get(numbering.get('type', '')[:7], ''))}. {line}"
                counts[level] += 1
        lines.append(line)
    return spelled_out("\n".join(lines)).strip()


def _run(element: Any) -> str:
    if tag_of(element) == "br":
        return "\n"
    text, look = element.text or "", element.getparent().find("{*}rPr")
    if look is None:
        return text
    if height := float(look.get("baseline", "0").rstrip("%")):
        text = text.join(RAISED if height > 0 else LOWERED)
    return text if look.get("strike", "noStrike") == "noStrike" else text.join(STRUCK)


def _cells(table: Any) -> Iterator[list[str]]:
    above: list[str] = []
    for row in table.iterfind("{*}tr"):
        texts: list[str] = []
        for cell in row.iterfind("{*}tc"):
            if cell.get("vMerge") in TRUE and len(texts) < len(above):
                texts.append(above[len(texts)])
            elif cell.get("hMerge") in TRUE and texts:
                texts[-1:] = [Merged(texts[-1])] * 2
            else:
                texts.append(text_of(cell))
        yield (above := texts)


def _outline(model: Any) -> Iterator[str]:
    """SmartArt as a list in the diagram's order, with each item indented under the one that it belongs to."""
    texts = {point.get("modelId"): " ".join(text_of(point).split()) for point in model.iterfind("{*}ptLst/{*}pt")}
    children = defaultdict(list)
    for link in sorted(model.iterfind("{*}cxnLst/{*}cxn"), key=lambda link: int(link.get("srcOrd", 0))):
        if link.get("type", "parOf") == "parOf":
            children[link.get("srcId")].append(link.get("destId"))
    inner = {child for listed in children.values() for child in listed}
    stack = [(point, 0) for point in sorted(texts, key=inner.__contains__)][::-1]
    while stack:
        point, depth = stack.pop()
        if text := texts.pop(point, ""):
            yield f"{'  ' * min(depth, _DEEPEST_INDENT)}- {text}"
        stack += ((child, depth + bool(text)) for child in reversed(children.pop(point, [])))


def _chart(space: Any) -> list[Block]:
    """Its titles, then its figures, which every kind of chart saves alike. Series that share labels are one table."""
    titles = (text_of(title) or title.findtext(".//{*}v") for title in space.iter("{*}title"))
    tables: defaultdict[tuple[tuple[int, str], ...], list[tuple[str, Points]]] = defaultdict(list)
    for series in space.iter("{*}ser", "{*}series"):
        name = " ".join(value.text or "" for value in series.iterfind("{*}tx//{*}v"))
        labels, values, sizes = map(_points, _dimensions(series, space))
        for column in ((name, values), (f"{name} (size)", sizes), (f"{name} (%)", _percentages(series))):
            if column[1]:
                tables[tuple(labels.items())].append(column)
    return ["\n".join(filter(None, titles)), *(_figures(dict(labels), columns) for labels, columns in tables.items())]


def _percentages(series: Any) -> Points:
    """Those that a pie's labels show. They are not saved, so they are worked out from its values."""
    if tag_of(plot := series.getparent()) not in _PIES:
        return {}
    labels = next((found for owner in (series, plot) for found in owner.iterfind("{*}dLbls")), None)
    if labels is None or all(flag.get("val") in FALSE for flag in labels.iter("{*}showPercent")):
        return {}
    codes = (style.get("formatCode", "") for style in labels.iter("{*}numFmt"))
    code, sizes = next((code for code in codes if "%" in code), "0%"), dict[int, float]()
    for point in series.iterfind("{*}val//{*}pt"):
        with suppress(ValueError):
            sizes[int(point.get("idx"))] = abs(float(point.findtext("{*}v", "")))
    total = sum(sizes.values())
    return {n: shown(repr(size / total), code) for n, size in sizes.items() if total}


def _dimensions(series: Any, space: Any) -> list[Any]:
    """The elements that hold its labels, its values and the sizes of its bubbles. Any may be None."""
    # The newer kinds, such as waterfalls, keep their figures apart from the series.
    if (link := series.find("{*}dataId")) is not None:
        series = next(data for data in space.iter("{*}data") if data.get("id") == link.get("val"))
    kinds = (("cat", "xVal", "strDim"), ("val", "yVal", "numDim"), ("bubbleSize",))
    return [next((child for child in series if tag_of(child) in tags), None) for tags in kinds]


def _points(dimension: Any) -> Points:
    if dimension is None:
        return {}
    levels = []
    for level in dimension.findall(".//{*}lvl") or [dimension]:
        code, points = level.findtext(".//{*}formatCode") or level.get("formatCode"), Points()
        for point in level.iter("{*}pt"):
            written = point.findtext("{*}v") or point.text or ""
            is_number = tag_of(point.getparent()).startswith("num") or tag_of(dimension) == "numDim"
            points[int(point.get("idx"))] = (
                shown(written, point.get("formatCode", code or GENERAL)) if is_number else written
            )
        levels.append(points)
    # An outer label, such as a year, is saved only with the first of its quarters.
    labels = levels[0]
    for outer in levels[1:]:
        current = ""
        for n in sorted(labels):
            current = outer.get(n, current)
            labels[n] = f"{current} {labels[n]}".strip()
    return labels


def _figures(labels: Points, columns: list[tuple[str, Points]]) -> list[list[str]]:
    places = sorted({n for _, values in columns for n in values})
    head = ["", *(name or f"Series {n}" for n, (name, _) in enumerate(columns, 1))]
    return [head, *([labels.get(n, str(n + 1)), *(values.get(n, "") for _, values in columns)] for n in places)]
