"""The documents in the store. Each is written, replaced or removed whole, with its collection's revision."""

import re
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import fields
from sqlalchemy import Table, bindparam, delete, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.core.errors import OperatorError
from gateway.snapshots.queries import NotFound
from gateway.store.database import Database
from gateway.store.rows import Row, encoded
from gateway.store.scrub import scrub
from gateway.store.tables import kb_collections, kb_documents, kb_leases, kb_vectors
from policies.knowledge.document import COLUMNS, Document
from policies.knowledge.postings import Postings, analysis, postings_of
from policies.text.jsontext import digest, loads

_PAGE = 1000
_LONGEST_NAME = 500
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\ud800-\udfff]"
_documents = kb_documents.c


class DocumentEntry(Struct, frozen=True):
    name: str
    version: str
    """A hash of what was made of the file."""
    origin: str
    fingerprint: str
    """A hash of the file."""
    encoding: str
    bytes: int
    pages: int
    passages: int
    added_at: float


class Indexed(Struct, frozen=True):
    entry: DocumentEntry
    row: Row
    passages: frozenset[str]
    """The hashes that its vectors hang on."""

    @classmethod
    def of(cls, entry: DocumentEntry, document: Document) -> "Indexed":
        row = msgspec.to_builtins(entry) | {
            "text": document.text,
            "headings": encoded(document.headings),
            "layout": document.passages.astype("<i4").tobytes(),
            "postings": msgspec.msgpack.encode(postings_of(document)),
        }
        return cls(entry, row, frozenset(passage_key(document, n) for n in range(len(document))))


def passage_key(document: Document, number: int) -> str:
    return digest(document.with_headings(number))


def document_from(row: Any) -> tuple[Document, Postings]:
    layout = np.frombuffer(row.layout, "<i4").reshape(-1, COLUMNS)
    document = Document(row.name, row.text, loads(row.headings), layout, row.version)
    postings = msgspec.msgpack.decode(row.postings, type=Postings)
    return document, postings if postings.analysis == analysis() else postings_of(document)


def is_name(name: str) -> bool:
    return 0 < len(name) <= _LONGEST_NAME and not re.search(_UNPRINTABLE, name)


def checked_collection(name: str) -> str:
    """It must be able to stand in the path of a URL."""
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise OperatorError(
            f'"{name}" cannot name a collection. Use up to 100 letters, digits, spaces, dots and dashes.'
        )
    return name


class Catalogue:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._revisions = select(kb_collections)

    async def revisions(self) -> dict[str, str]:
        return {row.name: row.revision for row in await self.database.rows(self._revisions)}

    async def require(self, collection: str) -> None:
        if collection not in (known := await self.revisions()):
            remedy = f"There are: {', '.join(sorted(known))}." if known else "Make one with `ctxmode kb add`."
            raise NotFound(f'there is no collection "{collection}". {remedy}')

    async def collections(self) -> list[Row]:
        sums = (func.coalesce(func.sum(_documents[name]), 0) for name in ("passages", "bytes"))
        query = (
            select(kb_collections.c.name, func.count(_documents.name), *sums)
            .outerjoin(kb_documents, _documents.collection == kb_collections.c.name)
            .group_by(kb_collections.c.name)
            .order_by(kb_collections.c.name)
        )
        return [
            {"name": name, "documents": documents, "passages": int(passages), "bytes": int(size)}
            for name, documents, passages, size in await self.database.rows(query)
        ]

    async def entries(self, collection: str, name: str | None = None) -> dict[str, DocumentEntry]:
        """Read a page at a time, so that a large collection holds nobody up."""
        columns = (_documents[field.name] for field in fields(DocumentEntry))
        query = select(*columns).where(_documents.collection == collection).order_by(_documents.name).limit(_PAGE)
        query = query if name is None else query.where(_documents.name == name)
        entries: dict[str, DocumentEntry] = {}
        while True:
            rows = await self.database.rows(query.where(_documents.name > next(reversed(entries), "")))
            entries |= {row.name: DocumentEntry(*row) for row in rows}
            if len(rows) < _PAGE:
                return entries

    async def rows(self, collection: str, names: Sequence[str]) -> Sequence[Any]:
        """For `document_from`."""
        columns = _documents["name", "version", "headings", "layout", "text", "postings"]
        return await self.database.rows(
            select(*columns).where(_documents.collection == collection, _documents.name.in_(names))
        )

    async def put(self, collection: str, batch: Sequence[Indexed]) -> None:
        kept, vectors = {indexed.entry.name: indexed.passages for indexed in batch}, kb_vectors.c
        stored = select(vectors.document, vectors.passage).where(
            vectors.collection == collection, vectors.document.in_(kept)
        )
        async with self._changing(collection) as connection:
            rows = [{"collection": collection, **indexed.row} for indexed in batch]
            await connection.execute(self.database.upsert(kb_documents), rows)
            stale = [{"d": name, "p": key} for name, key in await connection.execute(stored) if key not in kept[name]]
            if stale:
                one = (vectors.document == bindparam("d"), vectors.passage == bindparam("p"))
                await connection.execute(_emptied(kb_vectors, collection).where(*one), stale)

    async def relocate(self, collection: str, origins: Sequence[tuple[str, str]]) -> None:
        """Notes where the files of unchanged documents now are."""
        update = kb_documents.update().where(_documents.collection == collection, _documents.name == bindparam("n"))
        async with self.database.writing() as connection:
            await connection.execute(update, [{"n": name, "origin": origin} for name, origin in origins])

    async def remove(self, collection: str, names: Sequence[str]) -> None:
        for start in range(0, len(names), _PAGE // 10):
            some = names[start : start + _PAGE // 10]
            async with self._changing(collection) as connection:
                await connection.execute(_emptied(kb_documents, collection).where(_documents.name.in_(some)))
                await connection.execute(_emptied(kb_vectors, collection).where(kb_vectors.c.document.in_(some)))

    async def remove_named(self, collection: str, names: Sequence[str]) -> int:
        """Each of `names` is a document or a folder. Nothing is removed unless all are found."""
        await self.require(collection)
        entries, found = await self.entries(collection), set()
        for name in names:
            named = {other for other in entries if other == name or other.startswith(name.rstrip("/") + "/")}
            if not named:
                raise NotFound(f'"{collection}" has no document or folder "{name}". `ctxmode kb list` names them.')
            found |= named
        await self.remove(collection, sorted(found))
        await scrub(self.database)
        return len(found)

    async def drop(self, collection: str) -> int:
        await self.require(collection)
        await self.remove(collection, names := list(await self.entries(collection)))
        async with self._changing(collection) as connection:
            for table in (kb_documents, kb_vectors, kb_leases):
                await connection.execute(_emptied(table, collection))
            await connection.execute(delete(kb_collections).where(kb_collections.c.name == collection))
        await scrub(self.database)
        return len(names)

    @asynccontextmanager
    async def _changing(self, collection: str) -> AsyncIterator[AsyncConnection]:
        """The collection's row is taken first, so its writers go one at a time."""
        async with self.database.writing() as connection:
            row = {"name": collection, "revision": secrets.token_hex(8)}
            await connection.execute(self.database.upsert(kb_collections), row)
            yield connection


def _emptied(table: Table, collection: str) -> Any:
    return delete(table).where(table.c.collection == collection)
