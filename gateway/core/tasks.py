"""Work that outlives the request that started it, and work too long for the event loop."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")

LONG_TOKENS = 20_000
"""Going through more than this takes long enough to hold other requests up."""


async def computed(work: Callable[[], T], *, long: bool) -> T:
    """Handing work to a thread costs more than most of it does, so only long work is handed over."""
    return await asyncio.to_thread(work) if long else work()


class Tasks:
    """Keeps tasks alive, reports their failures, and sees to them at shutdown."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def finish(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def cancel(self, patience: float = 15) -> None:
        """A library may lose a cancellation, so a task that is still running is cancelled again."""
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=patience)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("background work failed", exc_info=error)
