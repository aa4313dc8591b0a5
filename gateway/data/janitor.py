"""Runs in every worker: forgets what was deleted elsewhere, finishes deletions that were cut off, expires sessions."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from sqlalchemy import func, select

from gateway.config.live import LiveConfig
from gateway.data import reserve
from gateway.data.deletion import being_deleted, erase
from gateway.data.retention import expire
from gateway.sessions.cache import SessionCache
from gateway.store.database import StoreError
from gateway.store.scrub import empty_log, scrub
from gateway.store.store import FOLLOWING_SECONDS, Store
from gateway.store.tables import deletions

log = logging.getLogger(__name__)

_ABANDONED_AFTER = 5
_LONGEST_BETWEEN_SWEEPS = 600
_DELETIONS_KEPT = 86_400
"""Seconds. Far longer than a worker keeps an idle session in memory."""
_PAGE = 5000


class Janitor:
    def __init__(self, config: LiveConfig, store: Store, cache: SessionCache) -> None:
        self._config, self._store, self._database, self._cache = config, store, store.database, cache
        self._seen: int | None = None
        self._log_holds_deleted = False
        self._swept_at = 0.0

    async def run(self) -> None:
        """In two loops, so that a long sweep does not keep deleted sessions in memory."""
        async with asyncio.TaskGroup() as loops:
            for work in (self._follow, self._tidy):
                loops.create_task(self._repeat(work))

    async def _repeat(self, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await work()
            except StoreError as error:
                if not self._store.faults:
                    log.warning("housekeeping failed, and will be tried again", extra={"problem": str(error)})
            except Exception:
                log.exception("housekeeping failed, and will be tried again")
            await asyncio.sleep(FOLLOWING_SECONDS)

    async def _follow(self) -> None:
        if self._seen is None:
            self._seen = (await self._database.rows(select(func.max(deletions.c.seq))))[0][0] or 0
        await self._store.check()
        await self._store.pinned.follow()
        query = select(*deletions.c["seq", "key"]).order_by(deletions.c.seq).limit(_PAGE)
        while rows := await self._database.rows(query.where(deletions.c.seq > self._seen)):
            for row in rows:
                self._cache.forget(row.key)
            self._seen, self._log_holds_deleted = rows[-1].seq, True

    async def _tidy(self) -> None:
        database, now, retention = self._database, time.time(), self._config.current.settings.retention
        if database.path and not self._store.faults:
            await asyncio.to_thread(reserve.keep, database.path)
        if await erase(database, being_deleted(before=now - _ABANDONED_AFTER)):
            await scrub(database)
        if self._log_holds_deleted:
            # Whoever deleted has tried this, but may have been kept from it by a backup or an export.
            self._log_holds_deleted = False
            if not await empty_log(database):
                self._log_holds_deleted = True
        if now - self._swept_at < min(retention / 10 if retention else now, _LONGEST_BETWEEN_SWEEPS):
            return
        if retention and (expired := await expire(database, now - retention)):
            log.info("idle sessions deleted", extra={"sessions": expired})
        old = deletions.c.finished, deletions.c.at < now - _DELETIONS_KEPT
        if await database.rows(select(deletions.c.seq).where(*old).limit(1)):
            async with database.writing() as connection:
                await connection.execute(deletions.delete().where(*old))
        self._swept_at = now
