"""Works out a request's session and thread: its own messages, or the stored thread continued."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from gateway.core.api_errors import APIError
from gateway.core.identity import Identity
from gateway.sessions.cache import CachedSession, SessionCache
from gateway.sessions.chains import from_previous
from gateway.sessions.client_history import from_client
from gateway.sessions.conversation import Conversation, Session, unavailable
from gateway.sessions.request import ClientRequest
from gateway.sessions.stored_history import from_store
from gateway.sessions.threads import Threads
from gateway.store.database import StoreError
from gateway.store.queries import snapshots_among
from gateway.store.reader import Cut
from gateway.store.state import SessionState
from gateway.store.store import Store
from gateway.store.writer import Write
from policies.schema.policy import Policy
from policies.text.jsontext import digest
from policies.text.reasons import Explanation, because
from policies.text.similarity import is_same_prompt, without_figures
from policies.text.tokens import Count
from policies.thread.checkpoint import Checkpoint
from policies.thread.history import (
    answers_calls,
    holds_earlier_turn,
)


class Resolver:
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
        mode = request.history or policy.history
        only_resends = state.client_history and not (state.sliding or state.aside.before)
        may_be_another = request.system and state.head.length and not (only_resends or session.store_down)
        if not may_be_another or request.previous or mode != "auto" or _why_client(request, mode):
            return who
        with suppress(StoreError):
            if (stored := await self._threads.stored_system(session.cached, state)) == request.system:
                return who
            old = "\n".join(request.dialect.read(raw).text for raw in stored)
            new = "\n".join(request.dialect.read(raw).text for raw in request.system)
            if is_same_prompt(old, new):
                return who
            thread = await self._threads.stored(who.key, session.cached, state.head, request.dialect)
            if not answers_calls(thread, request.messages):
                return who.under_prompt(digest(without_figures(new))[:8])
        return who

    async def resolve(self, request: ClientRequest, session: Session, policy: Policy) -> Conversation:
        mode, state = request.history or policy.history, session.state
        if request.previous and not request.unmanaged:
            with self._needing_the_store(session):
                found = await from_previous(self._threads, request, request.previous, session)
            return replace(found, side_request=request.path.action == "compact")
        shown = holds_earlier_turn(request.messages, first_request=not state.head.length)
        rule = _why_client(request, mode)
        guessing = mode == "auto" and not rule
        if guessing and (shown or state.client_history):
            rule = because("holds_earlier_turn") if shown else because("sent_history_before")
        if rule:
            return await from_client(
                self._threads,
                request,
                session,
                rule,
                shown=shown,
                may_add=guessing,
                writable="write" not in self._store.faults,
            )
        with self._needing_the_store(session):
            return await from_store(self._threads, request, session, policy, guessing=guessing)

    @contextmanager
    def _needing_the_store(self, session: Session) -> Iterator[None]:
        if session.store_down or "write" in self._store.faults:
            raise unavailable(next(iter(self._store.faults.values()), "it does not answer"))
        try:
            yield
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


def _why_client(request: ClientRequest, mode: str) -> Explanation:
    """Why the client is known to keep its own history; empty if it is not."""
    if request.unmanaged:
        return request.unmanaged
    if request.path.action == "compact":
        return because("compaction_request")
    if not request.identity.session:
        return because("no_session_id")
    if request.client_marker:
        return because("client_marker", request.client_marker)
    if mode == "client":
        return because("history_header") if request.history else because("history_setting")
    return ""
