"""What is stored about the part of a thread that has left the window."""

from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from policies.candidates import Section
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
    session: str = ""
    """In a profile that has been read, the key of the other session that gave it."""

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


class Checkpoint(Struct, frozen=True):
    """A cut, with what was chosen to stand in for what it removed. It never changes, so its prefix is cached."""

    anchor: str = ""
    """The id of the last message that it drops or shortens. It holds for every thread with that message."""
    cut: int = 0
    """Messages before this position have left."""
    stubbed: int = 0
    """Tool results and images before this position are stubs."""
    made_at: int = 0
    """The length of the thread that was cut."""
    reason: Explanation = ""
    sections: tuple[Section, ...] = ()
    """In the order in which they are sent."""
    basis: str = ""
    """Names what the sections depend on beside the thread, such as the entries that were struck."""
    progress: tuple[int, ...] = ()
    """How far each layer's background work had come when the sections were chosen."""

    @property
    def reach(self) -> int:
        return max(self.cut, self.stubbed)


Cut = TypeVar("Cut", Checkpoint, Summary)


def without_hidden(summary: Summary, thread: Thread) -> Summary:
    """Without what came from the messages that the client has since dropped, or from an earlier first message."""
    start = thread[-1].start

    def holds(position: int, words: str) -> bool:
        return position >= start and (position > 0 or words in thread[0].text)

    entries = tuple(entry for entry in summary.entries if holds(entry.position, entry.quote or entry.text))
    corrections = tuple(fix for fix in summary.corrections if holds(fix.position, fix.quote))
    return replace(summary, entries=entries, corrections=corrections)
