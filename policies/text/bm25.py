"""A BM25 index that grows and shrinks at its end. Scores depend on the passages alone, not on how it was built.

A posting takes five bytes and a distinct term twelve; terms are held as 64-bit hashes, so no text is kept. Hashes
differ between processes, so an index is rebuilt and never stored. Searches may run at once, but not beside a change.
"""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from math import log
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]

_K1 = 1.2
_MOST_TERMS, _COMMON_TERMS = 64, 4
_FEW = 64
_HUGE = 8
"""A group of passages is very long at this many times the median length."""
_TAIL = 2048
"""New postings are scanned as they came until there are this many. A power of two."""
_LARGEST_MERGE = 1 << 20
"""Bounds the memory and the time that one addition can take."""


class _Segment(Struct, frozen=True):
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

    def renumbered(self, numbers: Ints) -> "_Segment":
        """Passages whose new number is -1 are left out."""
        passages = numbers.take(self.passages)
        if (stay := passages >= 0).all():
            return _Segment(self.keys, self.offsets, passages, self.counts)
        offsets = np.r_[0, stay.cumsum()].take(self.offsets).astype(np.int32)
        used = np.diff(offsets) > 0
        return _Segment(self.keys[used], offsets[np.r_[used, True]], passages[stay], self.counts[stay])

    def ranges(self, keys: Ints) -> tuple[Ints, Ints]:
        return self.offsets[self.keys.searchsorted(keys)], self.offsets[self.keys.searchsorted(keys, "right")]


