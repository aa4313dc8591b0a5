"""Notes on what has left the window. They are fixed at each cut, so the prefix that holds them stays cached."""

from msgspec.structs import replace

from policies.candidates import Block, Candidates, Item, select
from policies.layers.plan_input import PlanInput
from policies.layers.transcript import shown_whole
from policies.summary.facts import facts_of
from policies.summary.record import dated, distinct, fitting, is_struck, line, ranked
from policies.thread.checkpoint import Checkpoint, Entry


def freeze(inputs: PlanInput, checkpoint: Checkpoint, room: int) -> tuple[Entry, ...]:
    """The entries for the messages before the cut, within `room` tokens, the last to go first.

    Words that the checkpoint's transcript already holds are not quoted again.
    """
    if (settings := inputs.policy.summary) is None:
        return ()
    thread, cut, shown = inputs.thread, checkpoint.cut, shown_whole(inputs, checkpoint)
    entries = [entry for m in thread[:cut] if m.position not in shown for entry in facts_of(m, settings.patterns)]
    if settings.method == "model":
        notes = (note for note in inputs.summary.entries if note.position < cut)
        entries += (replace(note, quote="") if note.position in shown else note for note in notes)
    entries = [entry for entry in entries if not is_struck(entry, thread, inputs.struck)]
    entries = distinct(sorted(entries, key=lambda entry: entry.position))
    room = min(room, settings.max_tokens)
    best = fitting(ranked(entries, settings), room, lambda entry: dated(entry, inputs.dates, inputs.count))
    # Frames and headings take room too, and the planner's own reckoning says how much.
    offered = offer(inputs, Checkpoint(entries=tuple(best)))
    kept = set(select(offered, room, inputs.count).kept)
    return tuple(entry for entry, made in zip(best, offered.items, strict=True) if made in kept)


def offer(inputs: PlanInput, checkpoint: Checkpoint) -> Candidates:
    settings, struck = inputs.policy.summary, inputs.struck
    fields = list(settings.fields) if settings else []

    def item(entry: Entry) -> Item:
        order = (fields.index(entry.field) if entry.field in fields else len(fields), entry.position)
        text = line(entry)
        return Item(Block.SUMMARY, text, entry.tokens, order, entry.field, entry.origin, entry.position, entry.weight)

    return Candidates([item(entry) for entry in checkpoint.entries if not is_struck(entry, inputs.thread, struck)])
