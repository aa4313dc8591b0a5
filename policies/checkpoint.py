"""What is stored about the part of a thread that has left the window."""

from typing import Literal

from msgspec import Struct

from policies.jsontext import digest


class Entry(Struct, frozen=True):
    """One line of a summary or a profile."""

    field: str
    text: str
    origin: str
    """The id of the message that it came from."""
    position: int
    by: Literal["rule", "model"]
    topic: str = ""
    """Names something that has one value at a time, such as the user's name. A later entry on it supersedes this."""
    standing: bool = False
    """An instruction in the user's own words, to be followed and not merely known."""
    depth: int = 0
    """How often the text has been compressed: 0 is word for word."""
    said_at: float | None = None
    tokens: int = 0
    """What its line costs, label included."""
    speaker: str = "user"
    """Whose words it rests on: `user`, `assistant`, `tool`, or `document` for what the user pasted."""
    weight: float = 0.6
    """How likely it is to matter later, from 0 to 1."""
    ids: tuple[str, ...] = ()
    """The identifiers in it, which only a correction may remove."""
    pattern: str = ""
    """The name of the operator's pattern that matched it."""
    tentative: bool = False
    """It may be about something else than the entry before it on its topic, so it supersedes nothing."""
    lasting: bool = False
    """It holds for the user beyond this conversation."""

    @property
    def key(self) -> str:
        """What an operator strikes it by. The same words keep the same key when a summary is rebuilt."""
        return digest(self.text)[:8]


class Summary(Struct, frozen=True):
    """What a model has made of the first `covered` messages of a thread."""

    anchor: str = ""
    """The id of the last of those messages."""
    covered: int = 0
    entries: tuple[Entry, ...] = ()
    retired: tuple[str, ...] = ()
    """Keys of entries lifted by rule that a later statement has superseded."""


class Checkpoint(Struct, frozen=True):
    """A cut, with all that stands in for what it removed. It never changes, so the prefix that it gives is cached."""

    anchor: str = ""
    """The id of the last message that it drops or shortens. It holds for every thread with that message."""
    cut: int = 0
    """Messages before this position have left."""
    stubbed: int = 0
    """Tool results and images before this position are stubs."""
    made_at: int = 0
    """The length of the thread that was cut."""
    reason: str = ""
    entries: tuple[Entry, ...] = ()
    """The summary, the last to go first."""
    summarised: int = 0
    """How many messages a model had summarised by then. Rules alone stand in for the rest."""
    references: tuple[str, ...] = ()
    """Paths, ids and symbols from the steps that left, the last to go first."""

    @property
    def reach(self) -> int:
        return max(self.cut, self.stubbed)
