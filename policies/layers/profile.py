"""What follows a user, or a project, into new sessions. Each thread's part is worked out from that thread alone."""

from collections.abc import Mapping

from msgspec.structs import replace

from policies.checkpoint import Checkpoint, Entry, Summary
from policies.items import Block, Offer
from policies.memory.facts import lift_for
from policies.memory.lines import dated, headings, item
from policies.memory.record import current, fitting, gathered, ranked, wording
from policies.messages import Thread
from policies.schema.summary import ProfileSettings
from policies.situation import Situation
from policies.steps import opener
from policies.tokens import Count


def learned(
    settings: ProfileSettings, thread: Thread, summary: Summary, dates: Mapping[str, float], count: Count
) -> tuple[Entry, ...]:
    """All that this thread adds to the profile, oldest first."""
    summary = summary if settings.method == "model" else Summary()
    summary = replace(summary, entries=tuple(entry for entry in summary.entries if _said_in(thread, entry)))
    entries = gathered(lift_for(thread, settings, count), summary)
    kept = set(fitting(ranked(entries, settings), 2 * settings.max_tokens))
    return tuple(dated(entry, dates, count) for entry in entries if entry in kept)


def offer(situation: Situation, checkpoint: Checkpoint) -> Offer:
    """Leaves out what the thread itself shows, so that what it adds to the profile does not change its own prefix."""
    if (settings := situation.policy.profile) is None:
        return Offer()
    thread, struck = situation.thread, situation.struck
    summarised, kept_opener = set(map(wording, checkpoint.entries)), opener(thread, checkpoint.cut)

    def shown(entry: Entry) -> bool:
        in_window = entry.position >= checkpoint.cut or (kept_opener is not None and kept_opener.id == entry.origin)
        return (in_window and _said_in(thread, entry)) or wording(entry) in summarised

    holding = current(situation.profile, (lambda entry: entry.key in struck) if struck else None)
    entries = [entry for entry in holding if not shown(entry)]
    fields, age = headings(settings), {entry.text: n - len(entries) for n, entry in enumerate(entries)}
    # Negative times put what other conversations asked for before what this one has, which overrides it.
    best = fitting(ranked(entries, settings), settings.max_tokens)
    return Offer([item(entry, Block.PROFILE, fields, age[entry.text], None) for entry in best])


def _said_in(thread: Thread, entry: Entry) -> bool:
    return entry.position < len(thread) and thread[entry.position].id == entry.origin
