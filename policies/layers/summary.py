"""The record of what has left the window."""

from policies.checkpoint import Checkpoint, Entry
from policies.items import Block, Item, Offer, quote
from policies.memory.facts import lift
from policies.situation import Situation


def freeze(situation: Situation, cut: int, room: int) -> tuple[Entry, ...]:
    if (settings := situation.policy.summary) is None:
        return ()
    lifted = [entry for message in situation.thread[:cut] for entry in lift(message, settings, situation.count)]
    kept, room = [], room - 60
    for entry in (*lifted, *situation.summary.entries):
        if entry.position < cut and entry.key not in situation.struck and entry.tokens <= room:
            kept.append(entry)
            room -= entry.tokens
    return tuple(kept)


def offer(situation: Situation, checkpoint: Checkpoint) -> Offer:
    return Offer(
        [
            Item(Block.STANDING if e.standing else Block.SUMMARY, quote(e.text, len)[0], e.tokens, (e.position,))
            for e in checkpoint.entries
            if e.key not in situation.struck
        ]
    )
