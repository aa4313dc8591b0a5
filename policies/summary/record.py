"""How entries read to the model, and which of them are kept when space is short."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from policies.schema.summary import Record
from policies.text.blocks import Wording
from policies.text.tokens import Count
from policies.thread.checkpoint import Entry, key_of
from policies.thread.messages import Thread

PERSONAL = ("identity", "preferences")
"""Only the user's own words may fill or empty these fields."""

_REPEAT_WEIGHT = 0.3
_FAVOUR = 3
"""How many tokens an important field gets for each token that another field gets."""
_USUAL_TOKENS = 20
_PLAIN = Wording()
_MATCHES = ""
"""In ranking, the matches of patterns count as a field of this name."""


def distinct(entries: Iterable[Entry]) -> list[Entry]:
    """Entries, oldest first, without repeats. A sentence that only repeats a pattern's earlier match ranks lower."""
    kept: dict[tuple[str, str, str], Entry] = {}
    best_weight: dict[str, float] = {}
    for entry in entries:
        if entry.ids and all(best_weight.get(id, 0) >= entry.weight for id in entry.ids):
            entry = replace(entry, weight=_REPEAT_WEIGHT)
        best_weight |= {id: max(entry.weight, best_weight.get(id, 0)) for id in entry.ids}
        # Later entries override earlier ones, so a repeat takes the later place: "French", "German", "French".
        earlier = kept.pop(key := (entry.speaker, entry.name, wording(entry)), entry)
        kept[key] = replace(entry, weight=earlier.weight) if earlier.weight > entry.weight else entry
    return list(kept.values())


def said_in(thread: Thread, entry: Entry) -> bool:
    return entry.position < len(thread) and thread[entry.position].id == entry.origin


def is_struck(entry: Entry, thread: Thread, struck: Collection[str]) -> bool:
    """Whether an operator has struck the entry, or the whole message that it came from."""
    if not struck:
        return False
    return entry.key in struck or (said_in(thread, entry) and key_of(thread[entry.position].said, entry.name) in struck)


def wording(entry: Entry) -> str:
    return entry.text.casefold().rstrip(".!。！")


def ranked(entries: Sequence[Entry], settings: Record) -> list[Entry]:
    """Takes `entries` oldest first, and returns them most important first.

    The fields take turns, so that none can fill all the room. The first half of the fields, and the matches of the
    operator's patterns, get more turns than the rest.
    """
    names = list(settings.fields)
    favoured = {*names[: (len(names) + 1) // 2], *(name for name in PERSONAL if name not in names), _MATCHES}
    queues: dict[str, dict[float, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        queues[_MATCHES if entry.pattern else entry.field][entry.weight].append(entry)
    turns: list[tuple[float, int, Entry]] = []
    for field, by_weight in queues.items():
        place, spent = names.index(field) if field in names else len(names), 0
        for weight in sorted(by_weight, reverse=True):
            for entry in _from_both_ends(by_weight[weight]):
                turns.append(((spent + _USUAL_TOKENS) / (_FAVOUR if field in favoured else 1), place, entry))
                spent += entry.tokens or _USUAL_TOKENS
    return [turn[2] for turn in sorted(turns, key=lambda turn: turn[:2])]


def fitting(entries: Iterable[Entry], room: int, finish: Callable[[Entry], Entry] = lambda entry: entry) -> list[Entry]:
    """Takes entries in order, and skips any that does not fit. `finish` first works out an entry's tokens."""
    kept, misses = [], 0
    for entry in map(finish, entries):
        if entry.tokens <= room:
            kept.append(entry)
            room -= entry.tokens
        elif (misses := misses + 1) > 20:
            break
    return kept


def _from_both_ends(entries: Sequence[Entry]) -> list[Entry]:
    """Last, first, second last, and so on. The two ends of a conversation matter more than its middle."""
    return [entries[n // 2 if n % 2 else -1 - n // 2] for n in range(len(entries))]


def line(entry: Entry, wording: Wording = _PLAIN) -> str:
    """One line, so that no text can pose as a heading or as another entry.

    A note is followed by the words that it rests on, so that the reader can see if it has them wrong.
    """
    when = "" if entry.said_at is None else f"{wording.day(entry.said_at)} "
    who = " ".join(filter(None, [entry.speaker, entry.name, entry.pattern and f"({entry.pattern})"]))
    if entry.by == "rule":
        text = f"{who}: {entry.text}"
    elif entry.text in entry.quote:
        text = f"{who}: {entry.quote}"
    else:
        text = f'{entry.text} ({who}: "{entry.quote}")' if entry.quote else f"{entry.text} (from {who})"
    return f"- {when}{' '.join(text.split())}"


def priced(entry: Entry, count: Count) -> Entry:
    return replace(entry, tokens=1 + count(line(entry)))


def dated(entry: Entry, dates: Mapping[str, float], count: Count) -> Entry:
    return priced(replace(entry, said_at=dates.get(entry.origin, entry.said_at)), count)
