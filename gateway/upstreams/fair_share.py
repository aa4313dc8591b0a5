"""Shares a few places for background calls among tenants, so that one tenant's slow calls cannot stop the others'."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class FairShare:
    """A free place goes to the tenant that holds the fewest. The last one is kept for a tenant that holds none."""

    def __init__(self) -> None:
        self._places = 1
        self._holders: list[str] = []
        self._waiting: dict[asyncio.Event, str] = {}

    @asynccontextmanager
    async def place(self, tenant: str, places: int) -> AsyncIterator[None]:
        """`places` is given each time, since a reload of the config may change it."""
        self._places, admitted = places, asyncio.Event()
        self._waiting[admitted] = tenant
        try:
            self._admit()
            await admitted.wait()
            yield
        finally:
            if admitted.is_set():
                self._holders.remove(tenant)
            else:
                del self._waiting[admitted]
            self._admit()

    def _admit(self) -> None:
        while self._waiting and (free := self._places - len(self._holders)) > 0:
            admitted, tenant = min(self._waiting.items(), key=lambda waiter: self._holders.count(waiter[1]))
            if free == 1 and tenant in self._holders:
                return
            del self._waiting[admitted]
            self._holders.append(tenant)
            admitted.set()
