"""Chooses what stands in for the messages before a cut. It grows only at its end, so that its start stays cached."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from policies.candidates import Offer, Section, Step
from policies.layers.base import Context, Layer
from policies.layers.packer import Packer
from policies.layers.plan_input import PlanInput
from policies.planner.space import Space
from policies.planner.window import context_at, step_cost
from policies.text.jsontext import digest
from policies.thread.checkpoint import Checkpoint

_HEADROOM = 1 / 3
"""The share of its room that a layer frees when it has outgrown it, if that lasts for two cuts like this one."""


def with_past(space: Space, checkpoint: Checkpoint, before: Checkpoint) -> Checkpoint:
    """The checkpoint with its sections. Those of `before` stay as they are where their layers allow it."""
    inputs, layers = space.inputs, space.layers.lasting["cut"]
    earlier = before.sections if before.basis == basis_of(inputs) else ()
    had_failed = {section.layer for section in earlier if section.has_failed}
    only_stubs = checkpoint.cut == before.cut and checkpoint.stubbed > before.stubbed and bool(earlier)
    appending = {layer.name for layer in layers if layer.appends}
    sections = [section for section in earlier if section.layer in appending or (only_stubs and section.text)]
    for layer in layers:
        room = space.room(layer)
        if only_stubs:
            sections += _with_later_steps(space, layer, checkpoint, sections, earlier)
            continue
        sections = [section for section in sections if not (section.has_failed and section.layer == layer.name)]
        own = [section for section in sections if section.layer == layer.name]
        after = context = context_at(space, checkpoint.cut, checkpoint.stubbed, sections)
        if own and layer.name not in had_failed:
            after = replace(context, previous=context_at(space, before.cut, before.stubbed, earlier))
        new = section_of(space, layer, after, room - sum(section.size for section in own), own)
        if own and not new.is_complete:
            sections = [section for section in sections if section.layer != layer.name]
            can_grow = 2 * section_of(space, layer, after, room, own).size <= room * _HEADROOM
            thinned = int(room * (1 - _HEADROOM)) if can_grow else room
            new = section_of(space, layer, replace(context, sections=tuple(sections)), thinned)
            new = replace(new, is_complete=new.is_complete or can_grow)
        if new.size or new.steps or new.has_failed:
            sections.append(new)
    sections.sort(key=lambda section: section.layer not in appending)
    progress = progress_of(space, checkpoint.cut)
    return replace(checkpoint, sections=tuple(sections), basis=basis_of(inputs), progress=progress)


def has_recovered(space: Space, checkpoint: Checkpoint) -> bool:
    """Whether a layer that failed at the cut makes an offer now."""
    if not (failed := {section.layer for section in checkpoint.sections if section.has_failed}):
        return False
    context = context_at(space, checkpoint.cut, checkpoint.stubbed, checkpoint.sections)
    layers = (layer for layer in space.layers.lasting["cut"] if layer.name in failed)
    return any(not space.offer(layer, context, space.room(layer)).has_failed for layer in layers)


def past_within(space: Space, checkpoint: Checkpoint, rooms: Mapping[str, int]) -> list[Section]:
    """The checkpoint's sections, chosen anew for each layer that has more than its number of tokens in `rooms`."""
    sections: list[Section] = []
    for layer in space.layers.lasting["cut"]:
        own = [section for section in checkpoint.sections if section.layer == layer.name]
        if sum(section.size for section in own) > rooms[layer.name]:
            context = context_at(space, checkpoint.cut, checkpoint.stubbed, sections)
            own = [section_of(space, layer, context, rooms[layer.name])]
        sections += own
    return sections


def section_of(
    space: Space, layer: Layer[Any], context: Context, room: int, earlier: Sequence[Section] = ()
) -> Section:
    return packed(space, layer, context, space.offer(layer, context, max(room, 0)), room, earlier)


def packed(
    space: Space, layer: Layer[Any], context: Context, offer: Offer, room: int, earlier: Sequence[Section] = ()
) -> Section:
    packer = Packer(space.layers.wording, space.inputs.count, partial(step_cost, space, context))
    return packer.pack(layer.name, layer.block, offer, max(room, 0), earlier)


def basis_of(inputs: PlanInput) -> str:
    """Names what can take text out of the past: a strike, and a client that drops or rewords its first messages."""
    first = inputs.thread[0]
    return digest(first.derived("text id", lambda: digest(first.text)), str(inputs.start), *sorted(inputs.struck))


def progress_of(space: Space, cut: int) -> tuple[int, ...]:
    return tuple(layer.progress(space.inputs, cut) for layer in space.layers.lasting["cut"])


def _with_later_steps(
    space: Space, layer: Layer[Any], checkpoint: Checkpoint, sections: Sequence[Section], earlier: Sequence[Section]
) -> list[Section]:
    """For a cut that only makes stubs. All before the window stays as it is, and steps within it may stay whole."""
    if layer.block.tag:
        return []
    steps = [step for section in earlier if section.layer == layer.name for step in section.steps]
    stay = Section(layer.name, steps=tuple(step for step in steps if (step.position or 0) < checkpoint.cut))
    context = context_at(space, checkpoint.cut, checkpoint.stubbed, [*sections, stay])
    offer = space.offer(layer, context, space.room(layer))
    later = (step for step in offer.items if isinstance(step, Step) and step.position >= checkpoint.cut)
    new = packed(space, layer, context, replace(offer, items=later), space.room(layer) - stay.size)
    return [replace(new, steps=(*stay.steps, *new.steps))] if stay.steps or new.steps else []
