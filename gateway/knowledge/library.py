"""The collections that this worker holds in memory, kept in step with the store.

Loading is done beside the requests, a batch at a time, and an index is replaced only by a finished one.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from gateway.core.tasks import Tasks
from gateway.knowledge.catalogue import Catalogue, DocumentEntry, document_from
from gateway.store.database import StoreError
from gateway.store.store import Store
from policies.knowledge.index import CollectionIndex, IndexBuilder
from policies.text.reasons import Reason, because

log = logging.getLogger(__name__)

_FIRST_LOAD, _UPDATE, _CHECK = 1.0, 0.3, 0.3
"""Seconds for which requests wait. The first two count from when the work began, so a long load delays only a few."""
_SMALL_LOAD = 5.0
"""For one batch. It takes a small part of this, unless the machine is so busy that every request is slow."""
_BATCH_PASSAGES, _BATCH_DOCUMENTS = 2000, 500
_IDLE = 600


@dataclass(slots=True)
class _Held:
    index: CollectionIndex | None = None
    revision: str | None = None
    loading: asyncio.Task[None] | None = None
    wait_until: float = 0
    reported_missing: bool = False
    used_at: float = field(default_factory=time.monotonic)


class Library:
    def __init__(self, store: Store) -> None:
        self._store, self.catalogue, self._tasks = store, Catalogue(store.database), Tasks()
        self._held: dict[str, _Held] = {}

    async def close(self) -> None:
        await self._tasks.cancel()

    def forget_idle(self) -> None:
        self._held = {name: held for name, held in self._held.items() if time.monotonic() - held.used_at < _IDLE}

    async def indexes(
        self, names: Collection[str], *, patient: bool
    ) -> tuple[dict[str, CollectionIndex], list[Reason], bool]:
        """Those that can be searched now, notes on the others, and whether there are others."""
        helds, revisions = {name: self._held.setdefault(name, _Held()) for name in names}, None
        cold = any(held.index is None for held in helds.values())
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(None if patient else _SMALL_LOAD if cold else _CHECK):
                revisions = None if "read" in self._store.faults else await self.catalogue.revisions()
        # A load that is under way may have begun before the latest change, so a second may have to follow it.
        for _ in range(2):
            for name, held in helds.items():
                held.used_at = time.monotonic()
                if revisions is not None:
                    self._keep_up(name, held, revisions.get(name))
            for held in helds.values():
                loading = held.loading
                while loading and not loading.done() and (patient or held.wait_until > time.monotonic()):
                    await asyncio.wait([loading], timeout=None if patient else held.wait_until - time.monotonic())

        notes, partial = [], False
        for name, held in helds.items():
            if revisions is not None and name not in revisions:
                partial = True
                notes.append(because("no_collection", name))
            elif held.index is None:
                partial = True
                notes.append(
                    because("collection_loading", name) if held.loading else because("collection_unreadable", name)
                )
            elif held.loading:
                notes.append(because("collection_stale", name))
        return {name: held.index for name, held in helds.items() if held.index is not None}, notes, partial

    def notes_on_missing(self, names: Iterable[str]) -> list[Reason]:
        """As of the last look at the store."""
        return [
            because("no_collection", name) for name in names if name in self._held and self._held[name].reported_missing
        ]

    def _keep_up(self, name: str, held: _Held, revision: str | None) -> None:
        if revision is None and not held.reported_missing:
            log.warning("a collection does not exist. Make it with `ctxmode kb add`", extra={"collection": name})
        held.reported_missing = revision is None
        if revision is None:
            held.index = held.revision = None
        elif revision != held.revision and held.loading is None:
            held.wait_until = time.monotonic() + (_FIRST_LOAD if held.index is None else _UPDATE)
            held.loading = self._tasks.start(self._load(name, held, revision))

    async def _load(self, name: str, held: _Held, revision: str) -> None:
        try:
            old, entries = held.index or CollectionIndex(), await self.catalogue.entries(name)
            versions = {document.name: document.version for document in old.documents}
            leaving = {n for n, version in versions.items() if n not in entries or entries[n].version != version}
            coming = [entry for entry in entries.values() if versions.get(entry.name) != entry.version]
            if len(old) + sum(entry.passages for entry in coming) <= _BATCH_PASSAGES:
                held.wait_until = time.monotonic() + _SMALL_LOAD
            if leaving or coming:
                builder = await asyncio.to_thread(IndexBuilder, old, leaving)
                for names in _batches(coming):
                    await asyncio.to_thread(builder.add, map(document_from, await self.catalogue.rows(name, names)))
                old = await asyncio.to_thread(builder.build)
            held.index, held.revision = old, revision
        except StoreError as error:
            log.warning("a collection could not be read", extra={"collection": name, "problem": str(error)})
        finally:
            held.loading = None


def _batches(entries: Iterable[DocumentEntry]) -> Iterator[list[str]]:
    names: list[str] = []
    passages = 0
    for entry in entries:
        names.append(entry.name)
        if (passages := passages + entry.passages) >= _BATCH_PASSAGES or len(names) >= _BATCH_DOCUMENTS:
            yield names
            names, passages = [], 0
    if names:
        yield names
