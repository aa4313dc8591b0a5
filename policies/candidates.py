"""What a layer offers to the planner, and what the planner makes of it."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from policies.text.jsontext import digest
from policies.text.reasons import Explanation


class Item(Struct, frozen=True):
    """One rendering of a piece of text."""

    text: str
    """As the model will read it."""
    tokens: int = 0
    """No less than what the text and its line break cost. Left out, the packer counts them."""
    order: tuple[int, ...] = ()
    """Where it stands within its block. Left out, items stand in the order in which they were offered."""
    heading: str = ""
    """Written once above the items that share it."""
    origin: str = ""
    """Where it came from, for the snapshot: a record, a document, or a message of another session."""
    position: int | None = None
    """The position in this thread of the message that it came from."""
    score: float = 0.0
    key: str = ""
    """Renderings of one thing share a key. The longest that fits is sent, at the place of the first."""
    is_whole: bool = False
    """It quotes all of the message at `position`, so no other layer needs to."""
    source: str = ""
    """As `source_of` gives it, for another session's words. They leave this request's snapshot if they are deleted."""


def source_of(session: str, message: str) -> str:
    return f"{session} {message}"


class Step(Struct, frozen=True):
    """Asks for an old message to be sent as a message, with the rest of its step and the question of its turn."""

    position: int
    limit: int | None = None
    """The tokens that it is shortened to. None sends it whole, and 0 sends it as a stub."""
    along: tuple[int, ...] = ()
    """The positions of later messages without which it would mislead. They are sent too, or it is not."""
    within: int | None = None
    """It is taken only while the layer has spent no more than this."""
    score: float = 0.0


class Offer(Struct, frozen=True):
    items: Iterable[Item | Step] = ()
    """Most important first. The packer passes over any that does not fit, and stops reading when it is full."""
    note: Explanation = ""
    """For the snapshot: why so much, or so little, was offered."""
    extras: Iterable[Item] = ()
    """Long shots, which are taken only while the layer has used less than half of its room."""
    max_tokens: int | None = None
    """The most that this offer is worth, if that is less than the layer's room."""
    min_tokens: int = 0
    """The room that it needs whatever its share. Older messages leave the window to make it."""
    passed: Sequence[Item] = ()
    """For the snapshot: candidates that the layer itself turned down."""
    has_more: bool = False
    """The recall tool could find more of this, so it is offered though nothing has been cut."""
    has_failed: bool = False


class Chosen(Struct, frozen=True, array_like=True):
    """An item or a step that the packer took, or one that it passed over."""

    span: tuple[int, int] | None
    """Where an item stands in its section's text. A step has an empty span. None: it was passed over."""
    position: int | None
    origin: str
    score: float
    tokens: int
    key: str = ""
    is_whole: bool = False
    limit: int | None = None
    """That of a step."""
    source: str = ""


class Section(Struct, frozen=True, dict=True, omit_defaults=True):
    """What one layer adds at one time: a block of text, or steps that stay."""

    layer: str
    tag: str = ""
    text: str = ""
    tokens: int = 0
    """Those of the text. The tokens of steps are counted in the window."""
    items: tuple[Chosen, ...] = ()
    steps: tuple[Chosen, ...] = ()
    passed: tuple[Chosen, ...] = ()
    allowed: int | None = None
    note: Explanation = ""
    is_complete: bool = True
    """Each thing that was offered is there in some rendering, or was left out to make room for later cuts."""
    has_failed: bool = False
    has_more: bool = False

    @cached_property
    def text_id(self) -> str:
        return digest(self.text)

    @cached_property
    def quoted(self) -> frozenset[int]:
        """The positions of the thread's messages that its items came from."""
        return frozenset(item.position for item in self.items if item.position is not None)

    @cached_property
    def quoted_whole(self) -> frozenset[int]:
        return frozenset(item.position for item in self.items if item.position is not None and item.is_whole)

    @cached_property
    def size(self) -> int:
        return self.tokens + sum(step.tokens for step in self.steps)


class Pin(Struct, frozen=True):
    id: str
    text: str
