"""What follows a user, or a project, into new sessions. Each session gives its own part."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from policies.candidates import Item, Offer, source_of
from policies.layers.base import Context, Layer, Sources
from policies.schema.summary import ProfileSettings
from policies.summary.facts import declaration_in, facts_of
from policies.summary.record import dated, distinct, fitting, is_struck, line, ranked, said_in
from policies.text.blocks import Block
from policies.text.tokens import Count
from policies.thread.checkpoint import Entry, Summary
from policies.thread.messages import Message, Thread

Parts = Mapping[str, tuple[float, tuple[Entry, ...]]]
"""By session: when it last changed its part of a profile, and that part."""
MOST_PARTS = 100
"""A profile with more is cleared of those that it has no use for."""
_RESERVE = 3
"""It then keeps entries for this many times what it may send."""


class Profile(Layer[ProfileSettings]):
    block = Block("profile", "From other conversations, oldest first. Later entries override earlier ones:")

    async def gather(self, context: Context, sources: Sources) -> Sequence[Entry]:
        return await sources.profile()

    def offer(self, context: Context) -> Offer:
        """Leaves out what the thread itself shows, so that what it adds to the profile does not change its prefix."""
        thread, keys = context.thread, {item.key for section in context.sections for item in section.items}

        def is_shown(entry: Entry) -> bool:
            is_sent = entry.position >= context.cut or entry.position in context.shown_whole
            return not entry.removes and ((is_sent and said_in(thread, entry)) or entry.key in keys)

        entries = current(entry for entry in context.gathered or () if not is_shown(entry))
        age = {(entry.origin, entry.text): n for n, entry in enumerate(entries)}
        best = ranked([e for e in entries if not is_struck(e, thread, context.request.struck)], self.settings)
        return Offer(
            Item(
                line(e, context.wording),
                order=(age[e.origin, e.text],),
                origin=e.origin,
                score=e.weight,
                source=e.session and source_of(e.session, e.origin),
            )
            for e in best
        )


def learned(
    settings: ProfileSettings, thread: Thread, summary: Summary, dates: Mapping[str, float], count: Count
) -> tuple[Entry, ...]:
    """All that this thread adds to the profile, oldest first. Rules stand in for what the model has not read."""
    summary = summary if settings.method == "model" else Summary()
    entries = [entry for entry in summary.entries if said_in(thread, entry)]
    for message in thread if settings.patterns else thread[summary.covered :]:
        if message.opens_turn:
            entries += _by_rule(settings, message, summary.covered)
    entries.sort(key=lambda entry: entry.position)
    best = ranked(distinct(entry for entry in entries if entry.text), settings)
    kept = fitting(best, 2 * settings.max_tokens, lambda entry: dated(entry, dates, count))
    removals = (dated(entry, dates, count) for entry in entries if entry.removes)
    return tuple(sorted([*removals, *kept], key=lambda entry: entry.position))


def in_order(parts: Parts) -> list[Entry]:
    """The entries of all the parts, oldest first, each with its session."""
    each = [(e.said_at or at, replace(e, session=session)) for session, (at, entries) in parts.items() for e in entries]
    return [entry for _, entry in sorted(each, key=lambda pair: pair[0])]


def current(entries: Iterable[Entry]) -> list[Entry]:
    """Of all the sessions' entries, oldest first, those that the model has not since replaced or removed."""
    holding: list[Entry] = []
    removed: set[str] = set()
    latest: dict[str, str] = {}
    for entry in reversed(list(entries)):
        if entry.removes:
            removed.add(entry.removes)
            continue
        is_replaced = latest.get(entry.topic, entry.origin) != entry.origin
        if entry.topic and entry.by == "model":
            # Where two later messages speak of a topic, at least one of them is not an earlier entry's own.
            latest[entry.topic] = "" if is_replaced else entry.origin
        if not (is_replaced or (removed and entry.key in removed)):
            holding.append(entry)
    return distinct(reversed(holding))


def surplus(parts: Parts, settings: ProfileSettings) -> list[str]:
    """The sessions whose parts hold none of the most important entries, and replace none of those that stay."""
    entries = in_order(parts)
    best = fitting(ranked(current(entries), settings), _RESERVE * settings.max_tokens)
    kept = {entry.session for entry in best}
    latest = {entry.topic: entry.session for entry in entries if entry.topic}
    while more := {latest[e.topic] for e in entries if e.topic and e.session in kept} - kept:
        kept |= more
    return [session for session in parts if session not in kept]


def _by_rule(settings: ProfileSettings, message: Message, covered: int) -> list[Entry]:
    entries = (
        [e for e in facts_of(message, settings.patterns) if e.pattern and e.speaker == "user"]
        if settings.patterns
        else []
    )
    declared = message.derived("declaration", lambda: declaration_in(message)) if message.position >= covered else None
    # What several people share, such as a project, learns who one of them is only if it has a field for that.
    if declared and (settings.scope.lower() == "x-user-id" or declared.field in settings.fields):
        entries.append(declared)
    return entries
