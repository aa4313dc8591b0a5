"""A collection as it stood at one moment. A change makes another index, so a search never sees half of one."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from policies.knowledge.document import TOKENS, Document
from policies.knowledge.lexicon import Lexicon
from policies.knowledge.postings import Postings
from policies.knowledge.scripts import scripts_in
from policies.text.bm25 import Bm25, Ints

Array = TypeVar("Array", bound=NDArray[Any])


class CollectionIndex(Struct, frozen=True, eq=False):
    documents: Sequence[Document] = ()
    bm25: Bm25 = field(default_factory=Bm25)
    starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    """Passages are numbered through the index. This is each document's first, and then their count."""
    scripts: Counter[str] = field(default_factory=Counter)
    """How many documents are written in each script."""
    named: Mapping[str, Document] = {}
    lexicon: Lexicon = field(default_factory=Lexicon)

    def __len__(self) -> int:
        return len(self.bm25)

    @property
    def tokens(self) -> int:
        """With the overlap between passages."""
        return sum(int(document.passages[:, TOKENS].sum()) for document in self.documents)

    def place(self, passage: int) -> tuple[Document, int]:
        n = int(self.starts.searchsorted(passage, "right")) - 1
        return self.documents[n], passage - int(self.starts[n])

    def carried(self, rows: Array, to: "CollectionIndex", into: Array) -> Array:
        """Copies what is known of this index's passages to the places that they have on another."""
        starts = dict(zip(self.documents, self.starts.tolist(), strict=False))
        for document, start in zip(to.documents, to.starts.tolist(), strict=False):
            if (old := starts.get(document)) is not None:
                into[start : start + len(document)] = rows[old : old + len(document)]
        return into


class IndexBuilder:
    """Makes the next index, a batch of documents at a time. The work on those that stay is only to renumber them."""

    def __init__(self, index: CollectionIndex, leaving: Container[str]) -> None:
        stay = np.array([document.name not in leaving for document in index.documents], np.bool_)
        self._documents = [document for document in index.documents if document.name not in leaving]
        self._bm25 = index.bm25.keeping(stay.repeat(np.diff(index.starts)))
        self._lexicon, self._words, self._languages = index.lexicon, set[str](), set[str]()
        gone = (document for document in index.documents if document.name in leaving)
        self._scripts = index.scripts - Counter(script for document in gone for script in scripts_in(document.text))

    def add(self, batch: Iterable[tuple[Document, Postings]]) -> None:
        keys, counts, sizes = [], [], []
        for document, postings in batch:
            hashes = np.fromiter(map(hash, postings.vocabulary), np.int64, len(postings.vocabulary))
            keys.append(hashes.take(np.frombuffer(postings.terms, "<i4")))
            counts.append(np.frombuffer(postings.counts, np.uint8))
            sizes.append(np.frombuffer(postings.sizes, "<i4"))
            self._documents.append(document)
            self._words.update(postings.vocabulary)
            self._languages |= postings.languages
            self._scripts.update(scripts_in(document.text))
        if keys:
            size, count = np.concatenate(sizes), np.concatenate(counts)
            passages = np.arange(len(size)).repeat(size)
            lengths = np.bincount(passages, count, len(size)).astype(np.int32)
            self._bm25.extend(np.concatenate(keys), passages, count, lengths)

    def build(self) -> CollectionIndex:
        starts, named = np.cumsum([0, *map(len, self._documents)]), {d.name: d for d in self._documents}
        lexicon = self._lexicon.extended(self._words, self._languages)
        return CollectionIndex(self._documents, self._bm25, starts, self._scripts, named, lexicon)
