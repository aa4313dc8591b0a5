"""How a finished turn moves its session on. This runs in the writer, on the session as it then stands."""

from msgspec import Struct
from msgspec.structs import replace

from gateway.proxy.call import Call
from gateway.sessions.conversation import Conversation
from gateway.store.rows import Rows
from gateway.store.state import SessionState, Tip
from policies.messages import Thread
from policies.mode import Mode


class Turn(Struct, frozen=True):
    call: Call
    conversation: Conversation
    thread: Thread
    """The request's thread with the reply."""
    system: str | None
    mode: Mode | None
    at: float

    def advance(self, state: SessionState, rows: Rows) -> SessionState:
        conversation = self.conversation
        revision = state.revision + bool(rows.checkpoints)
        if conversation.side_request:
            return replace(state, revision=revision)
        head, before = Tip.of(self.thread), conversation.base or Tip()
        answered = conversation.thread[-1].id if conversation.thread else ""
        if conversation.appended:
            retried = self.call.is_retry and state.last_request == conversation.fingerprint
            current = state.before_head if retried else state.head
            if current != conversation.found_head:
                asked = rows.following(current, self.call.messages, self.at)
                head, before, answered = rows.following(asked, [self.thread[-1].raw], self.at), current, asked.id
        return replace(
            state,
            revision=revision,
            head=head,
            head_at=self.at,
            afresh_at=self.call.at if conversation.idle else state.afresh_at,
            answered=answered,
            before_head=before,
            last_request=conversation.fingerprint,
            system=self.system,
            client_history=state.client_history or conversation.shows_history,
            mode=self.mode or state.mode,
        )
