"""Resolves a request's thread: its own messages, or the stored thread continued."""

from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateway.background import computed
from gateway.proxy.call import Call
from gateway.refusals import Refusal
from gateway.sessions.cache import Branch, Memory, SessionCache
from gateway.store.database import StoreError
from gateway.store.queries import snapshots_among
from gateway.store.reader import Cut
from gateway.store.state import SessionState, Tip
from gateway.store.store import Store
from gateway.store.writer import Write
from policies.checkpoint import Checkpoint
from policies.history import holds_earlier_turn, is_side_request, is_trimmed, join
from policies.items import Pin
from policies.jsontext import Json, dumps
from policies.messages import Message, Thread, extend
from policies.schema.policy import Policy
from policies.search.history import HistoryIndex
from policies.tokens import Count

_LONG_MESSAGES, _LONG_BYTES = 100, 40_000


class Session(Struct, frozen=True):
    """As a request found it."""

    state: SessionState
    pins: list[Pin]
    memory: Memory
    store_down: bool = False


class Conversation(Struct, frozen=True):
    session: Session
    branch: Branch
    system: Thread
    thread: Thread
    history: Literal["client", "gateway"]
    rule: str
    shows_history: bool = False
    side_request: bool = False
    appended: bool = False
    found_head: Tip | None = None
    base: Tip | None = None
    """What the request continues: the head that it found, or nothing after an idle pause."""
    fingerprint: str = ""
    idle: bool = False
    trimmed: bool = False
    """The client has dropped the start of its own history, which is not the same as taking it back."""

    def note_reply(self, thread: Thread, at: float) -> None:
        """`thread` is this one with its reply. Another request may have taken the branch over meanwhile."""
        self.session.memory.dates.setdefault(thread[-1].id, at)
        if self.branch.thread is self.thread:
            self.branch.thread, self.branch.raws = thread, [*self.branch.raws, thread[-1].raw]


def unavailable(error: StoreError | str) -> Refusal:
    message = f"This conversation's history is kept by the gateway, whose store is not working ({error}). Try again."
    return Refusal(503, "store_unavailable", message)


