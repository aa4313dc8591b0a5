"""A local server may answer one request at a time. There, background work waits for a pause and gives way to users."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from gateway.upstreams.target import Target

_PAUSE = 1.0
"""Longer than a program takes to send its next request, and shorter than a person does."""


class Displaced(Exception):
    """A user's request needed the server."""


@dataclass(slots=True)
class _Slot:
    users: int = 0
    freed_at: float = 0
    borrowers: set[asyncio.Timeout] = field(default_factory=set)


class Slots:
    def __init__(self) -> None:
        self._single: set[str | None] = set()
        self._slots: dict[str | None, _Slot] = {}

    def note(self, target: Target, *, single: bool) -> None:
        (self._single.add if single else self._single.discard)(target.base_url)

    @contextmanager
    def in_use(self, target: Target) -> Iterator[None]:
        slot = self._slot(target)
        slot.users += 1
        while slot.borrowers:
            if not (borrower := slot.borrowers.pop()).expired():
                borrower.reschedule(0)
        try:
            yield
        finally:
            slot.users, slot.freed_at = slot.users - 1, time.monotonic()

    async def pause(self, target: Target) -> None:
        slot = self._slot(target)
        while self._is_single(target) and (slot.users or time.monotonic() - slot.freed_at < _PAUSE):  # noqa: ASYNC110
            await asyncio.sleep(_PAUSE / 4)

    @asynccontextmanager
    async def borrowed(self, target: Target) -> AsyncIterator[None]:
        """Cancels the block, and raises `Displaced`, as soon as a user would have to wait for it."""
        slot, single = self._slot(target), self._is_single(target)
        if single and slot.users:
            raise Displaced
        loan = asyncio.timeout(None)
        try:
            async with loan:
                if single:
                    slot.borrowers.add(loan)
                yield
        except TimeoutError:
            if loan.expired():
                raise Displaced from None
            raise
        finally:
            slot.borrowers.discard(loan)

    def _is_single(self, target: Target) -> bool:
        written = target.settings.one_at_a_time
        return target.base_url in self._single if written is None else written

    def _slot(self, target: Target) -> _Slot:
        return self._slots.get(target.base_url) or self._slots.setdefault(target.base_url, _Slot())
