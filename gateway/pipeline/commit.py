"""How a finished turn moves its session on."""

from msgspec import Struct
from msgspec.structs import replace

from gateway.pipeline.attempt import Attempt, checkpoint_shape
from gateway.sessions.unnamed import links_to, title_of
from gateway.store.rows import Rows
from gateway.store.state import SessionState, Tip
from policies.thread.messages import Thread

_KEYS_KEPT = 16


class Turn(Struct, frozen=True):
    attempt: Attempt
    thread: Thread
    """The request's thread with the reply."""
    system: str | None
    at: float

    def add_to(self, rows: Rows) -> None:
        """A cut is kept only with its turn: one that a refused request forced would cost the next its window."""
        attempt = self.attempt
        conversation, checkpoint = attempt.conversation, attempt.plan.checkpoint
        if checkpoint and attempt.plan.made_cut:
            shape = checkpoint_shape(attempt.policy, attempt.budget)
            rows.checkpoint(shape, checkpoint)
            conversation.branch.found[shape] = conversation.session.state.revision, checkpoint
        if attempt.profile and not conversation.side_request:
            rows.profiles += attempt.profile.changed_rows(self.at)
        if not attempt.request.identity.session:
            rows.links = links_to(attempt.request, self.thread[-1])

    def advance(self, state: SessionState, rows: Rows) -> SessionState:
        """This runs in the writer, on the session as it then stands."""
        request, conversation = self.attempt.request, self.attempt.conversation
        revision = state.revision + bool(rows.checkpoints)
        is_late = conversation.fingerprint in state.keyed and conversation.fingerprint != state.last_request
        if conversation.side_request or is_late:
            return replace(state, revision=revision)
        head, before = Tip.of(self.thread), conversation.base or Tip()
        answered = conversation.thread[-1].id if conversation.thread else ""
        retried = request.is_retry and state.last_request == conversation.fingerprint
        current, aside, keyed = state.before_head if retried else state.head, conversation.aside, state.keyed
        if conversation.appended and current != conversation.found_head:
            asked, aside = rows.following(current, request.messages, self.at), state.aside
            head, before, answered = rows.following(asked, [self.thread[-1].raw], self.at), current, asked.id
        elif conversation.put_aside and not aside.tip.length:
            aside = replace(aside, tip=Tip.of(conversation.put_aside))
        elif conversation.put_aside:
            raws = (message.raw for message in conversation.put_aside)
            aside = replace(aside, tip=rows.following(aside.tip, raws, state.head_at))
        if conversation.fingerprint and "idempotency-key" in request.headers:
            keyed = dict([*keyed.items(), (conversation.fingerprint, before)][-_KEYS_KEPT:])
        return replace(
            state,
            revision=revision,
            sliding=conversation.sliding,
            resends_steps=not self.attempt.messages_added and any(message.calls for message in conversation.thread[:8]),
            aside=aside,
            keyed=keyed,
            withheld=self.attempt.withheld,
            title="" if request.identity.session else title_of(self.thread),
            head=head,
            head_at=self.at,
            afresh_at=request.at if conversation.idle or conversation.trimmed else state.afresh_at,
            answered=answered,
            before_head=before,
            last_request=conversation.fingerprint,
            system=self.system,
            client_history=state.client_history or conversation.shows_history,
            mode=self.attempt.route.mode or state.mode,
        )