class Conversations:
    def __init__(self, store: Store, cache: SessionCache, count: Count) -> None:
        self._store, self._cache, self._count = store, cache, count

    async def open(self, call: Call) -> Session:
        memory = self._cache.get(call.identity.key)
        try:
            state, pins = await self._store.session(call.identity)
            stale = await self._is_stale(memory.state, state)
        except StoreError:
            return Session(memory.state, memory.pins, memory, store_down=True)
        if stale:
            self._cache.forget(call.identity.key)
            memory = Memory()
        memory.state, memory.pins = state, pins
        return Session(state, pins, memory)

    async def resolve(self, call: Call, session: Session, policy: Policy) -> Conversation:
        mode = call.history or policy.history
        shown = holds_earlier_turn(call.messages, first_request=not session.state.head.length)
        if rule := _why_client(call, session.state, mode, shown):
            return await self._as_sent(call, session, rule, shown)
        if session.store_down or "write" in self._store.faults:
            raise unavailable(next(iter(self._store.faults.values()), "it does not answer"))
        try:
            return await self._continued(call, session, policy, may_regenerate=mode == "auto")
        except StoreError as error:
            raise unavailable(error) from None

    async def announce(self, call: Call, conversation: Conversation) -> None:
        """A second "yes" may fail, or its worker die. Its retry must not then replace the first "yes"."""
        state = conversation.session.state
        if conversation.fingerprint and conversation.fingerprint == state.last_request and not call.is_retry:
            write = Write(call.identity, state.epoch, call.at, change=lambda now, _: replace(now, last_request=""))
            try:
                await self._store.write(write)
            except StoreError as error:
                raise unavailable(error) from None

    async def furthest(
        self, key: str, conversation: Conversation, shape: str, limit: int, kind: type[Cut]
    ) -> Cut | None:
        """The stored checkpoint or summary that reaches furthest into the thread's first `limit` messages."""
        session, thread, found = conversation.session, conversation.thread, conversation.branch.found
        revision, value = found.get(shape, (-1, None))
        if value is not None:
            reach = value.reach if isinstance(value, Checkpoint) else value.covered
            if reach > limit or thread[reach - 1].id != value.anchor:
                revision, value = -1, None
        if revision != session.state.revision and session.state.revision and not session.store_down:
            with suppress(StoreError):
                value = await self._store.reader.furthest(key, shape, thread[:limit], kind)
                found[shape] = session.state.revision, value
        return value if isinstance(value, kind) else None

    async def stored_thread(self, key: str, memory: Memory, tip: Tip) -> Thread:
        if not tip.length:
            return ()
        if cached := memory.ending_at(tip):
            return cached
        # Another replica has usually added only a turn or two to what this one holds.
        known = memory.branches[0].thread[: tip.length - 1][:-2] if memory.branches else ()
        nodes = await self._store.reader.thread(key, tip.form, len(known))
        if known and nodes and nodes[0].parent != known[-1].form:
            known, nodes = (), await self._store.reader.thread(key, tip.form)
        if len(known) + len(nodes) != tip.length:
            raise StoreError("the session was deleted while it was being read")
        memory.stored.update(node.form for node in nodes)
        memory.dates.update((node.id, node.said_at) for node in nodes if node.said_at)
        return (await self._followed(memory, [*(message.raw for message in known), *(node.raw for node in nodes)]))[1]

    async def _is_stale(self, remembered: SessionState, state: SessionState) -> bool:
        """Whether the session was deleted since it was remembered, or the store has gone back to before then."""
        if remembered.epoch not in ("", state.epoch):
            return True
        seen = remembered.last_snapshot
        return seen not in ("", state.last_snapshot) and not await self._store.database.rows(snapshots_among([seen]))

    async def _as_sent(self, call: Call, session: Session, rule: str, shown: bool) -> Conversation:
        memory, state, key = session.memory, session.state, call.identity.key
        closest = memory.closest(call.messages)
        known = len(closest[1])
        call.check_messages(known)
        side = trimmed = False
        if state.epoch and not session.store_down:
            with suppress(StoreError):
                if len(call.messages) - known > 2:
                    await self._catch_up(key, memory, known)
                if call.identity.session and not any(raw["role"] == "assistant" for raw in call.messages):
                    stored = await self.stored_thread(key, memory, state.head)
                    same = call.system == await self._stored_system(session)
                    side = is_side_request(stored, call.messages, same_system=same)
                elif call.identity.session and len(call.messages) <= state.head.length:
                    trimmed = is_trimmed(await self.stored_thread(key, memory, state.head), call.messages)
        branch, thread = await self._followed(memory, call.messages, closest)
        system = await self._system(memory, call.system)
        return Conversation(session, branch, system, thread, "client", rule, shown, side, trimmed=trimmed)

    async def _continued(self, call: Call, session: Session, policy: Policy, *, may_regenerate: bool) -> Conversation:
        call.check_messages()
        state, memory, fingerprint = session.state, session.memory, call.fingerprint
        retried = call.is_retry and state.last_request == fingerprint
        head = state.before_head if retried else state.head
        idle = bool(policy.idle_timeout and head.length and call.at - state.head_at > policy.idle_timeout)
        base = Tip() if idle else head
        joined = join(
            await self.stored_thread(call.identity.key, memory, base), call.messages, may_regenerate=may_regenerate
        )
        system = await self._system(memory, call.system or await self._stored_system(session))
        branch, thread = await self._followed(memory, joined.messages)
        rule = "started afresh after idle_timeout" if idle else joined.rule
        rule = f"a retry, which replaces its first attempt; {rule}" if retried else rule
        return Conversation(
            session, branch, system, thread, "gateway", rule,
            appended=joined.appended, found_head=head, base=base, fingerprint=fingerprint, idle=idle,
        )  # fmt: skip

    async def _catch_up(self, key: str, memory: Memory, start: int) -> None:
        """Learns what other replicas, or this one before a restart, have stored."""
        for form, id, said_at in await self._store.reader.known_messages(key, start):
            memory.stored.add(form)
            if said_at:
                memory.dates[id] = min(said_at, memory.dates.get(id, said_at))
        for branch in memory.branches:
            branch.found = {shape: (-1, value) for shape, (_, value) in branch.found.items()}

    async def _stored_system(self, session: Session) -> list[Json]:
        id, memory = session.state.system, session.memory
        if id is None:
            return []
        return (
            [message.raw for message in memory.system]
            if id == memory.system_id
            else await self._store.reader.prompt(id)
        )

    async def _system(self, memory: Memory, raws: list[Json]) -> Thread:
        if raws == [message.raw for message in memory.system]:
            return memory.system
        system = await self._extended((), raws)
        memory.system, memory.system_id = system, None
        return system

    async def _followed(
        self, memory: Memory, raws: list[Json], closest: tuple[Branch | None, Thread] | None = None
    ) -> tuple[Branch, Thread]:
        branch, known = closest or memory.closest(raws)
        thread = await self._extended(known, raws[len(known) :])
        branch = branch or Branch(HistoryIndex(self._count))
        branch.thread, branch.raws = thread, raws
        memory.use(branch)
        return branch, thread

    async def _extended(self, known: Thread, new: list[Json]) -> list[Message]:
        long = len(new) > _LONG_MESSAGES or len(dumps(new)) > _LONG_BYTES
        return await computed(lambda: extend(known, new, self._count), long=long)


def _why_client(call: Call, state: SessionState, mode: str, shown: bool) -> str:
    """Why the thread is the request's own messages and nothing else; empty if it is not."""
    if not call.identity.session:
        return "there is no session id"
    if call.client_marker:
        return f"{call.client_marker} marks a client that resends its history"
    if mode == "client":
        return "X-Context-History is client" if call.history else "the policy's history is client"
    if mode == "auto" and (shown or state.client_history):
        return "the request holds an earlier turn" if shown else "this session's client has sent its own history before"
    return ""
