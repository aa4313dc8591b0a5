"""A profile is what each of its sessions' current threads gives to it, so what is edited out of a chat leaves it."""

from collections.abc import Collection

from msgspec import Struct

from gateway.core.identity import Identity
from gateway.store.rows import Row, encoded
from policies.layers.profile import Parts, in_order
from policies.summary.record import is_struck
from policies.thread.checkpoint import Entry
from policies.thread.messages import Thread

_MOST_EARLIER = 100


class Profile(Struct, frozen=True):
    identity: Identity
    scope: str
    stored: Parts
    learned: tuple[Entry, ...]
    """What this request's thread gives. It replaces this session's stored part, which may be another branch's."""
    afresh_at: float
    thread: Thread
    struck: Collection[str]
    covered: int = 0
    """How many of the thread's messages the model has read."""

    @property
    def own(self) -> tuple[Entry, ...]:
        """What was said before the thread lost its start is in no thread now, and was not edited out."""
        again = {(entry.text, entry.removes) for entry in self.learned}
        earlier = [
            entry
            for entry in self._stored_part
            if (entry.said_at or 0) < self.afresh_at and (entry.text, entry.removes) not in again
        ]
        entries = (*earlier[-_MOST_EARLIER:], *self.learned)
        return tuple(entry for entry in entries if not is_struck(entry, self.thread, self.struck))

    def entries(self, now: float) -> list[Entry]:
        others = {session: part for session, part in self.stored.items() if session != self.identity.key}
        return in_order({**others, "": (now, self.own)})

    def changed_rows(self, now: float, struck: Collection[str]) -> list[Row]:
        """`struck` is as the session has it now, which may be more than the request found."""
        if (own := tuple(e for e in self.own if not is_struck(e, self.thread, struck))) == self._stored_part:
            return []
        return [{"tenant": self.identity.tenant, "scope": self.scope, "entries": encoded(own), "updated_at": now}]

    @property
    def _stored_part(self) -> tuple[Entry, ...]:
        return self.stored.get(self.identity.key, (0, ()))[1]
