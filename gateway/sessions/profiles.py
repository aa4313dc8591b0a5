"""A profile is what each of its sessions' current threads gives to it, so what is edited out of a chat leaves it."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from gateway.core.identity import Identity
from gateway.core.session_ids import header_id
from gateway.store.rows import Row, encoded
from policies.schema.summary import ProfileSettings
from policies.summary.record import is_struck
from policies.thread.checkpoint import Entry
from policies.thread.messages import Thread

_MOST_EARLIER = 100


class Profile(Struct, frozen=True):
    identity: Identity
    scope: str
    stored: Mapping[str, tuple[float, tuple[Entry, ...]]]
    """By session: when it last changed its part, and that part."""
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
        parts = {**self.stored, self.identity.key: (now, self.own)}
        dated = [(entry.said_at or at, entry) for at, entries in parts.values() for entry in entries]
        return [entry for _, entry in sorted(dated, key=lambda pair: pair[0])]

    def changed_rows(self, now: float) -> list[Row]:
        if (own := self.own) == self._stored_part:
            return []
        return [{"tenant": self.identity.tenant, "scope": self.scope, "entries": encoded(own), "updated_at": now}]

    @property
    def _stored_part(self) -> tuple[Entry, ...]:
        return self.stored.get(self.identity.key, (0, ()))[1]


def scope_of(settings: ProfileSettings, identity: Identity, headers: Mapping[str, str]) -> str | None:
    """None if the request does not say whose profile it is."""
    header = settings.scope.lower()
    value = identity.header_user if header == "x-user-id" else header_id(headers, header)
    return encoded([header, value, identity.named_agent]) if value else None
