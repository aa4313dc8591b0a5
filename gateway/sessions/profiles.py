"""A profile is what each of its sessions' current threads gives to it, so what is edited out of a chat leaves it."""

from collections.abc import Mapping
from dataclasses import dataclass

from gateway.sessions.identity import Identity, header_id
from gateway.store.rows import Row, encoded
from policies.checkpoint import Entry
from policies.schema.summary import ProfileSettings


@dataclass(frozen=True, slots=True)
class Profile:
    identity: Identity
    scope: str
    stored: Mapping[str, tuple[float, tuple[Entry, ...]]]
    """By session: when it last changed its part, and that part."""
    own: tuple[Entry, ...]
    """What this request's thread gives. It stands in for this session's stored part, which may be another branch's."""

    def entries(self, now: float) -> list[Entry]:
        parts = {**self.stored, self.identity.key: (now, self.own)}
        dated = [(entry.said_at or at, entry) for at, entries in parts.values() for entry in entries]
        return [entry for _, entry in sorted(dated, key=lambda pair: pair[0])]

    def changed_rows(self, now: float) -> list[Row]:
        _, stored = self.stored.get(self.identity.key, (0, ()))
        return [] if stored == self.own else [profile_row(self.identity, self.scope, self.own, now)]


def scope_of(settings: ProfileSettings, identity: Identity, headers: Mapping[str, str]) -> str | None:
    """None if the request does not say whose profile it is."""
    header = settings.scope.lower()
    value = identity.user if header == "x-user-id" else header_id(headers, header)
    return encoded([header, value, identity.agent]) if value else None


def profile_row(identity: Identity, scope: str, entries: tuple[Entry, ...], now: float) -> Row:
    return {"tenant": identity.tenant, "scope": scope, "entries": encoded(entries), "updated_at": now}
