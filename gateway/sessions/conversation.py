"""Resolves a request's thread: its own messages, or the stored thread continued."""

from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.api_errors import APIError
from gateway.core.identity import Identity
from gateway.sessions.cache import Branch, CachedSession, SessionCache
from gateway.sessions.request import ClientRequest
from gateway.sessions.threads import Threads
from gateway.store.database import StoreError
from gateway.store.queries import snapshots_among
from gateway.store.reader import Cut
from gateway.store.state import Aside, SessionState, Tip
from gateway.store.store import Store
from gateway.store.writer import Write
from policies.candidates import Pin
from policies.dialects.chat import text_of
from policies.schema.policy import Policy
from policies.text.jsontext import Json, digest
from policies.text.similarity import is_same_prompt, without_figures
from policies.text.tokens import Count
from policies.thread.checkpoint import Checkpoint
from policies.thread.history import (
    Evidence,
    Joined,
    answers_calls,
    guess,
    holds_earlier_turn,
    is_side_request,
    is_trimmed,
    join,
    moved_to,
    opens_with,
    through_last_reply,
)
from policies.thread.messages import Thread

_MOST_EDITS = 2
"""More lone messages in a row that are all alike come from a template, not from someone who is editing."""


class Session(Struct, frozen=True):
    """As a request found it."""

    state: SessionState
    pins: list[Pin]
    cached: CachedSession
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
    sliding: bool = False
    aside: Aside = Aside()
    """What the session holds aside after this turn."""
    put_aside: Thread = ()
    """Messages that go on the end of that."""

    @property
    def lightened(self) -> int:
        return min(self.branch.lightened, len(self.thread))

    def note_reply(self, thread: Thread, at: float) -> None:
        """`thread` is this one with its reply. Another request may have taken the branch over meanwhile."""
        self.session.cached.dates.setdefault(thread[-1].id, at)
        if self.branch.thread is self.thread:
            self.branch.thread, self.branch.raws = thread, [*self.branch.raws, thread[-1].raw]


def unavailable(error: StoreError | str) -> APIError:
    message = f"This conversation's history is kept by the gateway, whose store is not working ({error}). Try again."
    return APIError(503, "store_unavailable", message)


