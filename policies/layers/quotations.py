"""Writes old messages as items, whole, in passages or in outline. Each further passage makes a longer rendering."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

from policies.candidates import Item
from policies.dialects.content import RemoveMedia, RemoveOutputs, RemoveReasoning, SetText
from policies.dialects.dialect import Content
from policies.layers.base import LINE_TOKENS, Context
from policies.retrieval.index import Hit
from policies.text.passages import Span, opening_length
from policies.text.reasons import because
from policies.text.tokens import Count
from policies.thread.adaptation import Shown
from policies.thread.excerpts import excerpt, excerpt_tokens, with_gaps
from policies.thread.messages import Message

_MOST_LINES = 400
"""How many lines of a message an outline is chosen from."""


class Quotations:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._spans: dict[int, list[Span]] = {}
        self._tokens: dict[int, int] = {}
        self._said: set[str] = set()

    def passage(self, hit: Hit) -> Iterator[Item]:
        """The message with this passage and those before it. Nothing, if the same words are there already."""
        message = self._context.thread[hit.position]
        spans = self._spans.setdefault(hit.position, [])
        if any(start <= hit.span[0] and hit.span[1] <= end for start, end in spans):
            return
        words = message.full_text[slice(*hit.span)]
        tokens = excerpt_tokens(message, hit.span, self._context.count)
        # A shorter passage, such as "Yes.", means something else each time that it is said.
        if tokens >= LINE_TOKENS and words in self._said:
            return
        self._said.add(words)
        spans.append(hit.span)
        # Each passage is counted with a label and gap marks of its own, which is more than joining them takes.
        self._tokens[hit.position] = self._tokens.get(hit.position, 0) + tokens
        yield self._item(message, spans, hit.score, self._tokens[hit.position])

    def whole(self, message: Message, score: float) -> Item:
        span = 0, len(message.full_text)
        return self._item(message, [span], score, excerpt_tokens(message, span, self._context.count))

    def opening(self, message: Message, score: float, tokens: int) -> Item:
        """Its first `tokens`, and the passages of it that have been offered."""
        end = opening_length(message.full_text, tokens, self._context.count)
        return self._item(message, [(0, end), *self._spans.get(message.position, ())], score, 0)

    def _item(self, message: Message, spans: list[Span], score: float, tokens: int) -> Item:
        context, position = self._context, message.position
        corrections = list(self._corrections(message, spans))
        text = "\n".join([excerpt(message, spans), *corrections]) if message.full_text.strip() else ""
        said_at = context.request.dates.get(message.id)
        day = "" if said_at is None else context.wording.day(said_at)
        return Item(text, 0 if corrections else tokens, (position,), day, "", position, score, str(position))

    def _corrections(self, message: Message, spans: list[Span]) -> Iterator[str]:
        """What has overridden the quoted words, and what has overridden that in turn."""
        overriding: dict[int, list[str]] = {}
        for correction in self._context.request.summary.corrections:
            later, quote = correction.later, correction.quote
            start = message.full_text.find(quote) if correction.position == message.position else -1
            is_quoted = start >= 0 and any(first < start + len(quote) and start < end for first, end in spans)
            if is_quoted or any(quote in words or words in quote for words in overriding.get(correction.position, ())):
                overriding.setdefault(later.position, []).append(later.text)
                who = f"{later.speaker} {later.name}".rstrip()
                words = "" if later.speaker == "tool" else f": {' '.join(later.text.split())}"
                yield f"(Superseded in message {later.position + 1}, by {who}{words})"


def outline(message: Message, tokens: int, count: Count) -> str:
    """The message within `tokens`, as the starts of its lines: the first, then headings, then the least indented."""
    text, ranked, in_code = message.full_text, list[tuple[int, int, Span]](), False
    for line in islice(re.finditer(r"(?m)^([ \t]*+)(#*+)[^\n]*\S", text), _MOST_LINES):
        is_fence = line[0].lstrip().startswith("```")
        in_code ^= is_fence
        if not is_fence:
            start = line.end(1)
            rank = -1 if not ranked else 2 if in_code else 0 if line[2] else 1
            shown = opening_length(text[start : line.end()], min(LINE_TOKENS, tokens // 2), count)
            ranked.append((rank, len(line[1]) + len(line[2]), (start, start + shown)))
    spans = [span for _, _, span in sorted(ranked)]
    fitting = bisect_left(range(len(spans)), True, key=lambda n: count(excerpt(message, spans[: n + 1])) > tokens)
    return excerpt(message, spans[:fitting])


def with_only_hits(message: Message, spans: Sequence[Span], tokens: int, count: Count) -> Shown | None:
    """A message with tool results, reduced to the first of `spans` that fit. None if not even one does."""
    text, bare = message.full_text, message.content.edited(RemoveMedia())

    def reduced(kept: Sequence[Span]) -> Content:
        if not message.is_result:
            return bare.edited(RemoveReasoning()).edited(RemoveOutputs()).edited(SetText(with_gaps(text, kept)))
        content, end = bare, 0
        for n, result in enumerate(message.content.results):
            start = text.find(result.text, end)
            end = start + len(result.text)
            own = [(max(a, start) - start, min(b, end) - start) for a, b in kept if a < end and b > start]
            content = content.edited(SetText(with_gaps(result.text, own).strip(), n))
        return content

    fitting = bisect_left(range(len(spans)), True, key=lambda n: reduced(spans[: n + 1]).tokens(count) > tokens)
    return Shown.counted(reduced(spans[:fitting]), count, because("too_large")) if fitting else None
