"""Markdown as headings, tables and the text between them, as it was written but for its comments."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from policies.knowledge.document import Part

_FRONT_MATTER = r"---[ \t]*\n(?=[\w-]+:)(?:.*\n){1,100}?---[ \t]*(?:\n|\Z)"
_CODE_OR_COMMENT = r"(`[^`\n]*`)|<!--(?:(?!<!--|-->)[\s\S])*+-->"
_TABLE = r"(?m)^(?=.*\|)(.+\n(?=.*\|)(?=.*-)[ \t|:-]++)\n((?:(?=.*\|).+\n?)+)"


def read_markdown(text: str) -> list[Part]:
    # To a parser, the line that closes front matter underlines a heading.
    front = found[0] if (found := re.match(_FRONT_MATTER, text)) else ""
    body, parser = _without_comments(text[len(front) :]), MarkdownIt("commonmark")
    parts, lines, done = [Part(front.strip("-\n \t"))], body.split("\n"), 0
    for token, inline in pairwise(MarkdownIt("commonmark").disable("inline").parse(body)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            words = parser.parseInline(inline.content)[0].children or ()
            title = "".join(" " if "break" in w.type else w.content for w in words if w.type != "html_inline")
            parts += [*_with_tables("\n".join(lines[done : token.map[0]])), Part(title, int(token.tag[1]))]
            done = token.map[1]
    return [*parts, *_with_tables("\n".join(lines[done:]))]


def _without_comments(text: str) -> str:
    """A reader does not see them, so they hold notes for the authors. Code that shows one keeps it."""
    if "<!--" not in text:
        return text
    lines = text.split("\n")
    for token in reversed(MarkdownIt("commonmark").disable("inline").parse(text)):
        if token.type in ("html_block", "inline") and token.map and "-->" in token.content:
            block = "\n".join(lines[slice(*token.map)])
            lines[slice(*token.map)] = [re.sub(_CODE_OR_COMMENT, lambda found: found[1] or "", block)]
    return "\n".join(lines)


def _with_tables(text: str) -> Iterator[Part]:
    done = 0
    for table in re.finditer(_TABLE, text) if "|" in text else ():
        yield Part(text[done : table.start()])
        yield Part(table[2], head=table[1])
        done = table.end()
    yield Part(text[done:])
