"""What is left of the budget once all that is never cut is paid for, and how it is shared among the layers."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from policies.candidates import Offer, Section
from policies.layers.base import Context, Layer, Shares
from policies.layers.packer import Packer
from policies.layers.plan_input import PlanInput
from policies.layers.registry import Layers, layers_of
from policies.text.tokens import REQUEST_FRAMING
from policies.thread.messages import question


class Space(Struct, frozen=True, dict=True):
    inputs: PlanInput
    layers: Layers
    fixed: tuple[Section, ...]
    """The sections that are never cut."""
    free: int

    @cached_property
    def context(self) -> Context:
        """What a layer knows before anything is cut."""
        return Context(self.inputs, self.layers.wording, self.free)

    @cached_property
    def sizes(self) -> dict[tuple[int, bool], int]:
        """Tokens by position, and by whether the message is a stub. Choosing a cut adds them up several times."""
        return {}

    @property
    def for_window(self) -> int:
        return max(0, int(self.inputs.policy.shares.get("window", 0) * self.free))

    def assured(self, layer: Layer[Any]) -> int:
        share = self.inputs.policy.shares.get(layer.name, 0)
        return max(0, min(int(share * self.free), layer.cap(self.free)))

    def room(self, layer: Layer[Any]) -> int:
        """What a layer can have whatever the others want."""
        return self._rooms[layer.name]

    def high_water(self, stable: int) -> int:
        """How far the window can grow beside `stable` tokens of cached sections, and leave the turn's their room."""
        for_turn = sum(map(self.room, self.layers.lasting["turn"]))
        room = max(self.free - stable - for_turn, min(self.for_window, self.free - stable))
        window = self.inputs.policy.window
        return max(0, min(room, window.tokens) if window and window.tokens else room)

    def offer(self, layer: Layer[Any], context: Context, room: int) -> Offer:
        if note := self.inputs.failed.get(layer.name):
            return Offer(note=note, has_failed=True)
        return layer.offer(replace(context, room=room, gathered=self.inputs.gathered.get(layer.name)))

    def pack(self, layer: Layer[Any], offer: Offer, room: int | None, earlier: Collection[Section] = ()) -> Section:
        return Packer(self.layers.wording, self.inputs.count).pack(layer.name, layer.block, offer, room, earlier)

    @cached_property
    def _rooms(self) -> Mapping[str, int]:
        inputs, free, settings = self.inputs, self.free, self.inputs.policy.layer_settings
        assured = {layer: self.assured(layer) for layer in self.layers.all if not layer.is_fixed}
        claimed = written = 0
        for layer, tokens in assured.items():
            # A layer that has nothing to do in this thread claims nothing, and leaves its share to the others.
            if claim := tokens and max(0, min(tokens, layer.room(inputs, Shares(free, tokens, 0, 0)))):
                claimed += claim
                written += 0 if settings[layer.name].is_auto("share") else claim
        left = free - self.for_window
        unclaimed, unpromised = max(left - claimed, 0), max(left - written, 0)
        return {
            layer.name: max(0, layer.room(inputs, Shares(free, tokens, unclaimed, unpromised)))
            for layer, tokens in assured.items()
        }


def space_for(inputs: PlanInput) -> Space:
    system = inputs.system[-1].total if inputs.system else 0
    documents = sum(inputs.thread[position].tokens for position in inputs.user_documents)
    free = inputs.budget - REQUEST_FRAMING - system - inputs.tools - documents - inputs.reserved
    space = Space(inputs, layers_of(inputs.policy), (), free)
    if question(inputs.thread) is None:
        return space
    offers = ((layer, space.offer(layer, space.context, free)) for layer in space.layers.fixed)
    fixed = tuple(space.pack(layer, offer, None) for layer, offer in offers if offer.items or offer.has_failed)
    return Space(inputs, space.layers, fixed, free - sum(section.tokens for section in fixed)) if fixed else space
