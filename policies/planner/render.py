"""Writes the blocks into user messages that are already there. No message of any role is added.

Many chat templates refuse a second system message, or two user messages in a row.
"""

from collections.abc import Iterable
from functools import partial

from msgspec import Struct

from policies.candidates import Block, Item, block_text
from policies.dialects.content import Edit, Prepend
from policies.layers.plan_input import PlanInput
from policies.layers.window import Window


class RenderedBlock(Struct, frozen=True):
    block: Block
    position: int
    """Of the user message that it is put in front of."""
    text: str


def write_blocks(inputs: PlanInput, window: Window, items: Iterable[Item]) -> list[RenderedBlock]:
    by_block: dict[Block, list[Item]] = {}
    for item in items:
        by_block.setdefault(item.block, []).append(item)
    lasting = [RenderedBlock(Block.of(b.tag), b.position, inputs.block_texts[b.text_id]) for b in window.lasting]
    if not by_block:
        return lasting
    first, asked = window.carrier, inputs.thread[-1].asked
    late = inputs.policy.placement == "question" or inputs.binding is not None
    stable, fresh = [], []
    for block in filter(by_block.__contains__, Block):
        write = partial(block_text, block, by_block[block])
        text = inputs.thread[0].latest(block, by_block[block], write) if block is Block.TRANSCRIPT else write()
        if block.fresh:
            fresh.append(RenderedBlock(block, asked if block is Block.REMINDER or late else first, text))
        else:
            stable.append(RenderedBlock(block, first, text))
    # A message's blocks keep their order, in which those that change at a cut come first.
    return [*stable, *lasting, *fresh]


def edits_for(window: Window, blocks: list[RenderedBlock]) -> dict[int, tuple[Edit, ...]]:
    """By position, what is to be done to the messages of the window. Most need nothing."""
    edits = {position: form.content.edits for position, form in window.changes.items() if form.content.edits}
    for position in {block.position for block in blocks}:
        edits[position] = (*edits.get(position, ()), Prepend(prefix_at(blocks, position)))
    return edits


def prefix_at(blocks: list[RenderedBlock], position: int) -> str:
    return "".join(block.text for block in blocks if block.position == position)
