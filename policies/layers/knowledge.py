"""Passages from the operator's documents. They go beside the question and never enter the thread."""

from functools import cache

from msgspec.structs import replace

from policies.candidates import Block, Candidates, Item, quote
from policies.knowledge.selection import Chooser
from policies.layers.plan_input import PlanInput
from policies.thread.checkpoint import Checkpoint


def offer(inputs: PlanInput, checkpoint: Checkpoint) -> Candidates:
    found, settings, count = inputs.documents, inputs.policy.knowledge, inputs.count
    if settings is None or not (found.hits or found.unanswered):
        return Candidates(note=found.note)
    chooser = Chooser(found, settings.most_passages(reranked=found.reranked), count)
    told = settings.no_match.strip() if found.unanswered else ""
    notice = [Item(Block.DOCUMENTS, *quote(told, count), origin="no_match")] if told else []

    within = cache(chooser.within)

    def fitted(room: int) -> Candidates:
        items, others = within(min(room, inputs.budget))
        return Candidates(items or notice, note=found.note, passed=others)

    return replace(fitted(settings.max_tokens), fitted=fitted)
