"""Markdown and HTML as headings and the text under them."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.knowledge.notation import LOWERED, RAISED, STRUCK, numeral, spelled_out
from policies.knowledge.document import Part

_FRONT_MATTER = r"---[ \t]*\n(?=[\w-]+:)(?:.*\n){1,100}?---[ \t]*(?:\n|\Z)"
_UNSEEN = "script, style, template, noscript, svg, nav, [hidden], [role=navigation], a.headerlink"
_LEVELS = {f"h{level}": level for level in range(1, 7)}
_PARAGRAPHS = "p div section article main header footer aside blockquote ul ol dl table figure form details hr address"
_BEFORE = dict.fromkeys(_PARAGRAPHS.split(), "\n\n") | dict.fromkeys(
    ("br", "tr", "dt", "dd", "summary", "caption", "figcaption"), "\n"
)
_MARKED = {
    "sup": RAISED,
    "sub": LOWERED,
    "del, s, strike, [style*=line-through]:not(body, html, li, tr, td, th)": STRUCK,
}
_CELL = "\x00"
"""The parser lets no NUL through, so it can mark where a table's cell begins."""


def read_markdown(text: str) -> list[Part]:
    """What stands under a heading is kept as it was written."""
    # To a parser, the line that closes front matter underlines a heading.
    front = found[0] if (found := re.match(_FRONT_MATTER, text)) else ""
    body, parser = text[len(front) :], MarkdownIt("commonmark")
    parts, lines, done = [Part(front.strip("-\n \t"))], body.split("\n"), 0
    for token, inline in pairwise(MarkdownIt("commonmark").disable("inline").parse(body)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            words = parser.parseInline(inline.content)[0].children or ()
            title = "".join(" " if "break" in w.type else w.content for w in words if w.type != "html_inline")
            parts += [Part("\n".join(lines[done : token.map[0]])), Part(title, _LEVELS[token.tag])]
            done = token.map[1]
    return [*parts, Part("\n".join(lines[done:]))]


def read_html(text: str) -> list[Part]:
    """What a reader of the page would see, without its navigation."""
    page = LexborHTMLParser(text)
    for unseen in page.css(_UNSEEN):
        unseen.decompose(recursive=False)
    for selector, (opening, closing) in _MARKED.items():
        for node in page.css(selector):
            node.insert_before(opening)
            node.insert_after(closing)
    numbers = {item: label for listed in page.css("ol") for item, label in _numbered(listed)}
    parts: list[Part] = []
    run: list[str] = []
    for piece in (*_pieces(page.body, numbers), Part("")):
        if isinstance(piece, str):
            run.append(piece)
        else:
            parts += [Part(_tidied(spelled_out("".join(run)))), piece._replace(text=spelled_out(piece.text))]
            run = []
    title = page.css_first("head > title")
    if title and any(part.text.strip() for part in parts) and not any(part.level == 1 for part in parts):
        parts.insert(0, Part(title.text(), 1))
    return parts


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


def _pieces(body: LexborNode | None, numbers: dict[int, str]) -> Iterator[str | Part]:
    # With a stack of its own, since pages may nest deeper than Python may recurse.
    stack: list[tuple[LexborNode | str, bool]] = [(body, False)] if body else []
    while stack:
        node, in_line = stack.pop()
        if isinstance(node, str):
            yield node
        elif node.is_text_node:
            yield re.sub(r"\s+", " ", node.text_content or "")
        elif (tag := node.tag or "") in _LEVELS or tag == "pre":
            for line_break in node.css("br"):
                line_break.replace_with("\n")
            yield Part(node.text(), _LEVELS.get(tag, 0))
        else:
            edge = _BEFORE.get(tag, "")
            edge = " " if in_line and edge and tag != "tr" else edge
            if tag == "li":
                yield f"\n{numbers.get(node.mem_id, '-')} "
            else:
                yield {"td": _CELL, "th": _CELL, "img": f" {node.attributes.get('alt') or ''} "}.get(tag, edge)
            stack.append((edge if edge != "\n" else "", in_line))
            in_line = in_line or tag in ("td", "th", "li")
            stack += ((child, in_line) for child in reversed(list(node.iter(include_text=True))))


def _tidied(text: str) -> str:
    lines = (" ".join(line.strip().removeprefix(_CELL).replace(_CELL, " | ").split()) for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))
