"""What a worker remembers of recent sessions, so that a resent history is counted, hashed and indexed only once.

All of it is named by content or checked against the session's stored state, so it is never stale on any replica.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress, count
from operator import ne

from cachetools import TTLCache

from gateway.sessions.search_cache import SearchCache
from gateway.store.state import SessionState, Tip
from policies.candidates import Pin
from policies.retrieval.index import HistoryIndex
from policies.text.jsontext import Json, dumps
from policies.thread.checkpoint import Checkpoint, Summary
from policies.thread.matching import lightened
from policies.thread.messages import Thread

_IDLE_SECONDS = 3600
_MOST_BRANCHES = 8
_SAME_BRANCH = 4
"""A thread that parts from a branch within this many messages of its end takes that branch over."""
_BYTES_A_SESSION, _BYTES_A_MESSAGE = 32_000, 1500
_BYTES_A_TOKEN = 4
"""For what is worked out from a message: its stub, its names, its passages."""
_HEAVY = 0.25


@dataclass(slots=True, eq=False)
class Branch:
    index: HistoryIndex
    lock: threading.Lock = field(default_factory=threading.Lock)
    """Held while the index is in use, which may be in another thread."""
    thread: Thread = ()
    raws: list[Json] = field(default_factory=list)
    found: dict[str, tuple[int, Checkpoint | Summary | None]] = field(default_factory=dict)
    """By shape, the furthest checkpoint or summary, and the session's revision when it was looked up."""
    lightened: int = 0
    """The media of this many messages are in the store alone, and are not sent again."""
    freed: int = 0
    tokens_read: int = 0
    """A cut has gone through this much of the thread, and the messages hold what it worked out."""

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        if not self.thread:
            return 0
        last = self.thread[-1]
        text = max(last.size - self.freed, 0) + _BYTES_A_TOKEN * last.total
        return _BYTES_A_MESSAGE * len(self.thread) + text + self.index.size

    def lighten(self, end: int) -> None:
        """Lets go of the media before position `end`."""
        thread = list(self.thread)
        for message in thread[self.lightened : end]:
            if message.has_media:
                thread[message.position] = light = lightened(message)
                self.freed += len(dumps(message.raw)) - len(dumps(light.raw))
        self.thread, self.raws, self.lightened = thread, [message.raw for message in thread], max(end, self.lightened)

    def shared_with(self, raws: list[Json]) -> int:
        most = min(len(self.raws), len(raws))
        # Comparing lists passes over the very same dicts without looking inside.
        start = (
            most - _SAME_BRANCH
            if most > _SAME_BRANCH and self.raws[: most - _SAME_BRANCH] == raws[: most - _SAME_BRANCH]
            else 0
        )
        return next(compress(count(start), map(ne, self.raws[start:], raws[start:])), most)


@dataclass(slots=True, eq=False)
class CachedSession:
    state: SessionState = field(default_factory=SessionState)
    pins: list[Pin] = field(default_factory=list)
    """Both as last read, for when the store is down."""
    branches: list[Branch] = field(default_factory=list)
    """The most recently used first."""
    system: Thread = ()
    system_id: str | None = None
    stored: set[str] = field(default_factory=set)
    """Hashes of the messages, texts and prompts that are known to be in the store."""
    dates: dict[str, float] = field(default_factory=dict)
    search: SearchCache = field(default_factory=SearchCache)
    referenced: dict[str, tuple[Json | None, str]] = field(default_factory=dict)
    """By a provider's id that has been checked: the reference with its item, and the provider that remembers it."""
    block_texts: dict[str, str] = field(default_factory=dict)
    """Those of the blocks in `state.binding`."""

    def closest(self, raws: list[Json]) -> tuple[Branch | None, Thread]:
        """The branch that `raws` may take over, if any, and the messages that are already worked out."""
        shared, best = self._longest_match(raws)
        if best is None or not shared:
            return None, ()
        # Clients tidy the items of a reply that they send back, however many it has.
        left = best.thread[shared:]
        is_near = len(left) <= _SAME_BRANCH or all(message.role == "assistant" for message in left)
        return best if is_near else None, best.thread[:shared]

    def known_start(self, raws: list[Json]) -> list[Json]:
        """This session's own copies of the first of `raws`."""
        shared, best = self._longest_match(raws)
        return best.raws[:shared] if best else []

    def _longest_match(self, raws: list[Json]) -> tuple[int, Branch | None]:
        return max(((b.shared_with(raws), b) for b in self.branches), key=lambda p: p[0], default=(0, None))

    def ending_at(self, tip: Tip) -> Thread | None:
        for branch in self.branches:
            if len(branch.thread) >= tip.length and branch.thread[tip.length - 1].form == tip.form:
                return branch.thread[: tip.length]
        return None

    def preamble(self, stored: Thread, most: int) -> int:
        """How many messages the thread's first request brought before what was new in it. Those have no date."""
        length = next((message.position for message in stored[:most] if message.id in self.dates), 0)
        return length if length and stored[length - 1].role == "assistant" else 0

    def carry_dates(self, before: Thread, after: Thread) -> None:
        """Messages get new ids when those in front of them change. The two threads end in the same messages."""
        for old, new in zip(reversed(before), reversed(after), strict=False):
            if old.raw == new.raw and (said_at := self.dates.get(old.id)):
                self.dates.setdefault(new.id, said_at)

    def copy(self) -> "CachedSession":
        """Planning may change the copy freely. The messages and the search indexes are shared."""
        branches = [replace(branch, found=dict(branch.found)) for branch in self.branches]
        search = replace(self.search, turns=dict(self.search.turns), calls=[])
        stored, dates, referenced = set(self.stored), dict(self.dates), dict(self.referenced)
        return replace(self, branches=branches, search=search, stored=stored, dates=dates, referenced=referenced)

    def use(self, branch: Branch) -> None:
        self.branches = [branch, *(other for other in self.branches if other is not branch)][:_MOST_BRANCHES]

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return _BYTES_A_SESSION + self.search.size + sum(branch.size for branch in self.branches)


class SessionCache:
    def __init__(self, size: int) -> None:
        self._sessions: TTLCache[str, CachedSession] = TTLCache(
            size, _IDLE_SECONDS, getsizeof=lambda cached: cached.size
        )

    def get(self, key: str) -> CachedSession:
        return self._sessions.get(key) or CachedSession()

    def keep(self, key: str, cached: CachedSession) -> None:
        for branches in (cached.branches, cached.branches[:1]):
            cached.branches = branches
            with suppress(ValueError):  # It is larger than the whole cache.
                self._sessions[key] = cached
                return
        self.forget(key)

    def is_heavy(self, cached: CachedSession) -> bool:
        return cached.size > _HEAVY * self._sessions.maxsize

    def forget(self, key: str) -> None:
        self._sessions.pop(key, None)

    def expire(self) -> None:
        self._sessions.expire()
