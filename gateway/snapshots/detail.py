"""The part of a snapshot that is stored as JSON. A field may be added, with a default, but never changed."""

from msgspec import Struct, field

from policies.planner.cache_marks import CacheMark
from policies.planner.marks import Fate


class ItemRecord(Struct, frozen=True, array_like=True):
    block: str
    span: tuple[int, int] | None
    """Where it stands in its block's text. None if it was offered and not sent."""
    position: int | None
    origin: str
    """Left empty for a message of the thread, which `position` names."""
    score: float
    tokens: int


class LayerRecord(Struct, frozen=True, omit_defaults=True):
    tokens: int = 0
    allowed: int | None = None
    note: str = ""
    items: list[ItemRecord] = field(default_factory=list)


class Detail(Struct, frozen=True, omit_defaults=True):
    """Each `*_text` is the id of a row in `texts`."""

    route: str = ""
    matched: tuple[str, ...] = ()
    switched_from: str | None = None
    follows: str | None = None
    history: str = ""
    history_rule: str = ""
    budget_reason: str = ""
    window: int | None = None
    ratio: float = 1.0
    notes: list[str] = field(default_factory=list)
    problem: str = ""

    envelope_text: str | None = None
    """The body that was sent, with null for its messages and tools."""
    received_envelope_text: str | None = None
    """The same of the body that was received, where a policy changed it."""
    received: int = 0
    """How many of the thread's last messages the client sent."""
    received_text: str | None = None
    """The client's messages, where they are not simply those."""
    received_system: bool = True
    marks: list[tuple[int, int, Fate, str]] = field(default_factory=list)
    shortened_text: str | None = None
    """A list of each shortened message's position and the id of its JSON."""
    blocks: list[tuple[str, int, str]] = field(default_factory=list)
    """Each block's tag, the position of the message that it was put in front of, and the id of its text."""
    cache_marks: tuple[CacheMark, ...] = ()
    stable_layers_text: str | None = None
    """`layers` for those that stay the same between cuts."""
    layers: dict[str, LayerRecord] = field(default_factory=dict)
    choices_text: str | None = None
    """The reply's choices, where they are not just the one message that joined the thread."""
    finish_reason: str = ""
