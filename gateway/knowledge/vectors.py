"""A collection's vectors in one embedding space: made once, by one worker at a time, stored, and never mixed."""

import asyncio
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from sqlalchemy import or_, select

from gateway.knowledge.catalogue import passage_key
from gateway.search_models.local import Unavailable
from gateway.search_models.replies import packed, unpacked
from gateway.store.database import Database
from gateway.store.tables import kb_collections, kb_documents, kb_leases, kb_vectors
from policies.knowledge.document import Document
from policies.knowledge.index import CollectionIndex
from policies.text.bm25 import Singles

_LEASE = 90
_READ_PASSAGES, _READ_DOCUMENTS = 2000, 200


class _Matrix(Struct, frozen=True):
    index: CollectionIndex
    rows: Singles
    """One for each passage. They have no width until the first is known."""
    known: NDArray[np.bool_]

    @classmethod
    def empty(cls, index: CollectionIndex, width: int) -> "_Matrix":
        return cls(index, np.zeros((len(index), width), np.float32), np.zeros(len(index), np.bool_))

    def moved(self, to: CollectionIndex) -> "_Matrix":
        empty = self.empty(to, self.rows.shape[1])
        return _Matrix(
            to, self.index.carried(self.rows, to, empty.rows), self.index.carried(self.known, to, empty.known)
        )


class Vectors:
    """One task may change it while others search it."""

    def __init__(self, database: Database, collection: str, space: str) -> None:
        self._database, self._collection, self._space = database, collection, space
        self._matrix, self._holder = _Matrix.empty(CollectionIndex(), 0), secrets.token_hex(8)

    @property
    def index(self) -> CollectionIndex:
        return self._matrix.index

    @property
    def known(self) -> int:
        return int(np.count_nonzero(self._matrix.known))

    def similarities(self, index: CollectionIndex, query: Singles) -> Singles:
        """NaN for a passage that has no vector yet."""
        matrix, unknown = self._matrix, np.full(len(index), np.nan, np.float32)
        if not (width := matrix.rows.shape[1]):
            return unknown
        _check_width(len(query), width)
        found = np.where(matrix.known.copy(), matrix.rows @ query, np.float32("nan"))
        return found if index is matrix.index else matrix.index.carried(found, index, unknown)

    async def load(self, index: CollectionIndex) -> None:
        """Follows the collection to `index`, and reads what the store has that is missing here."""
        if index is not self.index:
            self._matrix = await asyncio.to_thread(self._matrix.moved, index)
        stored = kb_vectors.c
        query = select(stored.document, stored.passage, stored.vector).where(
            stored.collection == self._collection, stored.space == self._space
        )
        for starts in self._incomplete():
            if rows := await self._database.rows(query.where(stored.document.in_([d.name for d in starts]))):
                await asyncio.to_thread(self._take, starts, rows)

    def missing(self, most: int) -> list[int]:
        passages: list[int] = np.flatnonzero(~self._matrix.known)[:most].tolist()
        return passages

    def texts(self, passages: Sequence[int]) -> list[str]:
        return [document.with_headings(n) for document, n in map(self.index.place, passages)]

    async def lease(self, seconds: float = _LEASE) -> bool:
        """Takes or renews the right to embed this collection. With 0 seconds, gives it up."""
        now, lease = time.time(), kb_leases.c
        mine = {"holder": self._holder, "until": now + seconds}
        statement = self._database.insert(kb_leases).values(collection=self._collection, space=self._space, **mine)
        free = or_(lease.until < now, lease.holder == self._holder)
        statement = statement.on_conflict_do_update(index_elements=["collection", "space"], set_=mine, where=free)
        async with self._database.writing() as connection:
            return (await connection.execute(statement.returning(lease.holder))).first() is not None

    async def keep(self, passages: Sequence[int], vectors: Singles) -> None:
        """Nothing is stored for a document that has been removed or replaced meanwhile."""
        _check_width(vectors.shape[1], self._matrix.rows.shape[1] or vectors.shape[1])
        places = list(map(self.index.place, passages))
        documents = kb_documents.c
        versions = select(documents.name, documents.version).where(
            documents.collection == self._collection, documents.name.in_({document.name for document, _ in places})
        )
        async with self._database.writing() as connection:
            await connection.execute(
                select(kb_collections).where(kb_collections.c.name == self._collection).with_for_update()
            )
            current = {row.name: row.version for row in await connection.execute(versions)}
            key = {"collection": self._collection, "space": self._space}
            if rows := [
                key | {"document": document.name, "passage": passage_key(document, n), "vector": packed(vector)}
                for (document, n), vector in zip(places, vectors, strict=True)
                if current.get(document.name) == document.version
            ]:
                await connection.execute(self._database.insert(kb_vectors).on_conflict_do_nothing(), rows)
        self._set(passages, vectors)

    def _incomplete(self) -> Iterator[dict[Document, int]]:
        """Documents that lack a vector, each with its first passage, in batches."""
        index = self.index
        whole = np.logical_and.reduceat(self._matrix.known, index.starts[:-1]) if len(index) else np.ones(0, np.bool_)
        batch: dict[Document, int] = {}
        passages = 0
        for n in np.flatnonzero(~whole).tolist():
            batch[index.documents[n]] = int(index.starts[n])
            if (passages := passages + len(index.documents[n])) >= _READ_PASSAGES or len(batch) >= _READ_DOCUMENTS:
                yield batch
                batch, passages = {}, 0
        if batch:
            yield batch

    def _take(self, starts: dict[Document, int], rows: Sequence[Any]) -> None:
        stored = {(row.document, row.passage): row.vector for row in rows}
        found = {
            start + n: vector
            for document, start in starts.items()
            for n in range(len(document))
            if (vector := stored.get((document.name, passage_key(document, n))))
        }
        if found:
            _check_width(min(map(len, found.values())) // 2, max(map(len, found.values())) // 2)
            self._set(list(found), unpacked(b"".join(found.values()), len(found)))

    def _set(self, passages: Sequence[int], vectors: Singles) -> None:
        if not self._matrix.rows.shape[1]:
            self._matrix = _Matrix.empty(self.index, vectors.shape[1])
        _check_width(vectors.shape[1], self._matrix.rows.shape[1])
        self._matrix.rows[passages] = vectors
        self._matrix.known[passages] = True


def _check_width(given: int, stored: int) -> None:
    if given != stored:
        problem = f"the model gives vectors of {given} numbers, and the stored ones have {stored}"
        raise Unavailable(f"{problem}. Set `embeddings.version` to embed again")
