"""The one packer. It takes a layer's candidates in order within a number of tokens, and pays for their frames."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from policies.candidates import Chosen, Item, Offer, Section, Step
from policies.text.blocks import Block, Wording, heading_line
from policies.text.jsontext import digest
from policies.text.tokens import Count

StepCost = Callable[[Step], Mapping[int, tuple[int | None, int]]]
"""By position, each message that a step brings: its limit, and what it adds to the window."""

_MOST_MISSES = 24
_MOST_PASSED = 3
"""How many of the items that did not fit are recorded in the snapshot."""


class Packer(Struct, frozen=True):
    wording: Wording
    count: Count
    step_cost: StepCost = lambda _: {}

    def pack(
        self, layer: str, block: Block, offer: Offer, room: int | None, earlier: Collection[Section] = ()
    ) -> Section:
        """What the `earlier` sections of the layer hold is not taken again. With no `room`, all is taken."""
        most = min((limit for limit in (room, offer.max_tokens) if limit is not None), default=None)
        load = _Load(self, block, {item.key for section in earlier for item in section.items})
        load.take(offer.items, most)
        is_complete = not load.missed and not load.is_full
        if is_complete and most is not None:
            load.take(offer.extras, (most - sum(section.tokens for section in earlier)) // 2)
        text, spans = self._written(block, load.items.values(), is_first=not load.known)
        items = tuple(_chosen(item, spans[key], key) for key, item in load.items.items())
        passed = (*islice(load.missed.values(), _MOST_PASSED), *offer.passed)
        return Section(
            layer=layer,
            tag=block.tag,
            text=text,
            tokens=load.spent - sum(step.tokens for step in load.steps.values()),
            items=items,
            steps=tuple(load.steps.values()),
            passed=tuple(_chosen(item, None) for item in passed),
            allowed=room,
            note=offer.note,
            is_complete=is_complete,
            has_failed=offer.has_failed,
            has_more=offer.has_more,
        )

    def fitting(self, block: Block, items: Iterable[Item], room: int) -> list[Item]:
        """Those that `pack` would take, for a layer that shares out its room."""
        load = _Load(self, block, set())
        load.take(items, room)
        return list(load.items.values())

    def _written(
        self, block: Block, items: Collection[Item], *, is_first: bool
    ) -> tuple[str, dict[str, tuple[int, int]]]:
        """The block's text, and the span of each item in it."""
        if not items:
            return "", {}
        groups: dict[str, list[Item]] = {"": []}
        for item in sorted(items, key=lambda item: item.order):
            groups.setdefault(item.heading, []).append(item)
        parts, spans = [self.wording.opening(block, is_first=is_first)], {}
        end = len(parts[0])
        for heading, group in groups.items():
            if heading:
                parts.append(self.wording.escaped(heading_line(heading)) + "\n")
                end += len(parts[-1])
            for item in group:
                spans[item.key] = end, end + len(item.text)
                parts.append(item.text + "\n")
                end += len(parts[-1])
        return "".join([*parts, self.wording.closing(block)]), spans


class _Load:
    """What has been taken so far."""

    def __init__(self, packer: Packer, block: Block, known: set[str]) -> None:
        self._packer, self._block, self.known = packer, block, known
        self.items: dict[str, Item] = {}
        self.steps: dict[int, Chosen] = {}
        self.missed: dict[str, Item] = {}
        self.spent, self.is_full = 0, False
        self._headings = {""}

    def take(self, candidates: Iterable[Item | Step], most: int | None) -> None:
        misses = 0
        for candidate in candidates:
            add = self._add_step(candidate, most) if isinstance(candidate, Step) else self._add_item(candidate, most)
            misses = 0 if add else misses + isinstance(candidate, Item)
            if misses == _MOST_MISSES:
                self.is_full = bool(self.missed)
                return

    def _add_item(self, item: Item, most: int | None) -> bool:
        wording, count = self._packer.wording, self._packer.count
        key = item.key or digest(item.heading, item.text)[:12]
        if key in self.known or not item.text:
            return True
        text = wording.escaped(item.text)
        tokens = item.tokens if item.tokens and text == item.text else 1 + count(text)
        shorter = self.items.get(key)
        if shorter and len(shorter.text) >= len(text):
            return True
        cost = tokens - (shorter.tokens if shorter else 0)
        if not self.items:
            cost += wording.frame_tokens(self._block, count, is_first=not self.known)
        if item.heading not in self._headings:
            cost += 1 + count(wording.escaped(heading_line(item.heading)))
        if most is not None and self.spent + cost > most:
            if not shorter:
                self.missed[key] = replace(item, tokens=tokens)
            return False
        self.items[key] = replace(item, text=text, tokens=tokens, key=key, score=(shorter or item).score)
        self.missed.pop(key, None)
        self._headings.add(item.heading)
        self.spent += cost
        return True

    def _add_step(self, step: Step, most: int | None) -> bool:
        new = {
            position: Chosen((0, 0), position, "", step.score, tokens, is_whole=limit is None, limit=limit)
            for position, (limit, tokens) in self._packer.step_cost(step).items()
            if position not in self.steps or tokens > self.steps[position].tokens
        }
        cost = sum(chosen.tokens - (self.steps[at].tokens if at in self.steps else 0) for at, chosen in new.items())
        if any(limit is not None and self.spent + cost > limit for limit in (most, step.within)):
            return False
        self.steps |= new
        self.spent += cost
        return True


def _chosen(item: Item, span: tuple[int, int] | None, key: str = "") -> Chosen:
    return Chosen(
        span, item.position, item.origin, round(item.score, 2), item.tokens, key, item.is_whole, None, item.source
    )
