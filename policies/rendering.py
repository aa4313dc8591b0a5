"""Writes the blocks into user messages that are already there. No message of any role is added.

Many chat templates refuse a second system message, or two user messages in a row.
"""

from collections.abc import Iterable

from policies.items import Block, Item, quote
from policies.jsontext import Json
from policies.layers.window import Window
from policies.selection import heading_line
from policies.situation import Situation


def render(situation: Situation, window: Window, items: Iterable[Item]) -> list[Json]:
    """The window's messages, in order. Those that nothing was added to or taken from are the client's own dicts."""
    messages = [window.changes.get(message.position, message).raw for message in window.messages]
    by_block: dict[Block, list[Item]] = {}
    for item in items:
        by_block.setdefault(item.block, []).append(item)
    if not by_block:
        return messages

    openers = [n for n, message in enumerate(window.messages) if message.opens_turn]
    early = situation.policy.placement == "system"
    prefixes: dict[int, str] = {}
    for block in Block:
        if block in by_block:
            beside_question = block is Block.REMINDER or (block.fresh and not early)
            target = openers[-1] if beside_question else openers[0]
            prefixes[target] = prefixes.get(target, "") + _written(block, by_block[block])
    for target, prefix in prefixes.items():
        messages[target] = _prefixed(messages[target], prefix)
    return messages


def _written(block: Block, items: list[Item]) -> str:
    groups: dict[str, list[str]] = {"": []}
    for item in sorted(items, key=lambda item: item.order):
        groups.setdefault(item.heading, []).append(item.text)
    lines = []
    for heading, texts in groups.items():
        if heading:
            lines.append(quote(heading_line(heading), len)[0])
        lines += texts
    return block.opening + "\n".join(lines) + "\n" + block.closing


def _prefixed(raw: Json, prefix: str) -> Json:
    content = raw.get("content")
    if isinstance(content, list):
        return {**raw, "content": [{"type": "text", "text": prefix}, *content]}
    return {**raw, "content": prefix + (content or "")}
