"""How a finished turn moves its session on."""

from msgspec import Struct
from msgspec.structs import replace

from gateway.proxy.attempt import Attempt, checkpoint_shape
from gateway.store.rows import Rows
from gateway.store.state import SessionState, Tip
from policies.messages import Thread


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

    def advance(self, state: SessionState, rows: Rows) -> SessionState:
        """This runs in the writer, on the session as it then stands."""
        call, conversation = self.attempt.call, self.attempt.conversation
        revision = state.revision + bool(rows.checkpoints)
        if conversation.side_request:
            return replace(state, revision=revision)
        head, before = Tip.of(self.thread), conversation.base or Tip()
        answered = conversation.thread[-1].id if conversation.thread else ""
        if conversation.appended:
            retried = call.is_retry and state.last_request == conversation.fingerprint
            current = state.before_head if retried else state.head
            if current != conversation.found_head:
                asked = rows.following(current, call.messages, self.at)
                head, before, answered = rows.following(asked, [self.thread[-1].raw], self.at), current, asked.id
        return replace(
            state,
            revision=revision,
            head=head,
            head_at=self.at,
            afresh_at=call.at if conversation.idle or conversation.trimmed else state.afresh_at,
            answered=answered,
            before_head=before,
            last_request=conversation.fingerprint,
            system=self.system,
            client_history=state.client_history or conversation.shows_history,
            mode=self.attempt.route.mode or state.mode,
        )
