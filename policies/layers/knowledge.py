"""Passages from the operator's documents. They go beside the question and never enter the thread."""

from policies.checkpoint import Checkpoint
from policies.items import Offer
from policies.situation import Situation


def offer(situation: Situation, checkpoint: Checkpoint) -> Offer:
    return situation.documents
