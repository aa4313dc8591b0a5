"""A request's session and thread, as they were found."""

from collections.abc import Sized
from typing import Literal

from msgspec import Struct

from gateway.core.api_errors import APIError
from gateway.sessions.cache import Branch, CachedSession
from gateway.store.database import StoreError
from gateway.store.state import Aside, SessionState, Tip
from policies.candidates import Pin
from policies.text.reasons import Explanation
from policies.thread.messages import Thread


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
    rule: Explanation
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
    quoted: Thread = ()
    """The session's own thread, if this is a request beside it that quotes it."""

    def added_to(self, received: Sized) -> int:
        """How many of the thread's messages the gateway has supplied."""
        return max(len(self.thread) - len(received), 0)

    @property
    def lightened(self) -> int:
        return min(self.branch.lightened, len(self.thread))

    def note_reply(self, thread: Thread, at: float) -> None:
        """`thread` is this one with its reply. Another request may have taken the branch over meanwhile."""
        reply = thread[len(self.thread) :]
        for message in reply:
            self.session.cached.dates.setdefault(message.id, at)
        if self.branch.thread is self.thread:
            self.branch.thread, self.branch.raws = thread, [*self.branch.raws, *(message.raw for message in reply)]


def unavailable(error: StoreError | str) -> APIError:
    message = f"This conversation's history is kept by the gateway, whose store is not working ({error}). Try again."
    return APIError(503, "store_unavailable", message)
