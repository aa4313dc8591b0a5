"""For each request of a session: through which layers the model saw a text, or what kept the text from it."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain, repeat
from typing import Literal

from msgspec import Struct

from gateway.explain.needle import Needle
from gateway.explain.traces import Stored, Traces
from gateway.snapshots.detail import Detail, LayerRecord, layers_in
from gateway.store.rows import decoded
from policies.text.jsontext import loads
from policies.text.reasons import Explanation

Cause = Literal["cut", "shortened", "not_in_thread", "withdrawn"]

SOURCE_NAMES = {"tool_results": "references", "knowledge": "documents", "collections": "documents"}
"""Optional names for the layers that are better known by what they send. Any other keeps its own name."""
_WITH_IDS = ("pins", "profile")
"""The origins of their items are ids, which would tell a reader nothing."""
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
    """The documents or records that it was quoted from."""
    kept_for: str = ""
    """The layer for whose sake `message` was sent as a step, although it had left the window."""
    layers: Mapping[str, LayerRecord] = {}

    def lasts(self, place: str) -> str:
        """How long the text of that layer holds. Empty for a place that is no layer, such as the window."""
        return next((layer.lasts for name, layer in self.layers.items() if source_name(name) == place), "")

    @property
    def is_sent_as_message(self) -> bool:
        return self.message is not None and self.loss is None

    @property
    def answered(self) -> bool:
        return self.request.outcome not in _UNANSWERED


def source_name(layer: str) -> str:
    return SOURCE_NAMES.get(layer, layer)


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
        records = placer.records(detail)
        layers, origins = placer.in_blocks(detail, records)
        sent_at = message.position if message is not None and loss is None else None
        kept_for = next((source_name(name) for name, layer in records.items() if sent_at in layer.steps), "")
        through = (
            *(name for name in ("system", "tools") if getattr(request, name) in traces.prompts),
            *([kept_for or "window"] if sent_at is not None else ()),
            *(layer for layer in layers if layer != kept_for),
            *["recall_tool"] * any(id in traces.blocks for done in detail.rounds for _, id in done.calls),
        )
        held = bool(through) or message is not None
        if held or ((found or replied) and "side_request" not in request.flags):
            loss = loss if held else "not_in_thread" if traces.said and (replied or _was_said(found)) else "withdrawn"
            found.append(Sighting(request, detail, through, message, loss, reason, origins, kept_for, records))
        replied = replied or request.reply in traces.said
    return found


def _was_said(found: list[Sighting]) -> bool:
    return found[-1].message is not None or found[-1].loss == "not_in_thread"


class _Placer:
    def __init__(self, traces: Traces, needle: Needle) -> None:
        self._traces, self._needle = traces, needle
        self._stable = cache(lambda id: decoded(traces.texts.get(id, "{}"), dict[str, LayerRecord]))
        self._shortened = cache(lambda id: dict(loads(traces.texts[id])))

    def records(self, detail: Detail) -> dict[str, LayerRecord]:
        """Those that last for longer than a turn are read only where they may hold the text."""
        return layers_in(detail, self._stable(detail.stable_layers_text))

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

    def in_blocks(self, detail: Detail, records: Mapping[str, LayerRecord]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        layers: list[str] = []
        origins: list[str] = []
        if not any(id in self._traces.blocks for _, _, id in detail.blocks):
            return (), ()
        latest = {tag: position for tag, position, _ in detail.blocks}
        for (tag, position, id), offset in zip(detail.blocks, chain(detail.block_offsets, repeat(0)), strict=False):
            text = self._traces.blocks.get(id, "")
            starts = [offset + match.start() for match in self._needle.pattern.finditer(text)]
            owners = [(source_name(name), item) for name, layer in records.items() for item in layer.items]
            owners = [(name, item) for name, item in owners if item.block == tag and item.span] if starts else []
            if position != latest[tag]:
                layers += [name for name, _ in owners[:1]]
                continue
            for name, item in owners:
                if item.span and bisect_right(starts, item.span[1] - 1) > bisect_right(starts, item.span[0] - 1):
                    layers.append(name)
                    origins += [item.origin] if item.origin and name not in _WITH_IDS else []
        return tuple(dict.fromkeys(layers)), tuple(dict.fromkeys(origins))