class Conversations:
    def __init__(self, store: Store, cache: SessionCache, count: Count) -> None:
        self._store, self._cache, self._threads = store, cache, Threads(store, count)

    async def open(self, request: ClientRequest) -> Session:
        cached = self._cache.get(request.identity.key)
        try:
            state, pins = await self._store.session(request.identity)
            stale = await self._is_stale(cached.state, state)
        except StoreError as error:
            if (known := self._store.pinned.among(request.identity, cached.pins)) is None:
                message = f"This conversation has pins, and the gateway's store is not working ({error}). Try again."
                raise APIError(503, "store_unavailable", message) from None
            return Session(cached.state, known, cached, store_down=True)
        if stale:
            self._cache.forget(request.identity.key)
            cached = CachedSession()
        cached.state, cached.pins = state, pins
        return Session(state, pins, cached)

    async def owner(self, request: ClientRequest, session: Session, policy: Policy) -> Identity:
        """A request with an unrelated system prompt, such as a sub-agent's, is a conversation of its own."""
        state, who = session.state, request.identity
        only_resends = state.client_history and not (state.sliding or state.aside.before)
        if (
            not (request.system and state.head.length)
            or only_resends
            or _why_client(request, request.history or policy.history)
        ):
            return who
        if (request.history or policy.history) != "auto" or session.store_down:
            return who
        with suppress(StoreError):
            if (stored := await self._threads.stored_system(session.cached, state)) == request.system:
                return who
            old, new = ("\n".join(map(text_of, prompt)) for prompt in (stored, request.system))
            if not is_same_prompt(old, new):
                request.check_messages()
                if not answers_calls(await self._threads.stored(who.key, session.cached, state.head), request.messages):
                    return who.under_prompt(digest(without_figures(new))[:8])
        return who

    async def resolve(self, request: ClientRequest, session: Session, policy: Policy) -> Conversation:
        mode, state = request.history or policy.history, session.state
        shown = holds_earlier_turn(request.messages, first_request=not state.head.length)
        rule = _why_client(request, mode)
        guessing = mode == "auto" and not rule
        if guessing and (shown or state.client_history):
            rule = (
                "the request holds an earlier turn"
                if shown
                else "this session's client has sent its own history before"
            )
        if rule:
            return await self._resent(request, session, rule, shown, may_add=guessing)
        if session.store_down or "write" in self._store.faults:
            raise unavailable(next(iter(self._store.faults.values()), "it does not answer"))
        try:
            return await self._continued(request, session, policy, guessing=guessing)
        except StoreError as error:
            raise unavailable(error) from None

    async def announce(self, request: ClientRequest, conversation: Conversation) -> None:
        """A second "yes" may fail, or its worker die. Its retry must not then replace the first "yes"."""
        state = conversation.session.state
        if conversation.fingerprint and conversation.fingerprint == state.last_request and not request.is_retry:
            write = Write(
                request.identity, state.epoch, request.at, change=lambda now, _: replace(now, last_request="")
            )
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

    async def _is_stale(self, remembered: SessionState, state: SessionState) -> bool:
        """Whether the session was deleted since it was remembered, or the store has gone back to before then."""
        if remembered.epoch not in ("", state.epoch):
            return True
        seen = remembered.last_snapshot
        return seen not in ("", state.last_snapshot) and not await self._store.database.rows(snapshots_among([seen]))

    async def _resent(
        self, request: ClientRequest, session: Session, rule: str, shown: bool, *, may_add: bool
    ) -> Conversation:
        """For a client that keeps a history. It is believed, unless it has been seen to keep only the end of it."""
        cached, state, key = session.cached, session.state, request.identity.key
        closest = cached.closest(request.messages)
        request.check_messages(len(closest[1]))
        found = _Resent(request.messages, aside=state.aside if state.aside.before else Aside())
        readable = bool(state.epoch) and not session.store_down
        if readable and request.identity.session:
            with suppress(StoreError):
                found = await self._compared(request, session, len(closest[1]), found, may_add=may_add)
        added = len(found.messages) - len(request.messages)
        closest = cached.closest(found.messages) if added else closest
        branch, thread = await self._threads.followed(cached, found.messages, closest)
        if readable and len(new := thread[len(closest[1]) :]) > 2:
            with suppress(StoreError):
                await self._threads.catch_up(key, cached, new)
        _carry_dates(
            cached, found.moved, thread[: added + len(through_last_reply(request.messages))] if found.moved else ()
        )
        system = await self._threads.system(cached, request.system)
        if added:
            rule = f"the client keeps only its last messages, so the {added} before them come from the stored thread"
        return Conversation(
            session, branch, system, thread, "gateway" if added else "client", rule, shown, found.side_request,
            trimmed=found.trimmed, sliding=found.sliding, aside=found.aside,
        )  # fmt: skip

    async def _compared(
        self, request: ClientRequest, session: Session, known: int, sent: "_Resent", *, may_add: bool
    ) -> "_Resent":
        """Sets a resent history beside the stored thread. `known` of its first messages are in memory already."""
        cached, state, key, raws = session.cached, session.state, request.identity.key, request.messages
        if not any(raw["role"] == "assistant" for raw in raws):
            stored = await self._threads.stored(key, cached, state.head)
            same = request.system == await self._threads.stored_system(cached, state)
            return _Resent(raws, side_request=is_side_request(stored, raws, same_system=same))
        if len(raws) > state.head.length and known >= state.head.length - 1 and not state.sliding:
            # A history that has grown to twice what it was cut to has lost its start once, and is no moving window.
            return sent if len(raws) < 2 * state.aside.tip.length else _Resent(raws)
        stored = await self._threads.stored(key, cached, state.head)
        preamble = _preamble(stored, cached, len(raws))
        fixed = preamble if opens_with(stored, raws, preamble) else 0
        start = moved_to(stored[fixed:], raws[fixed:], anywhere=state.sliding) if may_add else None
        if not start:
            keeps_start = start == 0 and not state.sliding
            return _Resent(raws, trimmed=is_trimmed(stored, raws), aside=sent.aside if keeps_start else Aside())
        if not (state.sliding or sent.aside.before) or "write" in self._store.faults:
            return _Resent(raws, trimmed=True, aside=Aside(state.head, before=fixed + start), moved=stored)
        earlier = (await self._threads.stored(key, cached, sent.aside.tip))[: sent.aside.before] or stored[:fixed]
        past = [message.raw for message in (*earlier, *stored[fixed : fixed + start])]
        return _Resent(past + raws[fixed:], sliding=True, moved=() if state.sliding else stored)

    async def _continued(
        self, request: ClientRequest, session: Session, policy: Policy, *, guessing: bool
    ) -> Conversation:
        request.check_messages()
        state, cached, fingerprint, key = session.state, session.cached, request.fingerprint, request.identity.key
        retried = request.is_retry and state.last_request == fingerprint
        late = not retried and fingerprint in state.keyed
        head = state.before_head if retried else state.keyed.get(fingerprint, state.head)
        idle = (
            bool(policy.idle_timeout and head.length and request.at - state.head_at > policy.idle_timeout) and not late
        )
        base = Tip() if idle else head
        aside = state.aside if guessing and not (idle or late or state.aside.before) else Aside()
        earlier = await self._threads.stored(key, cached, aside.tip)
        stored = await self._threads.stored(key, cached, base)
        if guessing:
            is_new_turn = "idempotency-key" in request.headers and not (retried or late)
            evidence = Evidence(earlier, aside.edits < _MOST_EDITS, state.resends_steps and not retried, is_new_turn)
            joined = guess(stored, request.messages, evidence)
        else:
            joined = join(stored, request.messages, preamble=_preamble(stored, cached, len(request.messages)))
        if retried and aside.edits and not through_last_reply(request.messages):
            # Its first attempt was taken for an edit, and has put the thread before it aside already.
            joined = Joined(request.messages, "it stands alone, as that did")
        restored = (
            len(joined.messages) > len(request.messages) and bool(earlier) and not through_last_reply(request.messages)
        )
        puts = joined.sets_aside and not retried
        system = await self._threads.system(cached, request.system or await self._threads.stored_system(cached, state))
        branch, thread = await self._threads.followed(cached, joined.messages)
        if restored:
            _carry_dates(cached, stored, whole := thread[: len(thread) - len(request.messages)])
            base = Tip.of(whole)
        rule = "started afresh after idle_timeout" if idle else joined.rule
        rule = f"a retry, which replaces its first attempt; {rule}" if retried else rule
        rule = f"a retry of an earlier turn, which leaves the thread as it is; {rule}" if late else rule
        return Conversation(
            session, branch, system, thread, "gateway", rule, side_request=late,
            appended=joined.appended, found_head=head, base=base, fingerprint=fingerprint, idle=idle,
            aside=Aside() if restored else replace(aside, edits=aside.edits + puts), put_aside=stored if puts else (),
        )  # fmt: skip


class _Resent(Struct, frozen=True):
    messages: list[Json]
    side_request: bool = False
    trimmed: bool = False
    sliding: bool = False
    aside: Aside = Aside()
    moved: Thread = ()
    """The stored thread, if its last messages now have other positions."""


def _why_client(request: ClientRequest, mode: str) -> str:
    """Why the client is known to keep its own history; empty if it is not."""
    if not request.identity.session:
        return "there is no session id"
    if request.client_marker:
        return f"{request.client_marker} marks a client that resends its history"
    if mode == "client":
        return "X-Context-History is client" if request.history else "the policy's history is client"
    return ""


def _preamble(stored: Thread, cached: CachedSession, most: int) -> int:
    """How many messages the thread's first request brought before what was new in it. Those have no date."""
    length = next((message.position for message in stored[:most] if message.id in cached.dates), 0)
    return length if length and stored[length - 1].role == "assistant" else 0


def _carry_dates(cached: CachedSession, before: Thread, after: Thread) -> None:
    """Messages get new ids when others are put in front of them."""
    for old, new in zip(reversed(before), reversed(after), strict=False):
        if old.raw == new.raw and (said_at := cached.dates.get(old.id)):
            cached.dates.setdefault(new.id, said_at)
