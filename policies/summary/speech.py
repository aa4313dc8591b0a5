"""Tells what a user wrote from what they pasted, by the layout of the message and never by its words."""

import re

from policies.text.passages import Span

_TYPED = 2_000
"""Undelimited text of more bytes than this is taken for a document, but for its first and last paragraph."""
_PARAGRAPH = 600
_MOST_TAGS = 200
"""Each tag that is never closed costs a pass over the rest."""
_DELIMITED = r"""(?imsx)
    (`{3,9}|~~~|\"\"\"|\'\'\').*?(?:\1|\Z)
  | <([a-z][\w:-]{0,40})(?:\s[^<>]{0,200})?>.*?</\2>
  | <!--.*?(?:-->|\Z)
  | ^[ ]{0,3}>[^\n]*
"""
_READ = 20_000


def own_spans(text: str) -> list[Span]:
    """The parts of a message that are outside code fences, tags and quoted lines, and are not a long paste."""
    head = "<".join(text[:_READ].split("<", _MOST_TAGS)[:_MOST_TAGS])
    edges = [0, *(edge for found in re.finditer(_DELIMITED, head) for edge in found.span()), len(head)]
    spans = [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if head[start:end].strip()]
    if len(head) == len(text) and sum(len(text[slice(*span)].encode(errors="replace")) for span in spans) <= _TYPED:
        return spans
    first = text.find("\n\n", 0, _PARAGRAPH) + 1 or text.find("\n", 0, _PARAGRAPH) + 1 or _PARAGRAPH // 2
    own = [(start, min(end, first)) for start, end in spans if start < first]
    last = text.rstrip().rfind("\n\n", max(first, len(text) - _PARAGRAPH))
    if last > 0 and not re.search("[`<>]", text[last:]) and (len(head) < len(text) or spans[-1][0] <= last):
        own.append((last, len(text)))
    return own


def own_words(text: str) -> str:
    return "\n".join(text[start:end] for start, end in own_spans(text))


def is_within(spans: list[Span], start: int, end: int) -> bool:
    return any(low <= start and end <= high for low, high in spans)
