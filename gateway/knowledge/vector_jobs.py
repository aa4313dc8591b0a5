"""Keeps the vectors of collections up to date in the background, on the gateway's own account and no caller's."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from gateway.core.identity import Identity
from gateway.core.tasks import Tasks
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
    task: asyncio.Task[None] | None = None
    loaded: asyncio.Event = field(default_factory=asyncio.Event)
    began: float = 0
    failures: int = 0
    not_before: float = 0
    problem: str = ""
    used_at: float = 0


class Embedding:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models, self._tasks = store, models, Tasks()
        self._jobs: dict[tuple[str, str], VectorJob] = {}

    async def close(self) -> None:
        await self._tasks.cancel()

    def forget_idle(self) -> None:
        self._jobs = {key: job for key, job in self._jobs.items() if job.task or time.monotonic() - job.used_at < _IDLE}

    def follow(
        self, name: str, shelf: CollectionIndex, settings: EmbeddingSettings, account: Account, *, embed: bool
    ) -> VectorJob:
        """Starts to read the stored vectors of `shelf`, and with `embed` to make the rest."""
        key, now = (name, space_of(account.config, settings)), time.monotonic()
        if (job := self._jobs.get(key)) is None:
            job = self._jobs[key] = VectorJob(Vectors(self._store.database, *key), shelf)
        job.wanted, job.used_at = shelf, now
        if changed := shelf is not job.vectors.shelf:
            job.loaded.clear()
        if job.task is None and (changed or (embed and job.vectors.known < len(shelf) and now >= job.not_before)):
            job.began = now
            own = Account(account.config, account.policy) if embed and now >= job.not_before else None
            job.task = self._tasks.start(self._run(name, job, settings, own))
        return job

    async def loaded(self, jobs: Mapping[str, VectorJob], *, patient: bool) -> None:
        for job in jobs.values():
            with suppress(TimeoutError):
                async with asyncio.timeout(30 if patient else job.began + _LOAD_WAIT - time.monotonic()):
                    await job.loaded.wait()

    async def _run(self, name: str, job: VectorJob, settings: EmbeddingSettings, account: Account | None) -> None:
        try:
            while True:
                await job.vectors.load(shelf := job.wanted)
                if job.wanted is shelf:
                    job.loaded.set()
                    if account and job.vectors.known < len(shelf):
                        await self._embed(job, settings, account)
                if job.wanted is shelf:
                    return
        except (Unavailable, StoreError) as error:
            job.not_before = time.monotonic() + min(_FIRST_PAUSE * 2 ** min(job.failures, 10), _LONGEST_PAUSE)
            job.failures, job.problem = job.failures + 1, str(error)
            log.warning("a collection could not be embedded", extra={"collection": name, "problem": job.problem})
        finally:
            job.task = None
            job.loaded.set()

    async def _embed(self, job: VectorJob, settings: EmbeddingSettings, account: Account) -> None:
        vectors = job.vectors
        await self._models.prepare(account.config, settings)
        if not await vectors.lease():
            job.not_before, job.problem = time.monotonic() + _FIRST_PAUSE, "another worker is embedding them"
            return
        try:
            # Whoever held the lease may have stored more since it was last read.
            await vectors.load(vectors.shelf)
            job.problem = ""
            while (
                job.wanted is vectors.shelf and (passages := vectors.missing(settings.batch)) and await vectors.lease()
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
