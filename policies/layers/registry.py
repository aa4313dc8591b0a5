"""Makes a policy's layers. This is the only place that lists the built-in ones."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, get_args

from msgspec import Struct

from policies.layers.actions import Actions
from policies.layers.base import Lasts, Layer
from policies.layers.guard import Guarded
from policies.layers.knowledge import Collections, Knowledge
from policies.layers.past_chats import PastChats, RecentChats
from policies.layers.profile import Profile
from policies.layers.retrieval import Retrieval
from policies.layers.standing import Instructions, Pins, Reminder
from policies.layers.summary import Notes
from policies.layers.tool_results import ToolResults
from policies.layers.transcript import Transcript
from policies.layers.working_state import WorkingState
from policies.schema.policy import Policy
from policies.text.blocks import Wording

BUILT_IN: dict[str, tuple[type[Layer[Any]], str]] = {
    "collections": (Collections, "knowledge"),
    "instructions": (Instructions, "instructions"),
    "pins": (Pins, ""),
    "recent_chats": (RecentChats, "past_chats"),
    "working_state": (WorkingState, "working_state"),
    "transcript": (Transcript, "transcript"),
    "summary": (Notes, "summary"),
    "actions": (Actions, "actions"),
    "tool_results": (ToolResults, "tool_results"),
    "profile": (Profile, "profile"),
    "retrieval": (Retrieval, "retrieval"),
    "past_chats": (PastChats, "past_chats"),
    "knowledge": (Knowledge, "knowledge"),
    "reminder": (Reminder, "instructions"),
}
"""By name, each layer's class and the key of the policy that turns it on. They make their offers in this order."""


class Layers(Struct, frozen=True, eq=False):
    """A policy's layers, in the order in which they make their offers."""

    all: tuple[Layer[Any], ...]
    wording: Wording
    forming: tuple[Layer[Any], ...]
    """Those that change how messages are sent. A layer that makes stubs comes first."""
    gathering: tuple[Layer[Any], ...]
    fixed: tuple[Layer[Any], ...]
    lasting: Mapping[Lasts, tuple[Layer[Any], ...]]
    """Those that are not fixed, by how long their text holds."""


def layers_of(policy: Policy) -> Layers:
    """They are made once for each policy."""
    if "made_layers" not in policy.__dict__:
        layers = tuple(_layers(policy))
        blocks = (*(kind.block for kind, _ in BUILT_IN.values()), *(layer.block for layer in layers))
        wording = Wording(tuple({block.tag: None for block in blocks if block.tag}), policy.wording, policy.timezone)
        forming = (layer for layer in layers if overrides(layer, "form"))
        shared = [layer for layer in layers if not layer.is_fixed]
        policy.__dict__["made_layers"] = Layers(
            all=layers,
            wording=wording,
            forming=tuple(sorted(forming, key=lambda layer: not layer.recent_steps)),
            gathering=tuple(layer for layer in layers if overrides(layer, "gather")),
            fixed=tuple(layer for layer in layers if layer.is_fixed),
            lasting={lasts: tuple(layer for layer in shared if layer.lasts == lasts) for lasts in get_args(Lasts)},
        )
    found: Layers = policy.__dict__["made_layers"]
    return found


def overrides(layer: Layer[Any], method: str) -> bool:
    kind = type(layer.inner) if isinstance(layer, Guarded) else type(layer)
    return getattr(kind, method) is not getattr(Layer, method)


def _layers(policy: Policy) -> Iterator[Layer[Any]]:
    for name, (kind, key) in BUILT_IN.items():
        if not key or getattr(policy, key) is not None:
            yield kind(name, getattr(policy, key, None))
    for name, written in policy.layers.items():
        if written is not None:
            own: type[Layer[Any]] = resolve_name(written.use)
            yield Guarded(own(name, own.Settings.model_validate(written.model_dump(exclude_unset=True))))
