"""Adds files to a collection. One that is bad is reported and the rest go in; one that is unchanged is not touched."""

import asyncio
import time
from dataclasses import dataclass, field

from gateway.knowledge import formats
from gateway.knowledge.catalogue import Catalogue, DocumentEntry, Indexed
from gateway.knowledge.formats import UTF8
from gateway.knowledge.reading import Reading, Unreadable
from gateway.store.rows import encoded
from gateway.store.scrub import scrub
from policies.knowledge.chunks import split
from policies.text.jsontext import digest
from policies.text.tokens import Count

LARGEST_FILE = 50 * 2**20
_READERS = "4"
"""Raise it when the readers make something else of a file, so that adding the file again reads it again."""
_BATCH_CHARACTERS, _BATCH_DOCUMENTS = 1_000_000, 200


@dataclass(slots=True)
class Report:
    """The names of documents, by what became of them."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Ingest:
    catalogue: Catalogue
    collection: str
    known: dict[str, DocumentEntry]
    count: Count
    encoding: str = UTF8
    largest: int = LARGEST_FILE
    report: Report = field(default_factory=Report)
    _batch: list[Indexed] = field(default_factory=list)
    _moved: list[tuple[str, str]] = field(default_factory=list)
    _characters: int = 0

    async def add(self, name: str, data: bytes, origin: str = "") -> None:
        """Raises `Unreadable`, and then any earlier version stays. Nothing is sure to be stored before `finish`."""
        old, fingerprint = self.known.get(name), digest(data, _READERS)
        # Naming another encoding corrects one that was named before. What was read as UTF-8 needs no correcting.
        if (
            old
            and old.fingerprint == fingerprint
            and (UTF8 in (old.encoding, self.encoding) or old.encoding == self.encoding)
        ):
            if old.origin != origin:
                self._moved.append((name, origin))
            self.report.unchanged.append(name)
            return
        indexed = await asyncio.to_thread(self._indexed, name, data, origin, fingerprint)
        if indexed is None:
            # A collection follows its files. An empty upload is more likely a mistake, and may be of the only copy.
            if not origin:
                raise Unreadable("has no text" + ". Its earlier version stays; DELETE removes it" * bool(old))
            self.report.skipped[name] = "has no text"
            if old:
                self.report.warnings[name] = "has no text now, so its earlier version was removed"
            await self.remove([name] if old else [])
            return
        (self.report.updated if old else self.report.added).append(name)
        self.known[name] = indexed.entry
        self._batch.append(indexed)
        self._characters += len(indexed.row["text"])
        if self._characters >= _BATCH_CHARACTERS or len(self._batch) >= _BATCH_DOCUMENTS:
            await self._flush()

    async def remove(self, names: list[str]) -> None:
        await self.catalogue.remove(self.collection, names)
        self.report.removed += names
        for name in names:
            del self.known[name]

    async def finish(self) -> None:
        """Stores what is left, and takes removed documents and earlier versions out of the store's files."""
        await self._flush()
        if self.report.removed or self.report.updated:
            await scrub(self.catalogue.database)

    async def _flush(self) -> None:
        if self._batch:
            await self.catalogue.put(self.collection, self._batch)
        if self._moved:
            await self.catalogue.relocate(self.collection, self._moved)
        self._batch, self._moved, self._characters = [], [], 0

    def _indexed(self, name: str, data: bytes, origin: str, fingerprint: str) -> Indexed | None:
        parts = formats.read(name, data, self.encoding, reading := Reading(self.largest))
        document = split(name, parts, self.count)
        if warning := reading.warning():
            self.report.warnings[name] = warning
        if not len(document):
            return None
        pages = {part.page for part in parts if part.page}
        version = digest(document.text, encoded(document.headings), document.passages.tobytes())
        encoding = self.encoding if formats.is_text(name) else UTF8
        entry = DocumentEntry(
            name, version, origin, fingerprint, encoding, len(data), len(pages), len(document), time.time()
        )
        return Indexed.of(entry, document)
