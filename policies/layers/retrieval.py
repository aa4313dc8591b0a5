"""Offers the old messages that the new turn is about, and only as many as the turn needs."""

from policies.checkpoint import Checkpoint
from policies.items import Block, Item, Offer, quote
from policies.search.history import excerpt
from policies.situation import Situation


def offer(situation: Situation, checkpoint: Checkpoint) -> Offer:
    recall, thread = situation.recall, situation.thread
    if recall is None:
        return Offer(wanted=0, note="not searched")
    items = [
        Item(
            Block.RECALLED,
            quote(excerpt(thread[hit.position], hit.span), situation.count, hit.tokens)[0],
            hit.tokens,
            (hit.position, hit.span[0]),
            "",
            thread[hit.position].id,
            hit.position,
            hit.score,
        )
        for hit in recall.hits
        if hit.position < checkpoint.cut
    ]
    return Offer(items, int(3000 * recall.reach))
