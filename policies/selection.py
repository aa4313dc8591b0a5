"""Takes from an offer what fits, paying for the frames and headings that the items will stand under."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from policies.items import Block, Item, Offer, quote
from policies.tokens import Count

_SMALLEST_ITEM = 8


class Selection(Struct, frozen=True):
    offer: Offer
    kept: Sequence[Item]
    tokens: int
    allowed: int | None


def select(offer: Offer, allowed: int | None, count: Count) -> Selection:
    if offer.fitted and allowed is not None:
        offer = replace(offer.fitted(allowed), fitted=offer.fitted)
    kept: list[Item] = []
    spent = 0
    paid: set[tuple[Block, str]] = set()
    frames: dict[tuple[Block, str], int] = {}
    for item in offer.items:
        if allowed is not None and allowed - spent < _SMALLEST_ITEM:
            break
        cost, under = item.tokens, (item.block, item.heading)
        if under not in paid:
            if item.heading:
                if under not in frames:
                    frames[under] = quote(heading_line(item.heading), count)[1]
                cost += frames[under]
            if (item.block, "") not in paid:
                cost += frame_tokens(item.block, count)
        if allowed is None or spent + cost <= allowed:
            kept.append(item)
            spent += cost
            paid.update((under, (item.block, "")))
    return Selection(offer, kept, spent, allowed)


def heading_line(heading: str) -> str:
    return f"[{heading}]"


@lru_cache(maxsize=64)
def frame_tokens(block: Block, count: Count) -> int:
    return count(block.opening) + count(block.closing) + 1
