"""The record of what has left the window. It is fixed at each cut, so the prefix that holds it stays cached."""

from msgspec.structs import replace

from policies.checkpoint import Checkpoint, Entry, Summary
from policies.items import Block, Offer
from policies.memory.facts import lift_all
from policies.memory.lines import dated, headings, item
from policies.memory.record import fitting, gathered, ranked
from policies.selection import select
from policies.situation import Situation


def freeze(situation: Situation, cut: int, room: int) -> tuple[Entry, ...]:
    """The entries that stand in for the first `cut` messages within `room` tokens, the last to go first."""
    if (settings := situation.policy.summary) is None:
        return ()
    summary = situation.summary if settings.method == "model" else Summary()
    summary = replace(summary, entries=tuple(entry for entry in summary.entries if entry.position < cut))
    entries = gathered(lift_all(situation.thread[:cut], settings, situation.count), summary, situation.struck)
    room = min(room, settings.max_tokens)
    best = fitting(ranked(entries, settings), room, lambda entry: dated(entry, situation.dates, situation.count))
    # Frames and headings take room too, and the planner's own reckoning says how much.
    offered = offer(situation, Checkpoint(entries=tuple(best)))
    kept = set(select(offered, room, situation.count).kept)
    return tuple(entry for entry, made in zip(best, offered.items, strict=True) if made in kept)


def offer(situation: Situation, checkpoint: Checkpoint) -> Offer:
    fields, struck = headings(situation.policy.summary), situation.struck
    kept = [entry for entry in checkpoint.entries if not (struck and entry.key in struck)]
    return Offer([item(entry, Block.SUMMARY, fields, entry.position, entry.position) for entry in kept])
