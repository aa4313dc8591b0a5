"""Gets a session's threads and system prompt, from the worker's memory where it can and from the store where not."""

from gateway.core.tasks import computed
from gateway.sessions.cache import Branch, CachedSession
from gateway.store.database import StoreError
from gateway.store.state import SessionState, Tip
from gateway.store.store import Store
from policies.dialects.dialect import Content, Dialect
from policies.retrieval.index import HistoryIndex
from policies.text.jsontext import Json, dumps
from policies.text.tokens import Count
from policies.thread.messages import Message, Thread, as_shown, extend

_LONG_MESSAGES, _LONG_BYTES = 100, 40_000
_MANY = 1000


class Threads:
    def __init__(self, store: Store, count: Count) -> None:
        self._store, self._count = store, count

    async def stored(self, key: str, cached: CachedSession, tip: Tip, dialect: Dialect) -> Thread:
        if not tip.length:
            return ()
        if held := cached.ending_at(tip):
            return held
        # Another replica has usually added only a turn or two to what this one holds.
        known = cached.branches[0].thread[: tip.length - 1][:-2] if cached.branches else ()
        nodes = await self._store.reader.thread(key, tip.form, dialect, len(known))
        if known and nodes and nodes[0].parent != known[-1].form:
            known, nodes = (), await self._store.reader.thread(key, tip.form, dialect)
        if len(known) + len(nodes) != tip.length:
            raise StoreError("the session was deleted while it was being read")
        cached.stored.update(node.form for node in nodes)
        cached.dates.update((node.id, node.said_at) for node in nodes if node.said_at)
        raws = [*(message.raw for message in known), *(node.raw for node in nodes)]
        return (await self.followed(cached, dialect, raws))[1]

    async def followed(
        self,
        cached: CachedSession,
        dialect: Dialect,
        raws: list[Json],
        closest: tuple[Branch | None, Thread] | None = None,
    ) -> tuple[Branch, Thread]:
        """The thread of these messages, and the branch that now holds it."""
        branch, known = closest or cached.closest(raws)
        thread = await self._extended(known, raws[len(known) :], dialect)
        lightened = (
            other.lightened for other in cached.branches if known and other.lightened and other.thread[0] is known[0]
        )
        branch = branch or Branch(HistoryIndex(), lightened=max(lightened, default=0))
        branch.lightened = min(branch.lightened, len(known))
        branch.thread, branch.raws = thread, raws
        cached.use(branch)
        return branch, thread

    async def shown(self, thread: Thread, hidden: int, first: Content) -> Thread:
        """With its first `hidden` messages blank, or if there are none, with `first` in place of its first."""
        return await computed(
            lambda: as_shown(thread, hidden, None if hidden else first, self._count), long=len(thread) > _MANY
        )

    async def catch_up(self, key: str, cached: CachedSession, new: Thread) -> None:
        """Learns which of these messages other replicas, or this one before a restart, have stored, and when."""
        for form, id, said_at in await self._store.reader.known_messages(key, new):
            cached.stored.add(form)
            if said_at:
                cached.dates[id] = min(said_at, cached.dates.get(id, said_at))
        for branch in cached.branches:
            branch.found = {shape: (-1, value) for shape, (_, value) in branch.found.items()}

    async def stored_system(self, cached: CachedSession, state: SessionState) -> list[Json]:
        if state.system is None:
            return []
        if state.system == cached.system_id:
            return [message.raw for message in cached.system]
        return await self._store.reader.prompt(state.system)

    async def system(self, cached: CachedSession, dialect: Dialect, raws: list[Json]) -> Thread:
        if raws == [message.raw for message in cached.system]:
            return cached.system
        system = await self._extended((), raws, dialect)
        cached.system, cached.system_id = system, None
        return system

    async def _extended(self, known: Thread, new: list[Json], dialect: Dialect) -> list[Message]:
        long = len(new) > _LONG_MESSAGES or len(dumps(new)) > _LONG_BYTES
        return await computed(lambda: extend(known, new, self._count, dialect), long=long)
