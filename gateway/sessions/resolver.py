"""Works out a request's session and thread: its own messages, or the stored thread continued."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from gateway.core.api_errors import APIError
from gateway.sessions.cache import CachedSession, SessionCache
from gateway.sessions.chains import from_previous
from gateway.sessions.conversation import Conversation, Session, unavailable
from gateway.sessions.joining import from_client, from_store
from gateway.sessions.request import ClientRequest
from gateway.sessions.threads import Threads
from gateway.store.database import StoreError
from gateway.store.queries import snapshots_among
from gateway.store.state import SessionState
from gateway.store.store import Store
from gateway.store.writer import Write
from policies.schema.policy import Policy
from policies.text.jsontext import digest, dumps
from policies.text.reasons import Explanation, because
from policies.text.tokens import Count
from policies.thread.checkpoint import Checkpoint, Cut, Summary, without_hidden
from policies.thread.clients import keeps_history
from policies.thread.matching import holds_earlier_turn


class Resolver:
    def __init__(self, store: Store, cache: SessionCache, count: Count, *, previews: bool = False) -> None:
        """One for `previews` works on copies of what the cache holds."""
        self._store, self._cache, self._threads = store, cache, Threads(store, count)
        self._previews = previews

    async def open(self, request: ClientRequest) -> Session:
        cached = self._cache.get(request.identity.key)
        # A history that is sent again is held in memory once, and not once more for each request.
        request.reuse(cached.known_start(request.messages.raws))
        if self._previews:
            cached = cached.copy()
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

    async def resolve(
        self, request: ClientRequest, session: Session, policy: Policy
    ) -> tuple[ClientRequest, Conversation]:
        """A sub-agent's request is returned under an agent id of its own."""
        if conversation := await self._conversation(request, session, policy):
            return request, conversation
        name = digest(dumps(request.system), session.state.head.id)[:8]
        request = replace(request, identity=request.identity.under_prompt(name))
        request, conversation = await self.resolve(request, await self.open(request), policy)
        return request, replace(conversation, rule=because("both", because("sub_agent"), conversation.rule))

    async def _conversation(self, request: ClientRequest, session: Session, policy: Policy) -> Conversation | None:
        mode, state = request.history or policy.history, session.state
        if request.previous and not request.unmanaged:
            with self._needing_the_store(session):
                found = await from_previous(self._threads, request, request.previous, session)
            return replace(found, side_request=request.path.action == "compact")
        if rule := _why_client(request, mode):
            conversation = await from_client(self._threads, request, session, "client")
            return conversation and replace(conversation, rule=rule)
        resends = keeps_history(state.client) or holds_earlier_turn(
            request.messages, first_request=not state.head.length
        )
        if mode == "auto" and resends:
            # A past that is restored must also be stored, so none is while the store cannot be written.
            return await from_client(self._threads, request, session, "client" if self._store.faults else "auto")
        with self._needing_the_store(session):
            return await from_store(self._threads, request, session, policy, mode)

    @contextmanager
    def _needing_the_store(self, session: Session) -> Iterator[None]:
        if session.store_down or "write" in self._store.faults:
            raise unavailable(next(iter(self._store.faults.values()), "it does not answer"))
        try:
            yield
        except StoreError as error:
            raise unavailable(error) from None

    async def announce(self, request: ClientRequest, conversation: Conversation) -> None:
        """If a user sends the same text twice, forgets the first request's hash.

        Otherwise a retry of the second would overwrite the first turn.
        """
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
        if isinstance(value, Summary) and conversation.stored_as:
            value = without_hidden(value, thread)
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
