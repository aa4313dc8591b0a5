"""A long text as its head, its tail and the lines between that matter, word for word and in order.

The text is read once. After that, an excerpt of any size costs only its own length.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from policies.text.fitting import left_out
from policies.text.passages import Span
from policies.tool_results.names import best_first, names_in
from policies.tool_results.wanted import named

_LINE = 300
_MARKER = 30
_KEPT = 2000
_GRAVE_CHINESE = "错误|失败|异常|出错|报错|崩溃|致命"
_MILD_CHINESE = "警告|告警|超时|拒绝|无法|不足|中断|断开|溢出|未找到|找不到|不存在|不可用"
_TROUBLE = re.compile(
    r"ERR|FATAL|FAIL|CRITICAL|PANIC|SEVERE|WARN|Err|err|Exception|exception|Traceback|Fatal|fatal|Fail|fail|panic"
    rf"|Warn|warn|denied|refused|timed out|Segmentation|Killed|\nE  |not ok|[✗✕×●✖]|{_GRAVE_CHINESE}|{_MILD_CHINESE}"
)
_GRAVE = re.compile(
    r"\b(?:ERR|ERROR|FATAL|FAIL|FAILED|CRITICAL|PANIC|SEVERE|Traceback|Segmentation)\b|(?:Error|Exception):|^E  "
    r"|^\s*(?:not ok|[✗✕×●✖]) "
    r"|(?i:\b(?:error|fatal|panic)(?:\[\w+\]| \w+\d)?:|(?:level|severity)\W{1,4}(?:error|fatal))|" + _GRAVE_CHINESE
)
_MILD = re.compile(
    r"(?i:\b(?:err|errors?|fail\w*|fatal|warn\w*|denied|refused|timed out|killed)\b|exception\b)|" + _MILD_CHINESE
)
_DEFINITION = re.compile(
    r"^[ \t]{0,12}(?:\d{1,7}[\t:|→][ \t]{0,12})?(?:(?:export|default|pub|public|private|protected|static|async) ){0,3}"
    r"(?:def|class|function|func|fn|interface|struct|enum|impl|trait|type) [\w(]",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"\d[\da-f]*")


class Excerpts:
    def __init__(
        self, text: str, sought: Sequence[str] = (), topic: frozenset[str] = frozenset(), words: Sequence[str] = ()
    ) -> None:
        """`sought` are names that the conversation is about, `topic` its words, and `words` those of the request."""
        self._text = text
        self._names = best_first(names_in(text), topic)
        outline = [self._line(found.end() - 1) for found in islice(_DEFINITION.finditer(text), _KEPT)]
        grave, kinds, mild = self._trouble()
        self.errors = grave[:kinds]
        mentions, worded = self._mentions(sought), self._worded(words)
        is_source = len(outline) >= 3 and len(outline) * 60 >= min(text.count("\n"), _KEPT * 60)
        if is_source:
            bodies = [self._widen(span, 2, 25) for span in mentions[:3]]
            lines = [*mentions[:8], *bodies[:1], *grave[:3], *outline, *bodies[1:], *mentions[8:], *worded]
        else:
            around = [self._widen(span, 2, 6) for span in grave[:20]]
            first = [*grave[:1], *mentions[:2], *worded[:2], *grave[: min(kinds, 20)], *mentions[:8], *mild[:8]]
            lines = [*first, *grave[:20], *around, *worded, *grave[20:], *mentions[8:], *mild[8:]]
        self._lines = list(dict.fromkeys(lines))

    def within(self, size: int) -> str:
        """About `size` characters of it."""
        text = self._text
        if len(text) <= size:
            return text
        spans, spent = [], 0
        for start, end in self._lines:
            if (cost := end - start + _MARKER) <= size // 2 - spent:
                spans.append((start, end))
                spent += cost
        listed = sum(len(name) + 1 for name in islice(self._names, size // 8))
        names_room = min(size // 4, listed)
        ends = (size - spent - names_room) // 2
        body = "".join(self._pieces([(0, self._head(ends)), *sorted(spans), (self._tail(ends), len(text))]))
        names = []
        for name in islice(self._names, size // 4):
            if len(name) < names_room and name not in body:
                names.append(name)
                names_room -= len(name) + 1
        return f"{body.rstrip()}\n[Named in what was left out: {' '.join(names)}]" if names else body

    def _pieces(self, spans: list[Span]) -> Iterator[str]:
        text, done = self._text, 0
        for start, end in sorted(spans):
            if start - done > _MARKER:
                yield ("" if not done or text[done - 1] == "\n" else "\n") + left_out(start - done) + "\n"
                done = start
            yield text[done:end]
            done = max(done, end)

    def _head(self, size: int) -> int:
        return self._text.rfind("\n", max(size - _LINE, size // 2), size) + 1 or size

    def _tail(self, size: int) -> int:
        start = len(self._text) - size
        return self._text.find("\n", start, start + min(_LINE, size // 2)) + 1 or start

    def _line(self, at: int) -> Span:
        """The line around an offset, or the nearest part of a very long one."""
        low, high = max(at - _LINE, 0), min(at + _LINE, len(self._text))
        return self._text.rfind("\n", low, at) + 1 or low, self._text.find("\n", at, high) + 1 or high

    def _widen(self, span: Span, before: int, after: int) -> Span:
        start, end = span
        for _ in range(before):
            start = self._line(max(start - 1, 0))[0]
        for _ in range(after):
            end = self._line(end)[1]
        return start, end

    def _trouble(self) -> tuple[list[Span], int, list[Span]]:
        """Errors, how many kinds of them, and lesser trouble. Lines that differ only in numbers come last."""
        kinds: dict[str, list[Span]] = {}
        at = 0
        while found := _TROUBLE.search(self._text, at):
            start, end = self._line(found.end() - 1)
            alike = kinds.setdefault(_VARIABLE.sub("0", self._text[start:end]), [])
            if len(alike) < 20:
                alike.append((start, end))
            at = max(end - 1, found.end())
        grave, mild = [], []
        for alike in kinds.values():
            line = self._text[slice(*alike[0])]
            if _GRAVE.search(line):
                grave.append(alike)
            elif _MILD.search(line):
                mild.append(alike[:1])
        return _in_turn(_from_both_ends(grave)), len(grave), _in_turn(_from_both_ends(mild))

    def _worded(self, words: Sequence[str]) -> list[Span]:
        pieces = list(re.finditer(rf"[^\n]{{1,{_LINE}}}\w{{0,40}}", self._text)) if words else []
        return [self._line(sum(pieces[n].span()) // 2) for n in named([piece[0] for piece in pieces], words)]

    def _mentions(self, sought: Sequence[str]) -> list[Span]:
        """The lines that hold a sought name, the rarest name first. One that is everywhere points nowhere."""
        places = []
        for name in sought:
            spans: list[Span] = []
            at = 0
            while len(spans) <= 12 and (at := self._text.find(name, at)) >= 0:
                spans.append(self._line(at))
                at = spans[-1][1]
            if len(spans) <= 12:
                places.append(sorted(spans, key=lambda span: not _DEFINITION.match(self._text[slice(*span)])))
        return list(dict.fromkeys(_in_turn(sorted(places, key=len))))


def errors_in(text: str) -> list[str]:
    """A line for each different error, from both ends inwards. Output that is wrapped in JSON is read by its lines."""
    text = text.replace("\\n", "\n")
    return [text[start:end] for start, end in Excerpts(text).errors]


def _from_both_ends(groups: list[list[Span]]) -> list[list[Span]]:
    """The first error is often the cause, and the last the outcome."""
    return [groups[~(n // 2) if n % 2 else n // 2] for n in range(min(len(groups), _KEPT))]


def _in_turn(groups: list[list[Span]]) -> list[Span]:
    return list(islice(filter(None, chain.from_iterable(zip_longest(*groups))), _KEPT))
