"""Writes the blocks into user messages that are already there. No message of any role is added.

Many chat templates refuse a second system message, or two user messages in a row.
"""

from collections.abc import Iterable

from msgspec import Struct

from policies.candidates import Block, Item, heading_line, quote
from policies.dialects.chat import prefixed
from policies.layers.plan_input import PlanInput
from policies.layers.window import Window
from policies.text.jsontext import Json


class RenderedBlock(Struct, frozen=True):
    block: Block
    position: int
    """Of the user message that it is put in front of."""
    text: str


def write_blocks(inputs: PlanInput, window: Window, items: Iterable[Item]) -> list[RenderedBlock]:
    by_block: dict[Block, list[Item]] = {}
    for item in items:
        by_block.setdefault(item.block, []).append(item)
    if not by_block:
        return []
    first, asked = window.carrier, inputs.thread[-1].asked
    late = inputs.policy.placement == "question"
    return [
        RenderedBlock(block, asked if block is Block.REMINDER or (block.fresh and late) else first, _text(block, kept))
        for block in Block
        if (kept := by_block.get(block))
    ]


def render(window: Window, blocks: list[RenderedBlock]) -> list[Json]:
    """The window's messages, in order. Those that nothing was added to or taken from are the client's own dicts."""
    messages = [message.raw for message in window.messages]
    for position, form in window.changes.items():
        messages[window.place(position)] = form.raw
    for position in {written.position for written in blocks}:
        place, prefix = window.place(position), "".join(w.text for w in blocks if w.position == position)
        messages[place] = prefixed(messages[place], prefix)
    return messages


def _text(block: Block, items: list[Item]) -> str:
    groups: dict[str, list[str]] = {"": []}
    for item in sorted(items, key=lambda item: item.order):
        groups.setdefault(item.heading, []).append(item.text)
    lines = []
    for heading, texts in groups.items():
        if heading:
            lines.append(quote(heading_line(heading), len)[0])
        lines += texts
    return block.opening + "\n".join(lines) + "\n" + block.closing
