"""Stores an attempt's messages and moves its session on, in one transaction. Serving and replay both use it."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.core.tasks import LONG_TOKENS, computed
from gateway.memory.keeping import Keeping
from gateway.pipeline.attempt import Attempt, checkpoint_shape
from gateway.pipeline.cache_use import cache_use
from gateway.pipeline.snapshot_rows import add_system
from gateway.pipeline.withheld import first_media_sent
from gateway.sessions.cache import SessionCache
from gateway.sessions.unnamed import links_to, title_of
from gateway.store.rows import Rows
from gateway.store.state import SessionState, Tip
from gateway.store.store import Store
from gateway.store.writer import Write
from policies.text.jsontext import Json, dumps
from policies.thread.binding import Binding
from policies.thread.messages import Thread, extend

AfterTurn = Callable[[Attempt, Thread, SessionState], None]
"""Is given the thread with its reply, once that is stored."""

_ROWS_A_WRITE = 200
_KEYS_KEPT = 16
_READINGS = 2
"""A new message may be read once for the summary and once for the profile."""


class Commit:
    """Call `prepare`, add any rows of your own to `rows`, and then call `write`."""

    def __init__(
        self, store: Store, cache: SessionCache, attempt: Attempt, at: float, *, recalled: bool = False
    ) -> None:
        self._binding = attempt.plan.binding or Binding()
        if recalled and attempt.plan.binding:
            # The reply's thinking is bound to the recall tool's steps, which no later request holds.
            self._binding = replace(self._binding, changes="recalled")
        self._store, self._cache, self._attempt, self._at = store, cache, attempt, at
        self._cached = attempt.conversation.session.cached
        self._system: str | None = None
        self._after = ""
        self.epoch = attempt.conversation.session.state.epoch
        self.cache_use = cache_use(attempt)
        self.rows = Rows(self._cached.stored)
        self.thread = attempt.conversation.stored_as or attempt.conversation.thread

    @property
    def reply(self) -> Thread:
        return self.thread[len(self._attempt.conversation.thread) :]

    async def prepare(self, reply: list[Json]) -> None:
        """Without a reply, the request's messages are stored for its snapshot, and the session stays where it is."""
        attempt, cached, rows = self._attempt, self._cached, self.rows
        request, conversation, count = attempt.request, attempt.conversation, attempt.plan.inputs.count
        cached.dates.update(conversation.new_dates(request.at))
        if attempt.plan.chose_past_anew:
            conversation.branch.tokens_read = conversation.thread[-1].total
        if reply:
            long = len(dumps(reply)) > 4 * LONG_TOKENS
            self.thread = await computed(lambda: extend(self.thread, reply, count, request.dialect), long=long)
            conversation.note_reply(self.thread, self._at)
        self._after = cached.state.last_snapshot
        self._cache.keep(request.identity.key, cached)

        many = len(self.thread) > _ROWS_A_WRITE and self.thread[-_ROWS_A_WRITE].form not in cached.stored
        await computed(lambda: rows.thread(self.thread, cached.dates), long=many)
        self._system = add_system(rows, attempt)
        for owner in request.owners:
            rows.owner(owner)
        if cached.system is conversation.system:
            cached.system_id = self._system
        if reply:
            self._add_turn()

    async def write(self, after_turn: Sequence[AfterTurn]) -> bool:
        """Returns False if the session has been deleted meanwhile, and nothing was written. Raises `StoreError`."""
        attempt, conversation, key = self._attempt, self._attempt.conversation, self._attempt.request.identity.key
        if (state := await self._write_in_pieces()) is None:
            self._cache.forget(key)
            return False
        if self.reply:
            branch, before = conversation.branch, conversation.session.state.revision
            if self.rows.checkpoints and state.revision == before + 1:
                branch.found = {shape: (at + (at == before), value) for shape, (at, value) in branch.found.items()}
            if conversation.history == "gateway" and self._cache.is_heavy(self._cached):
                branch.lighten(min(first_media_sent(attempt.plan), attempt.messages_added))
                self._cache.keep(key, self._cached)
            thread = self.thread
            if conversation.stored_as:
                thread = extend(conversation.thread, [message.raw for message in self.reply], attempt.plan.inputs.count)
            for step in after_turn:
                step(attempt, thread, state)
        return True

    def _add_turn(self) -> None:
        """A cut is kept only with its turn: one that a refused request forced would cost the next its window."""
        attempt, rows = self._attempt, self.rows
        conversation, checkpoint = attempt.conversation, attempt.plan.checkpoint
        if checkpoint and attempt.plan.made_cut:
            shape = checkpoint_shape(attempt.policy, attempt.budget)
            rows.checkpoint(shape, checkpoint)
            conversation.branch.found[shape] = conversation.session.state.revision, checkpoint
        if (binding := attempt.plan.binding) and not conversation.side_request:
            lasting = {block.text_id for block in binding.blocks}
            texts = (block.text for block in attempt.plan.blocks if block.is_fresh)
            self._cached.block_texts = {id: text for text in texts if (id := rows.text(text)) in lasting}
        if not (attempt.request.identity.session or attempt.request.previous or attempt.request.unmanaged):
            rows.links = links_to(attempt.request, self.reply, is_continued=conversation.session.state.head.length > 0)

    async def _write_in_pieces(self) -> SessionState | None:
        """A long history that is new to the store goes in ahead, in pieces, so that other turns get in between."""
        request, cached = self._attempt.request, self._cached
        while True:
            ahead = self.rows.split_off(_ROWS_A_WRITE, request.dialect)
            write = Write(
                request.identity,
                self.epoch,
                self._at,
                ahead or self.rows,
                change=self._advance if self.reply and not ahead else self._with_dialect,
                requests=0 if ahead else 1,
                since=request.at,
                after=self._after,
                then=None if ahead else self._keeping(),
            )
            if (state := await self._store.write(write)) is None:
                return None
            self.epoch, cached.state = state.epoch, state
            cached.stored.update(write.rows.messages, write.rows.texts, write.rows.prompts, write.rows.owners)
            if not ahead:
                return state

    def _keeping(self) -> Callable[[AsyncConnection, SessionState], Awaitable[None]] | None:
        attempt, conversation = self._attempt, self._attempt.conversation
        scope = attempt.memory_scope
        # Under a policy without the layer, an edit still takes away what was remembered under another.
        if not self.reply or conversation.side_request or not (scope or conversation.is_branch):
            return None
        who, count = attempt.request.identity, attempt.plan.inputs.count
        return Keeping(who, scope, self.thread, self._cached.dates, self._at, count).write

    def _with_dialect(self, state: SessionState, rows: Rows) -> SessionState:
        return replace(state, dialect=self._attempt.request.dialect.name)

    def _advance(self, state: SessionState, rows: Rows) -> SessionState:
        """This runs in the writer, on the session as it then stands."""
        attempt = self._attempt
        request, conversation, fingerprint = attempt.request, attempt.conversation, attempt.conversation.fingerprint
        revision = state.revision + bool(rows.checkpoints)
        if conversation.side_request or (fingerprint in state.keyed and fingerprint != state.last_request):
            return replace(state, dialect=request.dialect.name, revision=revision)
        if attempt.profile and request.is_remembered:
            rows.profiles = attempt.profile.changed_rows(self._at, state.struck)
        head, before = Tip.of(self.thread), conversation.base or Tip()
        answered = conversation.thread[-1].id if conversation.thread else ""
        retried = request.is_retry and state.last_request == fingerprint
        current, keyed = state.before_head if retried else state.head, state.keyed
        if conversation.appended and current != conversation.found_head:
            # Another turn has finished meanwhile, so this one goes after it.
            asked = rows.following(current, request.messages, self._at)
            head = rows.following(asked, (message.content for message in self.reply), self._at)
            before, answered = current, asked.id
        new_tokens = _new_tokens(self.thread, len(self.reply)) if state.head.length else self.thread[-1].total
        if fingerprint and "idempotency-key" in request.headers:
            keyed = dict([*keyed.items(), (fingerprint, before)][-_KEYS_KEPT:])
        return replace(
            state,
            dialect=request.dialect.name,
            revision=revision,
            head=head,
            head_at=self._at,
            before_head=before,
            answered=answered,
            reply_length=len(self.reply),
            binding=self._binding,
            last_prompt=self.cache_use.after,
            afresh_at=request.at if conversation.idle or conversation.trimmed else state.afresh_at,
            last_request=fingerprint,
            keyed=keyed,
            system=self._system,
            client=conversation.client,
            aside=conversation.aside,
            read_again=state.read_again - _READINGS * new_tokens,
            withheld=attempt.withheld,
            title="" if request.identity.session else state.title if conversation.stored_as else title_of(self.thread),
            mode=attempt.route.mode or state.mode,
        )


def _new_tokens(thread: Thread, replies: int) -> int:
    """Those of the reply, and of what the client sent after the reply before it."""
    asked = len(thread) - replies
    before = next((thread[n] for n in reversed(range(asked)) if thread[n].role == "assistant"), None)
    return thread[-1].total - (before.total if before else 0)
