"""A web page as headings, tables and the text between them."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.knowledge.html_forms import write_choices, write_field
from gateway.knowledge.notation import LOWERED, RAISED, STRUCK, numeral, spelled_out
from gateway.knowledge.reading import Reading, quoted
from gateway.knowledge.tables import Merged, table_parts
from gateway.knowledge.visibility import Visibility
from policies.knowledge.document import Part

_UNSEEN = "script, style, template, noscript, svg, nav, [role=navigation], a.headerlink"
_LEVELS = {f"h{level}": level for level in range(1, 7)}
_PARAGRAPHS = """
p div section article main header footer aside blockquote ul ol dl table figure form details summary hr address
td th pre h1 h2 h3 h4 h5 h6
"""
_BEFORE = dict.fromkeys(_PARAGRAPHS.split(), "\n\n") | dict.fromkeys(
    ("br", "tr", "dt", "dd", "caption", "figcaption"), "\n"
)
_LONGEST_CELL = 2000
"""A table with no header cells and a longer text than this lays out a page."""
_WIDEST_SPAN = 1000
_LONGEST_ADDRESS = 200


def read_html(text: str, reading: Reading) -> list[Part]:
    """What a reader of the page would see or could unfold, without its navigation."""
    page = LexborHTMLParser(text)
    for icon in page.css("td [aria-label]"):
        if not icon.text().strip():
            icon.insert_before(f" {icon.attributes['aria-label'] or ''} ")
    visibility = Visibility(page)
    for unseen in page.css(_UNSEEN):
        unseen.decompose(recursive=False)
    for select in page.css("select"):
        write_choices(select)
    for hidden in visibility.hidden():
        if words := hidden.text(separator=" ").strip():
            reading.left_out.append(f"the hidden text {quoted(words)}")
        hidden.decompose(recursive=False)
    for field in page.css("input, textarea, button"):
        write_field(field)
    for link in page.css("a[href^=http], a[href^=mailto], a[href^=tel]"):
        address, words = re.sub("^(?:mailto|tel):", "", link.attributes["href"] or ""), link.text().strip()
        if words and address.rstrip("/") not in words and len(address) <= _LONGEST_ADDRESS:
            link.insert_after(f" ({address})")
    for nodes, marks in ((page.css("sup"), RAISED), (page.css("sub"), LOWERED), (visibility.struck(), STRUCK)):
        for node in nodes:
            _mark(node, *marks)
    numbers = {item: label for listed in page.css("ol") for item, label in _numbered(listed)}
    parts: list[Part] = []
    run: list[str] = []
    for piece in (*_pieces(page.body, numbers, reading), Part("")):
        if isinstance(piece, str):
            run.append(piece)
        else:
            parts += [Part(_tidied(spelled_out("".join(run)))), piece._replace(text=spelled_out(piece.text))]
            run = []
    title = page.css_first("head > title")
    if title and any(part.text.strip() for part in parts) and not any(part.level == 1 for part in parts):
        parts.insert(0, Part(title.text(), 1))
    return parts


def _mark(node: LexborNode, opening: str, closing: str) -> None:
    """Each text is marked by itself, since the node may hold several cells or paragraphs."""
    for text in [one for one in node.traverse(include_text=True) if one.is_text_node]:
        text.insert_before(opening)
        text.insert_after(closing)


def _numbered(listed: LexborNode) -> Iterator[tuple[int, str]]:
    """Each item of an ordered list, with the number that a browser shows."""
    items, step = [node for node in listed.iter() if node.tag == "li"], -1 if "reversed" in listed.attributes else 1
    number = _integer(listed, "start", len(items) if step < 0 else 1) - step
    for item in items:
        number = _integer(item, "value", number + step)
        yield item.mem_id, numeral(number, listed.attributes.get("type") or "") + "."


def _integer(node: LexborNode, attribute: str, default: int) -> int:
    found = re.match(r"\s*(-?\d{1,9})", node.attributes.get(attribute) or "")
    return int(found[1]) if found else default


def _pieces(root: LexborNode | None, numbers: dict[int, str], reading: Reading | None) -> Iterator[str | Part]:
    """Without `reading`, the root is a table's cell, and all of it is one line."""
    # With a stack of its own, since pages may nest deeper than Python may recurse.
    stack: list[tuple[LexborNode | str, bool]] = [(root, reading is None)] if root else []
    while stack:
        node, in_line = stack.pop()
        if isinstance(node, str):
            yield node
        elif node.is_text_node:
            yield re.sub(r"\s+", " ", node.text_content or "")
        elif ((tag := node.tag or "") in _LEVELS or tag == "pre") and reading is not None:
            for line_break in node.css("br"):
                line_break.replace_with("\n")
            yield Part(node.text(), _LEVELS.get(tag, 0))
        elif tag == "table" and reading is not None and (rows := _data_rows(node)):
            yield "".join(f"\n\n{child.text()}" for child in node.iter() if child.tag == "caption")
            yield from table_parts(_grid(rows, numbers), reading)
        else:
            edge = " " if tag in _BEFORE and in_line else _BEFORE.get(tag, "")
            yield f"\n{numbers.get(node.mem_id, '-')} " if tag == "li" else _in_place_of(node) or edge
            stack.append((edge if edge != "\n" else "", in_line))
            stack += ((child, in_line or tag == "li") for child in reversed(list(node.iter(include_text=True))))


def _in_place_of(node: LexborNode) -> str:
    return f" {node.attributes.get('alt') or ''} " if node.tag == "img" else ""


def _data_rows(table: LexborNode) -> list[list[LexborNode]]:
    """The cells of each row. None at all if the table only lays out its content."""
    rows = [
        [c for c in row.iter() if c.tag in ("td", "th")]
        for part in table.iter()
        for row in part.iter()
        if row.tag == "tr"
    ]
    cells = [cell for row in rows for cell in row]
    if table.attributes.get("role") in ("presentation", "none") or max(map(len, rows), default=0) < 2:
        return []
    is_layout = (
        len(rows) <= 3 and all(c.tag == "td" for c in cells) and any(len(c.text()) > _LONGEST_CELL for c in cells)
    )
    return [] if is_layout else rows


def _grid(rows: list[list[LexborNode]], numbers: dict[int, str]) -> Iterator[list[str]]:
    """A merged cell stands in each place that it covers. A row that only opens such cells is left out."""
    reaching: dict[int, tuple[int, str]] = {}
    for number, cells in enumerate(rows):
        row, column, is_own = {at: text for at, (last, text) in reaching.items() if last >= number}, 0, False
        for cell in cells:
            text = spelled_out("".join(map(str, _pieces(cell, numbers, None))))
            text = Merged(text) if _integer(cell, "colspan", 1) > 1 else text
            last = number + (_integer(cell, "rowspan", 1) or len(rows)) - 1
            is_own = is_own or last <= number
            for _ in range(min(max(_integer(cell, "colspan", 1), 1), _WIDEST_SPAN if column < _WIDEST_SPAN else 1)):
                while column in row:
                    column += 1
                row[column], reaching[column] = text, (last, text)
        if is_own or number + 1 == len(rows):
            yield [row.get(at, "") for at in range(max(row, default=-1) + 1)]


def _tidied(text: str) -> str:
    return re.sub(r"\n{3,}", "\n\n", "\n".join(" ".join(line.split()) for line in text.split("\n")))
