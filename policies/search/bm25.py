"""A BM25 index that grows and shrinks at its end. Scores depend on the passages alone, not on how it was built.

A posting takes five bytes and a distinct term twelve; terms are held as 64-bit hashes, so no text is kept. Hashes
differ between processes, so an index is rebuilt and never stored. Searches may run at once, but not beside a change.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]

_K1 = 1.2
_TAIL = 2048
"""New postings are scanned as they came until there are this many."""
_LARGEST_MERGE = 1 << 20
"""Bounds the memory and the time that one addition can take."""


@dataclass(frozen=True, slots=True)
class _Segment:
    """The postings of a run of passages, by term: those of `keys[n]` are at `offsets[n]:offsets[n + 1]`."""

    keys: Ints
    offsets: Ints
    passages: Ints
    counts: Ints

    @staticmethod
    def of(keys: Ints, passages: Ints, counts: Ints) -> "_Segment":
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        return _Segment(keys[starts], np.r_[starts, len(keys)].astype(np.int32), passages[order], counts[order])

    def postings(self) -> tuple[Ints, Ints, Ints]:
        return np.repeat(self.keys, np.diff(self.offsets)), self.passages, self.counts

    def ranges(self, keys: Ints) -> tuple[Ints, Ints]:
        return self.offsets[self.keys.searchsorted(keys)], self.offsets[self.keys.searchsorted(keys, "right")]


@dataclass(frozen=True, slots=True)
class Scores:
    values: Floats
    """One for each passage; 0 where no term matches."""
    rarity: dict[str, float]
    """The inverse document frequency of each term of the query, those that no passage holds included."""
    frequency: dict[str, int]
    """How many passages hold each term."""


class Bm25:
    __slots__ = ("_b", "_counts", "_keys", "_lengths", "_passages", "_segments", "_total")

    def __init__(self, b: float = 0.75) -> None:
        """`b` is how much a passage's length counts against it, from 0 to 1."""
        self._b = b
        self._segments: list[_Segment] = []
        self._keys, self._passages, self._counts = array("q"), array("i"), array("B")
        self._lengths = array("i")
        self._total = 0

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, terms: Sequence[str]) -> None:
        """Appends a passage. Passages are numbered from 0 in the order that they came."""
        counts = Counter(terms)
        self._keys.extend(map(hash, counts))
        self._passages.extend([len(self)] * len(counts))
        self._counts.extend(counts.values() if len(terms) < 256 else [min(n, 255) for n in counts.values()])
        self._lengths.append(len(terms))
        self._total += len(terms)
        if len(self._keys) >= _TAIL:
            self._seal()

    def truncate(self, size: int) -> None:
        """Keeps the first `size` passages."""
        if size >= len(self):
            return
        self._total -= sum(self._lengths[size:])
        del self._lengths[size:]
        kept = int(np.searchsorted(np.array(self._passages), size))
        del self._keys[kept:], self._passages[kept:], self._counts[kept:]
        while not kept and self._segments and self._segments[-1].passages.max() >= size:
            keys, passages, counts = self._segments.pop().postings()
            if (stay := passages < size).any():
                self._segments.append(_Segment.of(keys[stay], passages[stay], counts[stay]))

    def score(self, query: Mapping[str, float], most_terms: int = 64) -> Scores:
        """Scores every passage by the query's terms, each with its weight. Of too many, the most telling are used."""
        if not query:
            return Scores(np.zeros(len(self)), {}, {})
        keys = np.array([hash(term) for term in query], np.int64)
        ranges = [segment.ranges(keys) for segment in self._segments]
        tail_terms, tail_passages, tail_counts = self._scan_tail(keys)
        frequency = sum((ends - starts for starts, ends in ranges), np.bincount(tail_terms, minlength=len(keys)))
        rarity = np.log1p((len(self) - frequency + 0.5) / (frequency + 0.5))
        weights = rarity * np.array(list(query.values())) * (frequency > 0)
        weights[np.argsort(-weights, kind="stable")[most_terms:]] = 0
        used = np.flatnonzero(weights)

        passages, counts, lengths = [tail_passages], [tail_counts], []
        for segment, (starts, ends) in zip(self._segments, ranges, strict=True):
            slices = list(map(slice, starts[used].tolist(), ends[used].tolist()))
            passages += [segment.passages[part] for part in slices]
            counts += [segment.counts[part] for part in slices]
            lengths.append((ends - starts)[used])
        single = weights.astype(np.float32)
        factors = np.concatenate([single[tail_terms], *(single[used].repeat(length) for length in lengths)])
        values = self._sum(np.concatenate(passages, dtype=np.intp), np.concatenate(counts, dtype=np.float32), factors)
        return Scores(
            values, dict(zip(query, rarity.tolist(), strict=True)), dict(zip(query, frequency.tolist(), strict=True))
        )

    def search(self, terms: Iterable[str], limit: int) -> list[tuple[int, float]]:
        """The best passages with their scores, best first."""
        values = self.score(dict.fromkeys(terms, 1.0)).values
        return [(passage, float(values[passage])) for passage in best(values, limit).tolist()]

    def _sum(self, passages: Ints, counts: NDArray[np.float32], factors: NDArray[np.float32]) -> Floats:
        if not len(passages):
            return np.zeros(len(self))
        lengths = np.array(self._lengths, np.float32)
        damping = _K1 * (1 - self._b + self._b * len(self) / self._total * lengths)
        # Single-precision parts add up without rounding in double precision, so their order does not matter.
        parts = factors * counts * (_K1 + 1) / (counts + damping[passages])
        return np.bincount(passages, parts, len(self)).astype(np.float64, copy=False)

    def _scan_tail(self, keys: Ints) -> tuple[Ints, Ints, Ints]:
        """For each new posting of one of `keys`: which of them, its passage and its count."""
        order, tail = keys.argsort(), np.array(self._keys)
        nearest = order.take(keys[order].searchsorted(tail), mode="clip")
        found = np.flatnonzero(keys[nearest] == tail)
        return nearest[found], np.array(self._passages)[found], np.array(self._counts)[found]

    def _seal(self) -> None:
        parts: list[tuple[Ints, Ints, Ints]] = [
            (np.array(self._keys), np.array(self._passages), np.array(self._counts))
        ]
        size = len(self._keys)
        while self._segments and len(self._segments[-1].passages) <= min(4 * size, _LARGEST_MERGE - size):
            parts.insert(0, self._segments.pop().postings())
            size += len(parts[0][0])
        self._segments.append(_Segment.of(*(np.concatenate(column) for column in zip(*parts, strict=True))))
        del self._keys[:], self._passages[:], self._counts[:]


def best(values: Floats, limit: int) -> Ints:
    """The places of the highest values above 0, best first. Of equals, the later comes first."""
    floor = np.partition(values, -limit)[-limit] if 0 < limit < len(values) else 0
    found = np.flatnonzero(values >= floor if floor > 0 else values > 0)[::-1]
    return found[np.argsort(-values[found], kind="stable")[:limit]]
