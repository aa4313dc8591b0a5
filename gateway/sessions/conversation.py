"""A request's session and thread, as they were found."""

from collections.abc import Mapping, Sized
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from gateway.core.api_errors import APIError
from gateway.sessions.cache import Branch, CachedSession
from gateway.store.database import StoreError
from gateway.store.state import Aside, SessionState, Tip
from policies.candidates import Pin
from policies.text.reasons import Explanation
from policies.thread.clients import Client
from policies.thread.messages import Thread

_RETURNS = ("moved_once", "keeps_last"), ("reworded_once", "rewords")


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
    """As the model may see it."""
    history: Literal["client", "gateway"]
    rule: Explanation
    client: Client = "resends"
    stored_as: Thread = ()
    """The thread as it is stored, if that has messages at its start which the client has dropped or reworded."""
    side_request: bool = False
    appended: bool = False
    found_head: Tip | None = None
    base: Tip | None = None
    """What the request continues: the head that it found, or nothing after an idle pause."""
    fingerprint: str = ""
    idle: bool = False
    trimmed: bool = False
    """The client has dropped the start of its own history, which is not the same as taking it back."""
    aside: Aside = Aside()
    quoted: Thread = ()
    """The session's own thread, if this is a request beside it that quotes it."""

    def added_to(self, received: Sized) -> int:
        """How many of the thread's messages the gateway has supplied."""
        return max(len(self.thread) - self.thread[-1].start - len(received), 0) if self.thread else 0

    def new_dates(self, now: float) -> dict[str, float]:
        """What follows the last reply is being said now. The gateway may not know when earlier messages were."""
        new = takewhile(lambda message: message.role != "assistant", reversed(self.thread))
        return {message.id: now for message in new if message.id not in self.session.cached.dates}

    def dates(self, now: float) -> Mapping[str, float]:
        return self.session.cached.dates | self.new_dates(now)

    @property
    def is_branch(self) -> bool:
        """Whether it leaves the session's thread. Clients tidy a reply, so only the message before that is compared."""
        state = self.session.state
        asked = state.head.length - state.reply_length
        if self.side_request or asked <= 0:
            return False
        return len(self.thread) <= asked or self.thread[asked - 1].id != state.answered

    @property
    def departure(self) -> str:
        """How it leaves the session's thread, if it does. Only `branched` takes something back."""
        if not self.is_branch:
            return ""
        if self.idle:
            return "afresh"
        # The second such request in a row returns to the thread that the first one left.
        has_returned = (self.session.state.client, self.client) in _RETURNS
        if not (self.trimmed or has_returned):
            return "branched"
        return "reworded" if self.client in ("reworded_once", "rewords") else "trimmed"

    @property
    def lightened(self) -> int:
        return min(self.branch.lightened, len(self.thread))

    def note_reply(self, thread: Thread, at: float) -> None:
        """`thread` is the stored one with its reply. Another request may have taken the branch over meanwhile."""
        reply = thread[len(self.thread) :]
        for message in reply:
            self.session.cached.dates.setdefault(message.id, at)
        if self.branch.thread is (self.stored_as or self.thread):
            self.branch.thread, self.branch.raws = thread, [*self.branch.raws, *(message.raw for message in reply)]


def unavailable(error: StoreError | str) -> APIError:
    message = f"This conversation's history is kept by the gateway, whose store is not working ({error}). Try again."
    return APIError(503, "store_unavailable", message)
