"""Fits passages into the room that there is, by relevance. No text is sent twice, and the best is never left out."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

from policies.candidates import Item
from policies.knowledge.chunks import units
from policies.knowledge.document import TOKENS, Document
from policies.knowledge.search import DocumentHit, DocumentSearch
from policies.text.blocks import heading_line
from policies.text.terms import terms
from policies.text.tokens import Count, clip

_GAP = "… "
_LEAST_TEXT = 12

Section = tuple[str, str, int]


class Chooser:
    def __init__(self, found: DocumentSearch, most: int | None, count: Count) -> None:
        # The planner asks with several rooms, and mostly about the same texts.
        self._found, self._count = found, cache(count)
        self._several = len({hit.collection for hit in found.hits}) > 1
        self._relevant = _distinct(found.hits[: found.relevant])[:most]
        self._candidates = {(hit.document, hit.passage): self._candidate(hit) for hit in found.hits}

    def within(self, room: int) -> tuple[list[Item], list[Item]]:
        """What to send, and the other candidates."""
        taken: dict[Section, list[DocumentHit]] = {}
        items: dict[Section, list[Item]] = {}

        def take(section: Section, passages: list[DocumentHit]) -> None:
            nonlocal room
            rank = list(items).index(section) if section in items else len(items)
            joined = list(self._joined(passages, rank))
            if (more := self._cost(joined) - self._cost(items.get(section, ()))) <= room:
                taken[section], items[section], room = passages, joined, room - more

        for hit in self._relevant:
            # Beside its neighbours a passage costs less, by what it shares with them.
            if not taken or self._candidates[hit.document, hit.passage].tokens <= room * (
                3 if _section(hit) in taken else 1
            ):
                take(_section(hit), [*taken.get(_section(hit), ()), hit])
            if not taken:
                shortened = self._shortened(hit, room)
                return shortened, self._others({(hit.document, hit.passage)} if shortened else set())

        for section, passages in list(taken.items()):
            document, chosen = passages[0].document, {hit.passage for hit in passages}
            numbers = document.section(section[2])
            size = int(document.passages[numbers.start : numbers.stop, TOKENS].sum())
            # Counts include the overlap, so this rules out only what is far too long to be worth writing out.
            if 1 < len(chosen) < len(numbers) and size // 2 <= room + self._cost(items[section]):
                rest = [passages[0]._replace(passage=n, score=0) for n in numbers if n not in chosen]
                take(section, passages + rest)
        sent = {(hit.document, hit.passage) for passages in taken.values() for hit in passages}
        return [item for joined in items.values() for item in joined], self._others(sent)

    def _joined(self, passages: list[DocumentHit], rank: int) -> Iterator[Item]:
        """An item for each run of passages that follow one another on a page."""
        document, label = passages[0].document, ""
        ordered = enumerate(sorted(passages, key=lambda hit: hit.passage))
        for _, run in groupby(ordered, lambda p: (p[1].passage - p[0], document.passage(p[1].passage).page)):
            hits = [hit for _, hit in run]
            start, end = document.passage(hits[0].passage).start, document.passage(hits[-1].passage).end
            following = hits[-1].passage + 1
            if continued := document.runs_on(following - 1) and any(hit.passage == following for hit in passages):
                end = document.passage(following).start
            above, label = label, self._label(hits[-1], own_page=continued)
            text = _GAP * (label == above) + document.text[start:end].rstrip()
            score = max(hit.score for hit in hits)
            yield Item(text, 1 + self._count(text), (rank, start), label, label, score=score)

    def _shortened(self, hit: DocumentHit, room: int) -> list[Item]:
        """The sentences around the one that matches best, under the file's name alone if the headings are too long."""
        origin = label = self._label(hit)
        if room - self._heading_cost(label) < 3 * _LEAST_TEXT:
            label = hit.document.name
        room -= self._heading_cost(label) + 1
        text = hit.document.quoted(hit.passage)
        spans = units(text, max(len(text) * room // max(self._count(text), 1), _LEAST_TEXT))
        weights = [sum(self._found.weights.get(term, 0) for term in set(terms(text[a:b]))) for a, b in spans]
        first = last = weights.index(max(weights))
        while last + 1 < len(spans) and self._count(text[spans[first][0] : spans[last + 1][1]]) <= room:
            last += 1
        while first and self._count(text[spans[first - 1][0] : spans[last][1]]) <= room:
            first -= 1
        text = clip(text[spans[first][0] : spans[last][1]], room, self._count)
        return [Item(text, 1 + self._count(text), (0,), label, origin, score=hit.score)] if text else []

    def _others(self, sent: set[tuple[Document, int]]) -> list[Item]:
        return [item for place, item in self._candidates.items() if place not in sent]

    def _candidate(self, hit: DocumentHit) -> Item:
        start, end, _, _, tokens = hit.document.passage(hit.passage)
        return Item(hit.document.text[start:end], tokens, origin=self._label(hit), score=hit.score)

    def _label(self, hit: DocumentHit, *, own_page: bool = False) -> str:
        return f"{hit.collection}: " * self._several + hit.document.source(hit.passage, own_page=own_page)

    def _heading_cost(self, label: str) -> int:
        return 1 + self._count(heading_line(label))

    def _cost(self, items: Sequence[Item]) -> int:
        return sum(item.tokens for item in items) + sum(map(self._heading_cost, {item.heading for item in items}))


def _section(hit: DocumentHit) -> Section:
    return hit.collection, hit.document.name, hit.document.passage(hit.passage).section


def _distinct(hits: Sequence[DocumentHit]) -> list[DocumentHit]:
    """Copies of a file must not fill the room. The same words under other headings are about something else."""
    first: dict[str, DocumentHit] = {}
    for hit in hits:
        first.setdefault(hit.document.with_headings(hit.passage), hit)
    return list(first.values())
