"""For each request of a session: through which layers the model saw a text, or what kept the text from it."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import chain, repeat
from typing import Literal

from msgspec import Struct

from gateway.explain.needle import Needle
from gateway.explain.traces import Stored, Traces
from gateway.snapshots.detail import Detail, LayerRecord
from gateway.store.rows import decoded
from policies.text.jsontext import loads
from policies.text.reasons import Explanation

Cause = Literal["cut", "shortened", "not_in_thread", "withdrawn"]

SOURCE_NAMES = {"tool_results": "references", "knowledge": "documents", "collections": "documents"}
"""Layers that are better known by what they send."""
_UNANSWERED = ("error", "overflow", "unreachable", "timeout", "refused")


class Sighting(Struct, frozen=True):
    request: Stored
    detail: Detail
    through: tuple[str, ...]
    """Empty if the text was not sent."""
    message: Stored | None
    """The last message of the request's thread that holds the text; one that was sent with it, if any was."""
    loss: Cause | None
    """Why that message was not sent with it, or why there is none."""
    reason: Explanation = ""
    origins: tuple[str, ...] = ()
    """The documents that it was quoted from."""

    @property
    def answered(self) -> bool:
        return self.request.outcome not in _UNANSWERED


def sightings(traces: Traces, needle: Needle) -> list[Sighting]:
    """From the first request that held the text on. A request for a title or tags counts only if it held it."""
    nearest: dict[str, Stored | None] = {"": None}
    for form, node in traces.nodes.items():
        nearest[form] = node if form in traces.said else nearest.get(node.parent)

    def holders(leaf: str | None) -> Iterator[Stored]:
        node = nearest.get(leaf or "")
        while node is not None:
            yield node
            node = nearest.get(node.parent)

    placer = _Placer(traces, needle)
    found: list[Sighting] = []
    replied = False
    for request, detail in traces.requests:
        message, loss, reason = placer.in_window(detail, holders(request.leaf))
        layers, origins = placer.in_blocks(detail)
        through = (
            *(name for name in ("system", "tools") if getattr(request, name) in traces.prompts),
            *(["window"] if message is not None and loss is None else ()),
            *layers,
            *["recall_tool"] * any(id in traces.blocks for done in detail.rounds for _, id in done.calls),
        )
        held = bool(through) or message is not None
        if held or ((found or replied) and "side_request" not in request.flags):
            loss = loss if held else "not_in_thread" if traces.said and (replied or _was_said(found)) else "withdrawn"
            found.append(Sighting(request, detail, through, message, loss, reason, origins))
        replied = replied or request.reply in traces.said
    return found


def _was_said(found: list[Sighting]) -> bool:
    return found[-1].message is not None or found[-1].loss == "not_in_thread"


class _Placer:
    def __init__(self, traces: Traces, needle: Needle) -> None:
        self._traces, self._needle = traces, needle
        self._stable = cache(lambda id: decoded(traces.texts[id], dict[str, LayerRecord]) if id else {})
        self._shortened = cache(lambda id: dict(loads(traces.texts[id])))

    def in_window(self, detail: Detail, holders: Iterator[Stored]) -> tuple[Stored | None, Cause | None, Explanation]:
        lost: tuple[Stored | None, Cause | None, Explanation] = None, None, ""
        for node in holders:
            _, _, fate, reason = detail.marks[bisect_right(detail.marks, node.position, key=lambda m: m[0]) - 1]
            shortened = self._shortened(detail.shortened_text)[node.position] if fate == "shortened" else None
            if fate == "kept" or shortened in self._traces.shortened:
                return node, None, ""
            if lost[0] is None:
                lost = node, "shortened" if shortened else "cut", reason
        return lost

    def in_blocks(self, detail: Detail) -> tuple[tuple[str, ...], tuple[str, ...]]:
        layers: list[str] = []
        origins: list[str] = []
        if not any(id in self._traces.blocks for _, _, id in detail.blocks):
            return (), ()
        records = self._stable(detail.stable_layers_text) | detail.layers
        latest = {tag: position for tag, position, _ in detail.blocks}
        for (tag, position, id), offset in zip(detail.blocks, chain(detail.block_offsets, repeat(0)), strict=False):
            text = self._traces.blocks.get(id, "")
            starts = [offset + match.start() for match in self._needle.pattern.finditer(text)]
            owners = [(SOURCE_NAMES.get(name, name), item) for name, layer in records.items() for item in layer.items]
            owners = [(name, item) for name, item in owners if item.block == tag and item.span] if starts else []
            if position != latest[tag]:
                layers += [name for name, _ in owners[:1]]
                continue
            for name, item in owners:
                if item.span and bisect_right(starts, item.span[1] - 1) > bisect_right(starts, item.span[0] - 1):
                    layers.append(name)
                    origins += [item.origin] if name == "documents" and item.origin else []
        return tuple(dict.fromkeys(layers)), tuple(dict.fromkeys(origins))
