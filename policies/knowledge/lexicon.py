"""A collection's words, by which a question's own are matched despite a typo, or a compound that is written apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct
from rapidfuzz import process
from rapidfuzz.distance import OSA

_SHORTEST = 4
_TWO_TYPOS = 9
"""A word of this length may be two letters off, and a shorter one only one."""
_MOST_ALIKE, _MOST_COMPOUNDS = 3, 8
_COMPOUNDING = frozenset({"german", "dutch", "swedish", "danish", "norwegian", "finnish", "hungarian"})


class Lexicon(Struct, frozen=True):
    """The words of documents that have been removed stay until the collection is loaded anew. They match nothing."""

    words: Mapping[tuple[str, int], str] = {}
    """By first letter and length, each between line breaks. One string takes a tenth of the memory of a set."""
    languages: frozenset[str] = frozenset()

    def extended(self, terms: Iterable[str], languages: set[str]) -> "Lexicon":
        new: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        for term in terms:
            if len(term) >= _SHORTEST and term.isalpha():
                new[term[0], len(term)].append(term)
        joined = {
            key: "\n".join(["", *sorted({*self.words.get(key, "").split(), *some}), ""]) for key, some in new.items()
        }
        return Lexicon({**self.words, **joined}, self.languages | languages)

    def __contains__(self, term: str) -> bool:
        return f"\n{term}\n" in self.words.get((term[0], len(term)), "")

    def meant_by(self, term: str) -> Iterator[str]:
        """For a term that the documents lack: those that are a typo away, or else those that it is made of."""
        if len(term) < _SHORTEST or not term.isalpha():
            return
        most = 1 if len(term) < _TWO_TYPOS else 2
        lengths = range(len(term) - most, len(term) + most + 1)
        near = [word for length in lengths for word in self.words.get((term[0], length), "").split()]
        if found := process.extract(term, near, scorer=OSA.distance, score_cutoff=most, limit=_MOST_ALIKE):
            yield from (word for word, distance, _ in found if distance == found[0][1])
            return
        cuts = range(_SHORTEST, len(term) - 1)
        for parts in ((term[:cut] for cut in reversed(cuts)), (term[-cut:] for cut in reversed(cuts))):
            yield from [part for part in parts if part in self][:1]

    def compounds_of(self, term: str) -> list[str]:
        """Those that end in the term, in a language that writes them as one word. The shortest come first."""
        if len(term) < _SHORTEST or self.languages.isdisjoint(_COMPOUNDING):
            return []
        holding = (
            words for (_, length), words in self.words.items() if length >= len(term) + 3 and f"{term}\n" in words
        )
        found = (word for words in holding for word in words.split() if word.endswith(term))
        return sorted(found, key=lambda word: (len(word), word))[:_MOST_COMPOUNDS]
