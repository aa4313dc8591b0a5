"""The part of a snapshot that is stored as JSON. A field may be added, with a default, but never changed."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from gateway.snapshots.format_0001 import LAYERS, CacheMark, as_reason
from gateway.store.rows import decoded
from policies.planner.marks import Fate
from policies.text.reasons import Explanation, Reason

Layout = Literal["listed", "arranged", "received"]
"""The plan's messages were sent as they are, or as the dialect arranges them, or left to the provider to look up."""
RoundForm = Literal["open", "last", "last_bound", "plain"]
"""What a later request of the recall tool holds.

open        The steps so far, and the tool may be called again.
last        The same, but the tool cannot be called.
last_bound  Like `last`, for a provider that binds its reasoning to the list of tools.
plain       Neither the steps nor the tool, since the upstream refused them.
"""


class ItemRecord(Struct, frozen=True, array_like=True):
    block: str
    span: tuple[int, int] | None
    """Where it stands in the text of the blocks with its tag. None if it was offered and not sent."""
    position: int | None
    origin: str
    """Left empty for a message of the thread, which `position` names."""
    score: float
    tokens: int


class LayerRecord(Struct, frozen=True, omit_defaults=True):
    tokens: int = 0
    allowed: int | None = None
    note: Explanation = ""
    items: list[ItemRecord] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    """The positions of the messages that were sent as messages for this layer's sake."""
    lasts: str = ""
    quotes_thread: bool = False
    """These two are as the layer declared them. Stores of format 0004 and earlier have neither."""

    @property
    def is_scored(self) -> bool:
        """Its scores say how well each item matches this request."""
        return self.lasts != "cut" and any(item.score for item in self.items)


class RoundRecord(Struct, frozen=True, omit_defaults=True):
    """A step in which the model called the recall tool, and the request that gave it the answers."""

    calls: list[tuple[str, str]]
    """Each call as it was written, and the id of its answer's text."""
    tokens_sent: int
    step: str | None = None
    """The id of the JSON of the model's messages. Stores of format 0004 and earlier lack it."""
    form: RoundForm = "open"


class Detail(Struct, frozen=True, omit_defaults=True):
    """Each `*_text` is the id of a row in `texts`."""

    dialect: str = "chat"
    route: Explanation = ""
    matched: tuple[str, ...] = ()
    switched_from: str | None = None
    follows: str | None = None
    history: str = ""
    history_rule: Explanation = ""
    budget_reason: Explanation = ""
    window: int | None = None
    ratio: float = 1.0
    notes: list[Explanation] = field(default_factory=list)
    problem: Explanation = ""

    envelope_text: str | None = None
    """The body that was sent, with null for its messages and tools."""
    received_envelope_text: str | None = None
    """The same of the body that was received, where a policy changed it."""
    received: int = 0
    """How many of the thread's last messages the client sent."""
    received_text: str | None = None
    """The client's messages, where they are not simply those."""
    received_system: bool = True
    received_lead: int | None = None
    """How much of the system prompt the client sent, if it inherited the rest from an earlier reply."""
    start: int = 0
    """The client had dropped the thread's messages before this position."""
    first_text: str | None = None
    """The first message as the client sent it, if the thread is stored under an earlier wording."""
    layout: Layout = "listed"
    marks: list[tuple[int, int, Fate, Explanation]] = field(default_factory=list)
    shortened_text: str | None = None
    """A list of each shortened message's position and the id of its JSON."""
    blocks: list[tuple[str, int, str]] = field(default_factory=list)
    """Each block's tag, the position of the message that it was put in front of, and the id of its text."""
    block_offsets: list[int] = field(default_factory=list)
    """Where each block begins in the text of all those with its tag. Empty if no tag is there twice."""
    with_blocks: list[tuple[int, str]] = field(default_factory=list)
    """The position of each of those messages, and the id of its template."""
    with_cache_marks: list[tuple[int, str]] = field(default_factory=list)
    """The same for the messages whose cache marks were changed, by their place among those that were sent."""
    cache_marks: tuple[CacheMark, ...] = ()
    """Store format 0001 has this, and no templates."""
    stable_layers_text: str | None = None
    """`layers` for those that stay the same between cuts."""
    layers: dict[str, LayerRecord] = field(default_factory=dict)
    replies: int = 1
    """How many messages the reply has, if it joined the thread."""
    choices_text: str | None = None
    """The reply's choices, where they are not just what joined the thread."""
    finish_reason: str = ""
    added_tool_text: str | None = None
    """The recall tool's definition, if it was sent after the client's tools."""
    rounds: list[RoundRecord] = field(default_factory=list)


def layers_in(detail: Detail, stable: Mapping[str, LayerRecord]) -> dict[str, LayerRecord]:
    """`stable` is what its `stable_layers_text` holds."""
    records = {**stable, **detail.layers}
    for name, record in records.items():
        if not record.lasts:
            lasts, quotes_thread = LAYERS.get(name, ("request", False))
            records[name] = replace(record, lasts=lasts, quotes_thread=quotes_thread)
    return records


def detail_from(written: str) -> Detail:
    detail = decoded(written, Detail)
    if isinstance(detail.route, Reason):
        return detail
    marks = [(start, end, fate, as_reason(reason)) for start, end, fate, reason in detail.marks]
    return replace(detail, route=as_reason(detail.route), history_rule=as_reason(detail.history_rule), marks=marks)