class Matches(Struct, frozen=True, dict=True):
    """What each term of a query adds to each passage that holds it. Terms are numbered in the query's order."""

    size: int
    frequency: Ints
    """How many passages hold each term."""
    rarity: Floats
    """The inverse document frequency of each term, those that no passage holds included."""
    weights: Floats
    """Rarity times the query's weight; 0 for a term that no passage holds, or that was one too many."""
    used: Ints
    """The terms whose postings were read. The next three fields give each posting's term, passage and count."""
    terms: Ints
    passages: Ints
    counts: Singles
    damping: Singles
    """For each passage, how much its length counts against it."""

    @cached_property
    def parts(self) -> Singles:
        """What each posting adds."""
        weights, counts = (self.weights * (_K1 + 1)).astype(np.float32), self.counts
        parts: Singles = weights.take(self.terms) * counts / (counts + self.damping.take(self.passages))
        return parts

    def scores(self) -> Floats:
        """One for each passage; 0 where no term matches."""
        # Single-precision parts add up without rounding in double precision, so their order does not matter.
        return np.bincount(self.passages, self.parts, self.size).astype(np.float64, copy=False)

    def table(self, terms: Ints) -> Singles:
        """A row for each passage and a column for each of `terms`."""
        columns = np.full(len(self.weights), len(terms))
        columns[terms] = np.arange(len(terms))
        table = np.zeros((len(terms) + 1) * self.size, np.float32)
        table[(columns * self.size).take(self.terms) + self.passages] = self.parts
        return table.reshape(len(terms) + 1, self.size)[:-1].T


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

    def add(self, *passages: Sequence[str]) -> None:
        """Appends passages, each given as its terms. They are numbered from 0 in the order that they came."""
        for terms in passages:
            counts = Counter(terms)
            self._keys.fromlist(list(map(hash, counts)))
            self._passages += array("i", [len(self)]) * len(counts)
            self._counts.frombytes(
                bytes(counts.values() if len(terms) < 256 else (min(n, 255) for n in counts.values()))
            )
            self._lengths.append(len(terms))
            self._total += len(terms)
        if len(self._keys) >= _TAIL:
            self._seal()

    def add_hashed(self, passages: Sequence[bytes]) -> None:
        """As `add`, for up to 65,536 passages whose terms are `hashed`. It is quicker when they are many."""
        keys, lengths = np.frombuffer(b"".join(passages), np.int64), np.array(list(map(len, passages))) // 8
        numbers = np.arange(len(passages)).repeat(lengths)
        # The passage takes the place of a hash's low bits, so that one sort brings each posting's repeats together.
        pairs = keys >> 16 << 16 | numbers
        order = pairs.argsort()
        pairs = pairs[order]
        firsts = np.diff(pairs, prepend=~pairs[:1]).nonzero()[0]
        counts = np.diff(firsts, append=len(pairs)).clip(max=255)
        self.extend(keys[order[firsts]], numbers[order[firsts]], counts, lengths)

    def extend(self, keys: Ints, passages: Ints, counts: Ints, lengths: Ints) -> None:
        """Appends many passages, given as postings: the hash of a term, a passage counted from 0, and how often."""
        self._keys.frombytes(keys.astype(np.int64).tobytes())
        self._passages.frombytes((passages + len(self)).astype(np.int32).tobytes())
        self._counts.frombytes(counts.astype(np.uint8).tobytes())
        self._lengths.frombytes(lengths.astype(np.int32).tobytes())
        self._total += int(lengths.sum())
        if self._keys:
            self._seal()

    def keeping(self, kept: NDArray[np.bool_]) -> "Bm25":
        """Another index, of the passages that `kept` marks. This one stays, and may be searched meanwhile."""
        other, segments = Bm25(self._b), list(self._segments)
        if self._keys:
            segments.append(_Segment.of(np.array(self._keys), np.array(self._passages), np.array(self._counts)))
        if not kept.all():
            numbers = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)
            segments = [segment.renumbered(numbers) for segment in segments]
        lengths = np.array(self._lengths)[kept]
        other._segments, other._total = [segment for segment in segments if len(segment.keys)], int(lengths.sum())
        other._lengths.frombytes(lengths.tobytes())
        return other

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

    def match(self, query: Mapping[str, float], most_terms: int = _MOST_TERMS) -> Matches:
        """Looks up the query's terms, each with its weight. Of too many, the most telling are used."""
        return self.match_each([query], most_terms)[0]

    def match_each(self, queries: Sequence[Mapping[str, float]], most_terms: int = _MOST_TERMS) -> list[Matches]:
        """The queries share one look-up, and one numbering of their terms."""
        size, wanted = len(self), dict.fromkeys(chain(*queries), 0.0)
        keys = np.fromiter(map(hash, wanted), np.int64, len(wanted))
        ranges = [segment.ranges(keys) for segment in self._segments]
        in_tail, places = self._scan_tail(keys)
        frequency = sum((ends - starts for starts, ends in ranges), np.bincount(in_tail, minlength=len(keys)))
        rarity = rarity_of(frequency, size)
        weights = np.array([[*(wanted | dict(query)).values()] for query in queries]) * (rarity * (frequency > 0))
        # A term that most passages hold takes the longest to score and tells the least.
        is_common = frequency > max(size, _FEW) // 2
        for row, order in zip(weights, (-weights).argsort(kind="stable"), strict=True):
            row[order[most_terms:]] = row[order[is_common[order]][_COMMON_TERMS:]] = 0
        is_used = np.logical_or.reduce(weights)
        used, is_read = is_used.nonzero()[0], is_used[in_tail]

        places = places[is_read]
        terms, passages, counts = (
            [in_tail[is_read]],
            [np.array(self._passages)[places]],
            [np.array(self._counts)[places]],
        )
        for segment, (starts, ends) in zip(self._segments, ranges, strict=True):
            starts, ends = starts[used], ends[used]
            slices = list(map(slice, starts.tolist(), ends.tolist()))
            terms.append(used.repeat(ends - starts))
            passages += map(segment.passages.__getitem__, slices)
            counts += map(segment.counts.__getitem__, slices)
        term, passage = np.concatenate(terms), np.concatenate(passages, dtype=np.intp)
        count = np.concatenate(counts, dtype=np.float32)
        damping = self._damping(np.array(self._lengths, np.float32))
        return [Matches(size, frequency, rarity, row, used, term, passage, count, damping) for row in weights]

    def group_scores(self, each: Sequence[Matches], groups: Ints) -> Floats:
        """BM25 as if each group of passages were one text. `groups` gives each passage's group, numbered from 0.

        There is a row for each query of one `match_each`. A group scores about 1 for each term of the query that is
        found in it and in no other.
        """
        shared, lengths = each[0], np.bincount(groups, self._lengths)
        size, used = len(lengths), shared.used
        cells = used.searchsorted(shared.terms) * size + groups.take(shared.passages)
        counts = np.bincount(cells, shared.counts, len(used) * size).reshape(len(used), size)
        rarity = rarity_of(np.add.reduce(counts > 0, axis=1), size) * ((_K1 + 1) / rarest(size))
        weights = np.array([matches.weights for matches in each]).take(used, axis=1) * (rarity / shared.rarity[used])
        counts = counts / (counts + self._damping(lengths))
        scores: Floats = weights @ counts
        # A very long group loses too much for its length, so it scores no less than its best passage.
        ordered = np.sort(lengths)
        if ordered[-1] > (longest := _HUGE * ordered[(size - 1) // 2]):
            for row, matches in zip(scores, each, strict=True):
                np.maximum.at(row, groups, matches.scores() * (lengths > longest).take(groups) / rarest(len(self)))
        return scores

    def _damping(self, lengths: NDArray[Any]) -> NDArray[Any]:
        slope = _K1 * self._b * len(lengths) / max(self._total, 1)
        damping: NDArray[Any] = _K1 * (1 - self._b) + slope * lengths
        return damping

    def _scan_tail(self, keys: Ints) -> tuple[Ints, Ints]:
        """For each new posting of one of `keys`: which of them, and its place among the new postings."""
        tail = np.array(self._keys)
        # A table of low bits rules out nearly all of them, for less than a binary search for each would cost.
        possible = np.zeros(_TAIL, np.bool_)
        possible[keys & (_TAIL - 1)] = True
        near = possible.take(tail & (_TAIL - 1)).nonzero()[0]
        order, candidates = keys.argsort(), tail[near]
        terms = order.take(keys[order].searchsorted(candidates), mode="clip")
        same = keys[terms] == candidates
        return terms[same], near[same]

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


def rarity_of(frequency: Ints | int, size: int) -> Floats:
    rarity: Floats = np.log((size + 1) / (frequency + 0.5))
    return rarity


def rarest(size: int) -> float:
    """The rarity of a term that only one of so many passages holds."""
    return log((size + 1) / 1.5)


def best(values: Floats, limit: int) -> Ints:
    """The places of the highest values above 0, best first. Of equals, the later comes first."""
    floor = np.partition(values, -limit)[-limit] if 0 < limit < len(values) else 0
    found = (values >= floor if floor > 0 else values > 0).nonzero()[0][::-1]
    return found[(-values[found]).argsort(kind="stable")[:limit]]
