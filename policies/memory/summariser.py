"""Merges a model's reply to one piece into the summary, by code.

An entry that the reply does not mention stays as it is, so nothing is paraphrased again and again.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from policies.checkpoint import Entry, Summary
from policies.memory.facts import lift_for
from policies.memory.grounding import grounded, ids_in, sources, superseded
from policies.memory.lines import priced
from policies.memory.prompt import Piece
from policies.memory.record import PERSONAL, current, fitting, ranked
from policies.memory.reply import changes
from policies.memory.words import figures, share, terms
from policies.messages import Thread
from policies.schema.summary import ProfileSettings, Record
from policies.tokens import Count

_MOST_RETIRED = 1_000


def absorb(settings: Record, thread: Thread, summary: Summary, piece: Piece, reply: str, count: Count) -> Summary:
    """Changes that fail a check are left out and the rest apply. Raises UnusableReply if none can be read."""
    asked = changes(reply, settings.fields)
    messages = thread[summary.covered : piece.covered]
    run = sources(list(zip(messages, piece.shown, strict=True)))
    lifted = lift_for(messages, settings, count)
    seen = [*(source.text for source in run), *(entry.text for entry in piece.handles.values())]
    known = figures(" ".join(id for text in seen for id in ids_in(text)))
    fields = {name.casefold(): name for name in settings.fields}
    profile = isinstance(settings, ProfileSettings)

    entries = list(summary.entries)
    said_again = {entry.key for entry in lifted}
    retired = [key for key in summary.retired if key not in said_again]
    for change in asked:
        old, field = piece.handles.get(change.removes), fields.get(change.field)
        new = grounded(replace(change, field=field), run, old, known) if field else None
        if new and profile and new.speaker not in ("user", "assistant"):
            new = None
        # A rewrite that fell back on the message's own words no longer holds what the old entry said.
        whole = new is not None and (new.depth > 0 or new.text == change.text)
        if old and (new or not change.text) and superseded(old, run, new if whole else None):
            entries = [entry for entry in entries if (entry.key, entry.origin) != (old.key, old.origin)]
            retired += [old.key] if old.by == "rule" else []
        if new and not _repeats(new, entries, [entry for entry in lifted if entry.key not in retired]):
            topic = f"{new.field}/{change.topic}" if profile and change.topic and new.field not in PERSONAL else ""
            entries.append(priced(replace(new, topic=topic), count))

    entries = current(sorted(entries, key=lambda entry: entry.position))
    kept = set(fitting(ranked(entries, settings), 2 * settings.max_tokens))
    return Summary(
        thread[piece.covered - 1].id if piece.covered else "",
        piece.covered,
        tuple(entry for entry in entries if entry in kept),
        tuple(dict.fromkeys(retired))[-_MOST_RETIRED:],
    )


def _repeats(new: Entry, entries: Sequence[Entry], lifted: Sequence[Entry]) -> bool:
    """Whether the record says it already. A task or a decision says more than the bare fact that it mentions."""
    claimed = terms(new.text)
    if any(other.field == new.field and claimed == terms(other.text) for other in entries):
        return True
    exact = " ".join(entry.text for entry in lifted if entry.origin == new.origin and entry.weight >= new.weight)
    return new.field in (*PERSONAL, "facts") and share(claimed - terms("name 名字 姓名"), terms(exact)) >= 0.75
