"""Passages from the operator's documents. They go beside the question and never enter the thread."""

from functools import cache

from msgspec.structs import replace

from policies.candidates import Block, Item, Offer, quote
from policies.knowledge.selection import Chooser
from policies.layers.plan_input import Situation
from policies.thread.checkpoint import Checkpoint


def offer(situation: Situation, checkpoint: Checkpoint) -> Offer:
    found, settings, count = situation.documents, situation.policy.knowledge, situation.count
    if settings is None or not (found.hits or found.unanswered):
        return Offer(note=found.note)
    chooser = Chooser(found, settings.most_passages(reranked=found.reranked), count)
    told = settings.no_match.strip() if found.unanswered else ""
    notice = [Item(Block.DOCUMENTS, *quote(told, count), origin="no_match")] if told else []

    within = cache(chooser.within)

    def fitted(room: int) -> Offer:
        items, others = within(min(room, situation.budget))
        return Offer(items or notice, note=found.note, passed=others)

    return replace(fitted(settings.max_tokens), fitted=fitted)
