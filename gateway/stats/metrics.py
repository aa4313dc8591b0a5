"""Has the log counted for as long as the gateway serves, away from any request."""

import asyncio
import logging
from contextlib import suppress

from gateway.config.live import LiveConfig
from gateway.stats import ledger
from gateway.stats.tally import Tally
from gateway.store.database import StoreError
from gateway.store.rows import Row
from gateway.store.store import Store

log = logging.getLogger(__name__)

_ENDPOINTS = (
    *("responses", "conversations", "messages", "chat", "completions", "embeddings", "rerank", "moderations", "models"),
    *("audio", "images", "videos", "files", "batches", "vector_stores", "assistants", "threads", "realtime"),
)
_INTERVAL = 5
_BREATH = 0.02
"""Between the batches of a backlog, which leaves the store and the interpreter to requests."""
_PATIENCE = 3
"""Seconds that a scrape waits for the store. Prometheus gives up after ten."""


class Metrics:
    def __init__(self, config: LiveConfig, store: Store) -> None:
        self._config, self._store = config, store
        self._unstored = Tally()
        self._counting = asyncio.Lock()

    def observe(self, snapshot: Row) -> None:
        """Counts what the log may never hold. All else is counted from the log."""
        if snapshot["outcome"] == "refused":
            self._unstored[f"refused:{snapshot['status']}"] += 1
        elif "write" in self._store.faults or not snapshot.get("is_stored", True):
            self._unstored["unrecorded"] += 1

    def note_relayed(self, path: str) -> None:
        """`path` is under `/v1`. The caller chooses it, so only the names of known endpoints are kept."""
        name = first if (first := path.partition("/")[0]) in _ENDPOINTS else "other"
        self._unstored[f"relayed:{name}"] += 1
        log.info("a request was relayed, and not managed", extra={"endpoint": name})

    async def run(self) -> None:
        while True:
            more = False
            try:
                more = not self._store.faults and await self.count()
            except StoreError as error:
                log.warning("the log could not be counted", extra={"problem": str(error)})
            await asyncio.sleep(_BREATH if more else _INTERVAL)

    async def close(self) -> None:
        """What only this process knows would be lost with it."""
        if self._unstored:
            await self.totals()

    async def count(self) -> bool:
        """Counts one batch. Returns whether there may be more."""
        async with self._counting:
            taken = Tally(self._unstored)
            more = await ledger.count_batch(self._store.database, self._config.current.settings, taken)
            self._unstored = Tally({name: n - taken[name] for name, n in self._unstored.items() if n != taken[name]})
            return more

    async def totals(self) -> dict[str, Tally] | None:
        """Of every worker and replica, by policy. None while the store fails."""
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                if not self._store.faults:
                    await self.count()
                    return await ledger.all_time(self._store.database)
        return None
