"""Merges a model's reply to one piece into the summary, by code.

An entry that the reply does not mention stays as it is, so nothing is paraphrased again and again.
"""

from msgspec.structs import replace

from policies.schema.summary import ProfileSettings, Record
from policies.summary.checks import figures, is_supported, source_of
from policies.summary.prompt import Piece
from policies.summary.record import PERSONAL, distinct, fitting, priced, ranked
from policies.summary.reply import Change, changes
from policies.text.tokens import Count
from policies.thread.checkpoint import Correction, Entry, Summary
from policies.thread.messages import Thread

_MOST_CORRECTIONS = 50
_UNTRUSTED = ("tool", "document")
_READ = 20_000


def absorb(settings: Record, thread: Thread, summary: Summary, piece: Piece, reply: str, count: Count) -> Summary:
    """Changes that fail a check are left out and the rest apply. Raises UnusableReply if none can be read."""
    run = thread[summary.covered : piece.covered]
    entries, corrections = list(summary.entries), list(summary.corrections)
    for change in changes(reply, settings.fields):
        if (source := source_of(change, run)) is None:
            continue
        old = piece.handles.get(change.removes)
        new = _note(settings, thread, piece, change, source, old)
        if old and (new or not change.text) and _may_remove(source, old):
            if old in entries:
                entries.remove(old)
                if old.quote and not (new and old.quote in new.quote):
                    corrections.append(Correction(old.position, old.quote, replace(source, text=source.quote)))
            elif old not in summary.entries:
                entries.append(replace(source, quote="", removes=old.key))
        if new:
            entries.append(priced(new, count))

    notes = distinct(sorted((entry for entry in entries if entry.text), key=lambda entry: entry.position))
    kept = set(fitting(ranked(notes, settings), 2 * settings.max_tokens))
    return Summary(
        anchor=thread[piece.covered - 1].id if piece.covered else "",
        covered=piece.covered,
        entries=(*(entry for entry in entries if entry.removes), *(note for note in notes if note in kept)),
        corrections=tuple(corrections[-_MOST_CORRECTIONS:]),
    )


def _note(
    settings: Record, thread: Thread, piece: Piece, change: Change, source: Entry, old: Entry | None
) -> Entry | None:
    field = next((name for name in settings.fields if name.casefold() == change.field), None)
    profile = isinstance(settings, ProfileSettings)
    if field is None or (source.speaker != "user" and field in PERSONAL) or (profile and source.speaker in _UNTRUSTED):
        return None
    # "Yes, the second one" means what it answers, and a tool's result means what its call asked for.
    before = next((m for m in reversed(thread[: source.position]) if not m.is_result), None)
    texts = (message.full_text for message in (thread[source.position], before) if message)
    nearby = [*(text if len(text) <= 2 * _READ else f"{text[:_READ]}\n{text[-_READ:]}" for text in texts), source.quote]
    if not is_supported(change.text, "\n".join([*nearby, old.text if old else ""]), piece.material):
        return None
    topic = f"{field}/{change.topic}" if profile and change.topic and field not in PERSONAL else ""
    # What a tool or a document says is something that was read. It cannot set a goal or a task.
    return replace(source, field="facts" if source.speaker in _UNTRUSTED else field, text=change.text, topic=topic)


def _may_remove(source: Entry, old: Entry) -> bool:
    """The user may take anything back. The assistant may not change who the user is, nor a tool what the work is."""
    if source.speaker == "user":
        return old.field not in PERSONAL or old.name in ("", source.name)
    # "Order B3002 has been refunded" does not finish the task about A2001.
    about, named = ({id for id in figures(text) if not id[0].isdigit()} for text in (old.text, source.quote))
    if about and named and about.isdisjoint(named):
        return False
    if source.speaker == "assistant":
        return old.field not in PERSONAL
    return old.speaker == source.speaker or (source.speaker == "tool" and old.field == "tasks")
