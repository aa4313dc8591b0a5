"""Puts the blocks in front of user messages that are already there. No message of any role is added.

Many chat templates refuse a second system message, or two user messages in a row.
"""

from collections.abc import Sequence

from msgspec import Struct

from policies.candidates import Section
from policies.dialects.content import Edit, Prepend
from policies.planner.space import Space
from policies.planner.window import Window


class RenderedBlock(Struct, frozen=True):
    tag: str
    position: int
    """Of the user message that it is put in front of."""
    text: str
    text_id: str
    is_fresh: bool = False
    """It is meant for one turn."""
    outlives_cuts: bool = False
    """The next cut is likely to leave it, and all that is before it, as they are."""


def place_blocks(
    space: Space, window: Window, prefix: Sequence[Section], fresh: Sequence[Section]
) -> list[RenderedBlock]:
    """In the order in which they are sent. Within a message, those that change least come first."""
    inputs = space.inputs
    lasting = [RenderedBlock(b.tag, b.position, inputs.block_texts[b.text_id], b.text_id, True) for b in window.lasting]
    if not any(section.text for section in (*space.fixed, *prefix, *fresh)):
        return lasting
    layers = {layer.name: layer for layer in space.layers.all}
    first, asked = window.carrier, inputs.thread[-1].turn_start
    beside = asked if inputs.policy.placement == "question" or inputs.binding is not None else first
    stable: list[RenderedBlock] = []
    new: list[RenderedBlock] = []
    for section in (section for section in (*space.fixed, *prefix, *fresh) if section.text):
        layer = layers[section.layer]
        if layer.lasts == "turn":
            position = asked if layer.is_fixed else beside
            new.append(RenderedBlock(section.tag, position, section.text, section.text_id, is_fresh=True))
            continue
        stays = layer.lasts == "request" or (layer.appends and section.is_complete and bool(section.tag))
        stays = stays and (not stable or stable[-1].outlives_cuts)
        stable.append(RenderedBlock(section.tag, first, section.text, section.text_id, outlives_cuts=stays))
    fixed = {section.text_id for section in space.fixed}
    return [*stable, *lasting, *sorted(new, key=lambda block: block.text_id in fixed)]


def edits_for(window: Window, blocks: list[RenderedBlock], *, apart: bool) -> dict[int, tuple[Edit, ...]]:
    """By position, what is to be done to the messages of the window. With `apart`, each block is a part of its own."""
    edits = {position: form.content.edits for position, form in window.changes.items() if form.content.edits}
    for position in {block.position for block in blocks}:
        texts = [block.text for block in blocks if block.position == position]
        prepends = [Prepend(text, apart=True) for text in reversed(texts)] if apart else [Prepend("".join(texts))]
        edits[position] = (*edits.get(position, ()), *prepends)
    return edits
