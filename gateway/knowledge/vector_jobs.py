"""Keeps the vectors of collections up to date in the background, with the gateway's own key and no caller's."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from gateway.core.identity import Identity
from gateway.core.jobs import JobQueue
from gateway.knowledge.vectors import Vectors
from gateway.search_models.client import Account, Models, space_of
from gateway.search_models.local import Unavailable
from gateway.store.database import StoreError
from gateway.store.rows import Rows
from gateway.store.store import Store
from gateway.store.writer import Write
from policies.knowledge.index import CollectionIndex
from policies.schema.search import EmbeddingSettings

log = logging.getLogger(__name__)

DOCUMENTS = Identity("", session="(documents)")
"""Holds the record of the calls that embed documents."""
_FIRST_PAUSE, _LONGEST_PAUSE = 2, 120
_LOAD_WAIT = 0.3
_IDLE = 600


@dataclass(slots=True)
class VectorJob:
    vectors: Vectors
    wanted: CollectionIndex
    loaded: asyncio.Event = field(default_factory=asyncio.Event)
    began: float = 0
    failures: int = 0
    not_before: float = 0
    problem: str = ""
    used_at: float = 0


class Embedding:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models, self._queue = store, models, JobQueue()
        self._jobs: dict[tuple[str, str], VectorJob] = {}

    async def close(self) -> None:
        await self._queue.close()

    @property
    def is_busy(self) -> bool:
        return any(key in self._queue for key in self._jobs)

    def forget_idle(self) -> None:
        oldest = time.monotonic() - _IDLE
        self._jobs = {key: job for key, job in self._jobs.items() if key in self._queue or job.used_at > oldest}

    def follow(
        self, name: str, index: CollectionIndex, settings: EmbeddingSettings, account: Account, *, embed: bool
    ) -> VectorJob:
        """Starts to read the stored vectors of `index`. With `embed`, it also makes the missing ones."""
        key, now = (name, space_of(account.config, settings)), time.monotonic()
        if (job := self._jobs.get(key)) is None:
            job = self._jobs[key] = VectorJob(Vectors(self._store.database, *key), index)
        may_embed = embed and now >= job.not_before
        is_behind = index is not job.vectors.index or (may_embed and job.vectors.known < len(index))
        if index is not job.wanted or (is_behind and key not in self._queue):
            if index is not job.vectors.index:
                job.loaded.clear()
            job.wanted, job.began = index, now
            own = Account(account.config, account.policy) if may_embed else None
            self._queue.submit(key, partial(self._run, name, job, settings, own))
        job.used_at = now
        return job

    async def loaded(self, jobs: Mapping[str, VectorJob], *, patient: bool) -> None:
        for job in jobs.values():
            with suppress(TimeoutError):
                async with asyncio.timeout(30 if patient else job.began + _LOAD_WAIT - time.monotonic()):
                    await job.loaded.wait()

    async def _run(self, name: str, job: VectorJob, settings: EmbeddingSettings, account: Account | None) -> None:
        index = job.wanted
        try:
            await job.vectors.load(index)
            if job.wanted is index:
                job.loaded.set()
                if account and job.vectors.known < len(index):
                    await self._embed(job, settings, account)
        except (Unavailable, StoreError) as error:
            job.not_before = time.monotonic() + min(_FIRST_PAUSE * 2 ** min(job.failures, 10), _LONGEST_PAUSE)
            job.failures, job.problem = job.failures + 1, str(error)
            log.warning("a collection could not be embedded", extra={"collection": name, "problem": job.problem})
        finally:
            # If the collection has changed meanwhile, the job that is queued next loads it.
            if job.wanted is index:
                job.loaded.set()

    async def _embed(self, job: VectorJob, settings: EmbeddingSettings, account: Account) -> None:
        vectors = job.vectors
        await self._models.prepare(account.config, settings)
        if not await vectors.lease():
            job.not_before, job.problem = time.monotonic() + _FIRST_PAUSE, "another worker is embedding them"
            return
        try:
            # Whoever held the lease may have stored more since it was last read.
            await vectors.load(vectors.index)
            job.problem = ""
            while (
                job.wanted is vectors.index and (passages := vectors.missing(settings.batch)) and await vectors.lease()
            ):
                await vectors.keep(passages, await self._models.passages(account, settings, vectors.texts(passages)))
                job.failures = 0
                await self._record(account)
        finally:
            with suppress(StoreError):
                await asyncio.shield(vectors.lease(0))
                await self._record(account)

    async def _record(self, account: Account) -> None:
        if calls := account.take_calls():
            await self._store.write(Write(DOCUMENTS, "", time.time(), Rows(model_calls=calls)))
