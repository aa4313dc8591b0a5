"""Markdown as headings, tables and the text between them, all as it was written."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from policies.knowledge.document import Part

_FRONT_MATTER = r"---[ \t]*\n(?=[\w-]+:)(?:.*\n){1,100}?---[ \t]*(?:\n|\Z)"
_TABLE = r"(?m)^(?=.*\|)(.+\n(?=.*\|)(?=.*-)[ \t|:-]++)\n((?:(?=.*\|).+\n?)+)"


def read_markdown(text: str) -> list[Part]:
    # To a parser, the line that closes front matter underlines a heading.
    front = found[0] if (found := re.match(_FRONT_MATTER, text)) else ""
    body, parser = text[len(front) :], MarkdownIt("commonmark")
    parts, lines, done = [Part(front.strip("-\n \t"))], body.split("\n"), 0
    for token, inline in pairwise(MarkdownIt("commonmark").disable("inline").parse(body)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            words = parser.parseInline(inline.content)[0].children or ()
            title = "".join(" " if "break" in w.type else w.content for w in words if w.type != "html_inline")
            parts += [*_with_tables("\n".join(lines[done : token.map[0]])), Part(title, int(token.tag[1]))]
            done = token.map[1]
    return [*parts, *_with_tables("\n".join(lines[done:]))]


def _with_tables(text: str) -> Iterator[Part]:
    done = 0
    for table in re.finditer(_TABLE, text) if "|" in text else ():
        yield Part(text[done : table.start()])
        yield Part(table[2], head=table[1])
        done = table.end()
    yield Part(text[done:])
