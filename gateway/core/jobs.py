"""The queue for background calls to models: summaries, and the vectors of histories and documents.

One tenant's slow calls cannot stop the others'. Each kind of work has its own instance, and so its own slots.
"""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable

from gateway.core.tasks import Tasks

Work = Callable[[], Awaitable[object]]


class JobQueue:
    """Runs one job at a time for each key. A newer job replaces the one that is waiting under its key.

    A free slot goes to the tenant with the fewest running jobs. The last slot is kept for a tenant that has none.
    """

    def __init__(self, capacity: int = 2000) -> None:
        self._capacity, self._slots, self._tasks = capacity, math.inf, Tasks()
        self._waiting: dict[Hashable, tuple[str, Work]] = {}
        """The tenant and the work, by key, oldest first."""
        self._running: dict[Hashable, str] = {}
        """The tenant, by key."""

    def __contains__(self, key: Hashable) -> bool:
        return key in self._waiting or key in self._running

    def submit(self, key: Hashable, work: Work, *, tenant: str = "", slots: float = math.inf) -> None:
        """Drops the job if the queue is full, so the caller must be able to submit it again later.

        `slots` is how many jobs may run at once. It is given each time, since a reload of the config may change it.
        """
        self._slots = slots
        if key in self or self._has_room_for(tenant):
            self._waiting[key] = tenant, work
        self._start_jobs()

    async def finish(self) -> None:
        """Waits until there is no work left."""
        await self._tasks.finish()

    async def close(self) -> None:
        self._waiting.clear()
        await self._tasks.cancel()

    def _has_room_for(self, tenant: str) -> bool:
        """A tenant's own jobs count twice, so that it can fill only half of the queue."""
        own = sum(owner == tenant for owner, _ in self._waiting.values())
        return len(self._waiting) + own < self._capacity

    def _start_jobs(self) -> None:
        while (free := self._slots - len(self._running)) > 0:
            ready = {key: tenant for key, (tenant, _) in self._waiting.items() if key not in self._running}
            if not ready:
                return
            running = Counter(self._running.values())
            key, tenant = min(ready.items(), key=lambda job: running[job[1]])
            if free == 1 and running[tenant]:
                return
            _, work = self._waiting.pop(key)
            self._running[key] = tenant
            self._tasks.start(self._run(key, work))

    async def _run(self, key: Hashable, work: Work) -> None:
        try:
            await work()
        finally:
            del self._running[key]
            self._start_jobs()
