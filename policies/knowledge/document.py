"""A document as it is searched and quoted. It never changes: a new version is another document."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from policies.text.bm25 import Ints

START, END, SECTION, PAGE, TOKENS = range(5)
COLUMNS = 5


class Part(NamedTuple):
    """What a reader makes of a file, in reading order."""

    text: str
    level: int = 0
    """From 1 for a heading; 0 for what stands under one."""
    page: int = 0
    """From 1; 0 where the format has no pages."""
    head: str = ""
    """For a table, the lines that name its columns. Each line of `text` is then a row."""


class Passage(NamedTuple):
    start: int
    end: int
    section: int
    page: int
    tokens: int


class Document(Struct, frozen=True, eq=False):
    name: str
    text: str
    headings: list[list[str]]
    """For each section, the path of headings that leads to it."""
    passages: Ints
    """A row for each `Passage`, in order. None crosses a section, and a page only to finish a sentence."""
    version: str = ""

    def __len__(self) -> int:
        return len(self.passages)

    def passage(self, number: int) -> Passage:
        return Passage(*self.passages[number].tolist())

    def section(self, section: int) -> range:
        """The numbers of its passages."""
        return range(*self.passages[:, SECTION].searchsorted([section, section + 1]).tolist())

    def quoted(self, number: int) -> str:
        return self.text[self.passages[number, START] : self.passages[number, END]]

    def text_of(self, numbers: range) -> str:
        return self.text[self.passages[numbers[0], START] : self.passages[numbers[-1], END]] if numbers else ""

    def pieces(self) -> Iterator[tuple[int, str]]:
        """Each section's part of each page, with the number of its first passage."""
        for _, run in groupby(range(len(self)), lambda n: self.passage(n)[SECTION : PAGE + 1]):
            first, last = (numbers := list(run))[0], numbers[-1]
            end = self.passage(last + 1).start if self.runs_on(last) else self.passage(last).end
            yield first, self.text[self.passage(first).start : end].strip()

    def with_headings(self, number: int) -> str:
        """A passage as a search reads it: "Press it twice" is about what its headings name."""
        path = " > ".join(self.headings[self.passages[number, SECTION]])
        return f"{path}\n{self.quoted(number)}" if path else self.quoted(number)

    def runs_on(self, number: int) -> bool:
        """Its last sentence ends on the next page, in the next passage."""
        if number + 1 == len(self) or not self.passages[number, PAGE]:
            return False
        passage, following = self.passage(number), self.passage(number + 1)
        return passage.page != following.page and passage.end > following.start

    def source(self, number: int, *, own_page: bool = False) -> str:
        passage = self.passage(number)
        path = " > ".join([self.name, *self.headings[passage.section]])
        if not own_page and self.runs_on(number):
            return f"{path}, pages {passage.page}-{self.passage(number + 1).page}"
        return path + f", page {passage.page}" * (passage.page > 0)
