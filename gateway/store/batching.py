"""Gathers the calls that arrive while one round trip is under way into the next, so that load makes each cheaper."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")

_PAUSE, _MOST_PAUSES = 0.002, 4


class Batcher(Generic[In, Out]):
    def __init__(self, run: Callable[[list[In]], Awaitable[Sequence[Out | Exception]]], most: int = 64) -> None:
        self._run, self._most = run, most
        self._waiting: list[tuple[In, asyncio.Future[Out]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, item: In) -> asyncio.Future[Out]:
        """The work is done even if the caller stops waiting for it."""
        future: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._task is None:
            self._task = asyncio.create_task(self._drain())
        return future

    async def flush(self) -> None:
        if self._task:
            await self._task

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._let_gather()
                batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
                try:
                    results = await self._run([item for item, _ in batch])
                except Exception as error:
                    results = [error] * len(batch)
                for (_, future), result in zip(batch, results, strict=True):
                    if future.done():
                        continue
                    if isinstance(result, Exception):
                        future.set_exception(result)
                    else:
                        future.set_result(result)
        finally:
            self._task = None

    async def _let_gather(self) -> None:
        """A round trip costs as much as several calls, so a queue that is growing gets a moment. A lone call goes."""
        size = 1
        for _ in range(_MOST_PAUSES):
            if not size < len(self._waiting) < self._most:
                return
            size = len(self._waiting)
            await asyncio.sleep(_PAUSE)
