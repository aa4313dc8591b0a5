"""Who has pins, as a worker last saw it. While the store is down, a request must not be answered without its pins."""

import time

from sqlalchemy import select

from gateway.core.identity import Identity, pin_id
from gateway.store.database import Database
from gateway.store.rows import Row
from gateway.store.tables import pins
from policies.candidates import Pin

_CLOCKS_DIFFER = 30
_READ_ALL_EVERY = 600
"""Seconds. Pins that were removed elsewhere, or imported with their old dates, are noticed only then."""


class PinIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._ids: dict[str, set[str]] = {}
        self._read_at = self._read_all_at = 0.0

    async def follow(self) -> None:
        now, query = time.time(), select(pins.c.scope, pins.c.id)
        everything = now - self._read_all_at > _READ_ALL_EVERY
        recent = pins.c.created_at > self._read_at - _CLOCKS_DIFFER
        rows = await self._database.rows(query if everything else query.where(recent))
        if everything:
            self._ids, self._read_all_at = {}, now
        for scope, id in rows:
            self.add(scope, id)
        self._read_at = now

    def add(self, scope: str, id: str) -> None:
        self._ids.setdefault(scope, set()).add(id)

    async def stored(self, who: Identity) -> list[Row]:
        """The pins that a chat of `who` gets, oldest first."""
        query = select(pins).where(pins.c.scope.in_(who.pin_scopes)).order_by(pins.c.created_at)
        return [row._asdict() for row in await self._database.rows(query)]

    async def remove(self, who: Identity, id: str) -> bool:
        """From the store too. Returns whether there was such a pin."""
        removal = pins.delete().where(pins.c.scope.in_(who.pin_scopes), pins.c.id == (id if id.isalnum() else ""))
        async with self._database.writing() as connection:
            removed = (await connection.execute(removal)).rowcount
        for scope in who.pin_scopes if removed else ():
            self._ids.get(scope, set()).discard(id)
        return bool(removed)

    def note(self, who: Identity, found: list[Pin]) -> None:
        """These are all the pins that the store has just given for `who`."""
        for scope in who.pin_scopes if found or self._ids else ():
            if ids := {pin.id for pin in found if pin.id == pin_id(scope, pin.text)}:
                self._ids[scope] = ids
            else:
                self._ids.pop(scope, None)

    def among(self, who: Identity, remembered: list[Pin]) -> list[Pin] | None:
        """The pins of `who`, or None if some are not among those that are remembered."""
        ids = {id for scope in who.pin_scopes for id in self._ids.get(scope, ())}
        found = [pin for pin in remembered if pin.id in ids]
        return found if len(found) == len(ids) else None
