"""Limits what callers can make the gateway store before an upstream has accepted their key.

Without gateway keys, every new credential is a new tenant, and anyone can make one up.
"""

import time
from collections import deque
from contextlib import suppress

from cachetools import LRUCache
from sqlalchemy import select

from gateway.store.database import StoreError
from gateway.store.store import Store
from gateway.store.tables import sessions

_ALLOWANCE, _PERIOD = 200, 3600
LARGEST_UNPROVEN_BODY = 256 * 2**10


class Admission:
    def __init__(self) -> None:
        self._proven: LRUCache[str, bool] = LRUCache(100_000)
        self._spent: deque[float] = deque(maxlen=_ALLOWANCE)

    def note(self, tenant: str, status: int) -> None:
        if status == 200:
            self._proven[tenant] = True
        elif status == 401:
            self._proven.pop(tenant, None)

    def is_proven(self, tenant: str) -> bool:
        return tenant in self._proven

    async def was_accepted(self, store: Store, tenant: str) -> bool:
        """Whether the key is proven, by this process or by a turn that was stored before it started."""
        if not self.is_proven(tenant) and not store.faults:
            answered = select(sessions.c.key).where(sessions.c.tenant == tenant, sessions.c.head.is_not(None)).limit(1)
            with suppress(StoreError):
                if await store.database.rows(answered):
                    self.note(tenant, 200)
        return self.is_proven(tenant)

    def allow_unproven(self) -> bool:
        """Enough for someone who is setting the gateway up to find each failure in the log."""
        now = time.monotonic()
        if len(self._spent) == _ALLOWANCE and now - self._spent[0] < _PERIOD:
            return False
        self._spent.append(now)
        return True
