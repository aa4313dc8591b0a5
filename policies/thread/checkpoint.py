"""What is stored about the part of a thread that has left the window."""

from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from policies.text.jsontext import digest
from policies.text.reasons import Explanation
from policies.thread.messages import Thread


def key_of(text: str, name: str = "") -> str:
    """What an operator strikes a text by. The same words keep the same key when a summary is rebuilt."""
    return digest(text.strip(), *filter(None, [name]))[:8]


class Entry(Struct, frozen=True):
    """One line of a summary or a profile: a model's note, or words that a rule has quoted."""

    field: str
    text: str
    origin: str
    """The id of the message that it came from."""
    position: int
    by: Literal["rule", "model"]
    quote: str = ""
    """For a note, the words of that message on which it rests."""
    speaker: str = "user"
    """Whose words they are: `user`, `assistant`, `tool`, or `document` for what the user pasted."""
    name: str = ""
    """The speaker's name, in a conversation of several people."""
    said_at: float | None = None
    tokens: int = 0
    """What its line costs, label included."""
    weight: float = 0.6
    """How likely it is to matter later, from 0 to 1."""
    ids: tuple[str, ...] = ()
    """The identifiers that a rule found in it."""
    pattern: str = ""
    """The name of the operator's pattern that matched it."""
    topic: str = ""
    """In a profile, names something that has one value at a time. A later entry on that topic replaces this one."""
    removes: str = ""
    """In a profile, the key of an entry from another session that the user has taken back. This one has no text."""

    @property
    def key(self) -> str:
        return key_of(self.text, self.name)


class Correction(Struct, frozen=True):
    """A later message has overridden what a note said of an earlier one."""

    position: int
    """Of the earlier message."""
    quote: str
    """Its words that no longer hold."""
    later: Entry
    """The words that override them."""


class Summary(Struct, frozen=True):
    """What a model has made of the first `covered` messages of a thread."""

    anchor: str = ""
    """The id of the last of those messages."""
    covered: int = 0
    entries: tuple[Entry, ...] = ()
    corrections: tuple[Correction, ...] = ()


class Line(Struct, frozen=True, array_like=True):
    """A message's place in the transcript."""

    position: int
    length: int | None = None
    """How many of its first characters are shown. None shows all of it."""
    heading: str = ""
    """The day on which it was said, where that is known."""
    ending: int = 0
    """How many of its last characters are shown too."""


class Held(Struct, frozen=True, array_like=True):
    """A text's place in the working state."""

    position: int
    result: int | None = None
    """Which of the message's results it is, with its call. None: what the message itself says."""
    tokens: int | None = None
    """What it is shortened to. None shows all of it."""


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
    reason: Explanation = ""
    transcript: tuple[Line, ...] = ()
    """Oldest first."""
    entries: tuple[Entry, ...] = ()
    """The summary, the last to go first."""
    summarised: int = 0
    """How many messages a model had summarised by then. Rules alone stand in for the rest."""
    references: tuple[str, ...] = ()
    """Paths, ids and symbols from the steps that left, the last to go first."""
    state: tuple[Held, ...] = ()
    """The working state, the last to go first."""

    @property
    def reach(self) -> int:
        return max(self.cut, self.stubbed)


Cut = TypeVar("Cut", Checkpoint, Summary)


def without_hidden(stored: Cut, thread: Thread) -> Cut:
    """Without what came from the messages that the client has since dropped, or from an earlier first message."""
    start = thread[-1].start

    def holds(position: int, words: str) -> bool:
        return position >= start and (position > 0 or words in thread[0].text)

    entries = tuple(entry for entry in stored.entries if holds(entry.position, entry.quote or entry.text))
    if isinstance(stored, Summary):
        corrections = tuple(fix for fix in stored.corrections if holds(fix.position, fix.quote))
        return replace(stored, entries=entries, corrections=corrections)
    lines = tuple(line for line in stored.transcript if line.position >= start)
    state = tuple(held for held in stored.state if held.position >= start)
    return replace(stored, entries=entries, transcript=lines, state=state)
