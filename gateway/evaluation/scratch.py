"""A store in memory, with just what planning reads and a finished turn writes."""

from collections.abc import Mapping

from msgspec.structs import replace

from gateway.core.identity import Identity
from gateway.store.reader import Node, Reader
from gateway.store.rows import Row, Rows, decoded, restored
from gateway.store.state import SessionState
from gateway.store.store import Store
from gateway.store.writer import Write
from policies.candidates import Pin
from policies.dialects.dialect import Dialect
from policies.dialects.known import CHAT
from policies.text.jsontext import Json, loads
from policies.thread.checkpoint import Cut, Entry
from policies.thread.messages import Thread

Parts = dict[str, tuple[float, tuple[Entry, ...]]]


class ScratchStore(Store):
    """Holds one session at a time. Only profiles outlive it, laid over those of `real`, which is never written."""

    def __init__(self, spare: Store, real: Store) -> None:
        """Whatever is not held in memory goes to `spare`, which is thrown away."""
        super().__init__(spare.database, {"tenant": "", "admin": ""})
        self.reader = self._reader = _MemoryReader(spare, real)
        self.pins: list[Pin] = []
        self.begin(())

    def begin(self, struck: tuple[str, ...]) -> None:
        self._state, self._reader.rows = SessionState(struck=struck), Rows()
        self.model_calls: list[Row] = []

    async def session(self, identity: Identity) -> tuple[SessionState, list[Pin]]:
        return self._state, self.pins

    async def write(self, write: Write) -> SessionState:
        state, added, held = replace(self._state, epoch="scratch"), write.rows, self._reader.rows
        self._state = write.change(state, added) if write.change else state
        if write.then:
            async with self.database.writing() as connection:
                await write.then(connection, self._state)
        held.prompts |= added.prompts
        held.texts |= added.texts
        held.messages |= added.messages
        held.checkpoints += added.checkpoints
        self.model_calls += added.model_calls
        for row in added.profiles:
            parts = self._reader.profiles.setdefault((row["tenant"], row["scope"]), {})
            parts[write.identity.key] = row["updated_at"], decoded(row["entries"], tuple[Entry, ...])
        return self._state


class _MemoryReader(Reader):
    def __init__(self, spare: Store, real: Store) -> None:
        super().__init__(spare.database)
        self.rows, self._real = Rows(), real
        self.profiles: dict[tuple[str, str], Parts] = {}

    async def thread(self, session: str, leaf: str, dialect: Dialect = CHAT, start: int = 0) -> list[Node]:
        nodes = []
        while (row := self.rows.messages.get(leaf)) and row["position"] >= start:
            raw = dialect.messages.unpack(row["shell"], self.rows.texts[row["text"]], self.rows.texts)
            nodes.append(Node(raw, leaf, leaf := row["parent"], row["id"], row["said_at"]))
        return nodes[::-1]

    async def known_messages(self, session: str, thread: Thread) -> list[tuple[str, str, float | None]]:
        rows = filter(None, (self.rows.messages.get(message.form) for message in thread))
        return [(row["form"], row["id"], row["said_at"]) for row in rows]

    async def prompt(self, id: str) -> list[Json]:
        return list(loads(self.rows.prompts[id]))

    async def furthest(self, session: str, shape: str, thread: Thread, kind: type[Cut]) -> Cut | None:
        def holds(row: Mapping[str, object], reach: int) -> bool:
            return row["shape"] == shape and reach <= len(thread) and thread[reach - 1].id == row["anchor"]

        newest_first = (row for row in reversed(self.rows.checkpoints) if holds(row, row["reach"]))
        if (row := max(newest_first, key=lambda row: row["reach"], default=None)) is None:
            return None
        return restored(kind, row["json"], self.rows.texts[row["entries"]], self.rows.texts)

    async def profile(self, tenant: str, scope: str) -> Parts:
        if (tenant, scope) not in self.profiles:
            self.profiles[tenant, scope] = await self._real.reader.profile(tenant, scope)
        return dict(self.profiles[tenant, scope])
