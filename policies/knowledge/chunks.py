"""Splits by headings, then paragraphs, then sentences. Every word is in a passage, and overlap is at most a third."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, zip_longest

import numpy as np

from policies.knowledge.document import COLUMNS, Document, Part, Passage
from policies.text.passages import Span, sentences
from policies.text.tokens import Count

PASSAGE_TOKENS = 200
_WIDEST_ROW = 600
"""A row and its header stay in one passage up to this many tokens."""
_LONGEST_HEADING = 120
_LONGEST_RUN_ON = 300
_FINISHED = r"""(?i)[.!?。！？|]["'”’」』）)]*(?:\s*\n(?:[\W\d第页共]|page|of)*)?\Z"""
_LONGEST_PASSAGE = 12 * PASSAGE_TOKENS
"""In characters, for text such as rules and padding, of which a token holds dozens."""


def split(name: str, parts: Iterable[Part], count: Count) -> Document:
    texts: list[str] = []
    headings: list[list[str]] = []
    rows: list[Passage] = []
    offset = 0
    for path, body in _sections(parts):
        for page, on_page in groupby(body, lambda part: part.page):
            text = "\n\n".join(
                piece for part in on_page for piece in (_table(part, count) if part.head else [part.text])
            )
            found = [
                Passage(offset + start, offset + end, len(headings), page, tokens)
                for (start, end), tokens in _passages(text, count)
            ]
            if found and rows and rows[-1].section == len(headings) and _breaks_off(texts[-1]):
                rest = _first_sentence(text[: found[0].end - offset])
                rows[-1] = rows[-1]._replace(end=offset + len(rest), tokens=rows[-1].tokens + 1 + count(rest))
            rows += found
            texts.append(text)
            offset += len(text) + 2
        headings.append(path)
    return Document(name, "\n\n".join(texts), headings, np.array(rows, np.int32).reshape(-1, COLUMNS))


def _table(table: Part, count: Count) -> Iterator[str]:
    """Runs of rows, each under the header and each a paragraph that makes one passage."""
    head, rows = count(table.head) + 1, list[str]()
    left = room = min(max(PASSAGE_TOKENS, 3 * head), _WIDEST_ROW) - head
    for row in filter(str.strip, table.text.split("\n")):
        tokens = count(row) + 1
        if rows and tokens > left:
            yield "\n".join([table.head, *rows])
            rows, left = [], room
        if head + tokens > _WIDEST_ROW:
            yield _with_names(table.head, row)
        else:
            rows.append(row)
            left -= tokens
    if rows:
        yield "\n".join([table.head, *rows])


def _with_names(head: str, row: str) -> str:
    """A row that is too wide for one passage, with its first cell and its column's name before each value."""
    lines = [line for line in head.split("\n") if "|" in line and line.strip(" |:-")]
    *heads, cells = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line.strip("|"))] for line in (*lines, row))
    names = (" ".join(dict.fromkeys(column)) for column in zip_longest(*heads, [""] * len(cells), fillvalue=""))
    return "\n".join(
        f"{cells[0][:40]}, {name.strip()}: {cell}" for name, cell in zip(names, cells, strict=False) if cell
    )


def _breaks_off(page: str) -> bool:
    """It ends in the middle of a sentence, whether or not a page number follows."""
    return not re.search(_FINISHED, page.rstrip()[-80:])


def _first_sentence(text: str) -> str:
    return text[: sentences(text.replace("\n", " "), _LONGEST_RUN_ON)[0][1]]


def _sections(parts: Iterable[Part]) -> Iterator[tuple[list[str], list[Part]]]:
    above: list[Part] = []
    body: list[Part] = []
    for part in (*(part for part in parts if part.text.strip()), Part("", 1)):
        if not part.level:
            body.append(part._replace(text=part.text.strip("\n")))
            continue
        # A heading with nothing under it would otherwise be in no passage.
        if not body and above and part.level <= above[-1].level:
            body = above[-1:]
        if body:
            yield [heading.text[:_LONGEST_HEADING] for heading in above], body
        title = " ".join(part.text.split())
        above = [*(heading for heading in above if heading.level < part.level), part._replace(text=title)]
        body = above[-1:] if len(title) > _LONGEST_HEADING else []


def _passages(text: str, count: Count) -> Iterator[tuple[Span, int]]:
    """Short paragraphs share a passage, and a long one is spread over several."""
    held: tuple[Span, int] | None = None
    for start, end in _paragraphs(text):
        tokens = count(text[start:end])
        if held and held[1] + tokens < PASSAGE_TOKENS and end - held[0][0] <= _LONGEST_PASSAGE:
            held = (held[0][0], end), held[1] + tokens + 1
            continue
        is_rows = tokens <= _WIDEST_ROW and all("|" in line for line in text[start:end].split("\n")[-2:])
        if (is_rows and tokens > PASSAGE_TOKENS) or (tokens <= PASSAGE_TOKENS and end - start <= _LONGEST_PASSAGE):
            yield from filter(None, [held])
            held = (start, end), tokens
            continue
        # "The codes are:" belongs with the table that follows it.
        if held and held[1] <= PASSAGE_TOKENS // 4 and start - held[0][0] <= PASSAGE_TOKENS:
            start, tokens, held = held[0][0], tokens + held[1], None
        yield from filter(None, [held])
        held, longest = None, min(max((end - start) * PASSAGE_TOKENS // tokens, 3), _LONGEST_PASSAGE)
        for first, last in _overlapping(units(text[start:end], longest), longest):
            yield (start + first, start + last), count(text[start + first : start + last])
    yield from filter(None, [held])


def _paragraphs(text: str) -> Iterator[Span]:
    breaks = [(0, 0), *(found.span() for found in re.finditer(r"\n(?:[^\S\n]*+\n)++", text)), (len(text), 0)]
    for (_, start), (end, _) in pairwise(breaks):
        if length := len(text[start:end].rstrip()):
            yield start, start + length


def units(text: str, longest: int) -> list[Span]:
    """Sentences, which may run over line breaks. What has none, such as code or a table, is taken line by line."""
    found: list[Span] = []
    for start, end in sentences(text.replace("\n", " ")):
        if end - start <= longest:
            found.append((start, end))
            continue
        for line in re.finditer(r"[^\n]+", text[start:end]):
            at = start + line.start()
            if len(line[0]) > longest:
                found += ((at + first, at + last) for first, last in sentences(line[0], max(longest // 3, 2)))
            elif line[0].strip():
                found.append((at, at + len(line[0].rstrip())))
    return found


def _overlapping(spans: list[Span], longest: int) -> Iterator[Span]:
    """Each run of new sentences has those before it in front, as far as they stay within a third of either."""
    first, previous = 0, 0
    while first < len(spans):
        start, last = spans[first][0], first
        room = longest * 3 // 4 if first else longest
        while last + 1 < len(spans) and spans[last + 1][1] - start <= room:
            last += 1
        end, lead = spans[last][1], first
        most = min((end - start) // 2, longest - (end - start), previous // 3)
        while lead and start - spans[lead - 1][0] <= most:
            lead -= 1
        yield spans[lead][0], end
        first, previous = last + 1, end - spans[lead][0]
