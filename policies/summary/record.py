"""How entries read to the model, and the order in which they give way when space is short."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from policies.candidates import day, quote
from policies.schema.summary import Record
from policies.summary.values import ESSENTIAL, INCIDENTAL
from policies.text.tokens import Count
from policies.thread.checkpoint import Entry, key_of
from policies.thread.messages import Thread

PERSONAL = ("identity", "preferences")
"""Only the user's own words may fill or empty these fields."""

_LESSER_KEPT = 6
_FAVOUR = 3
"""How many tokens the fields that go last get for each one that another field gets."""
_USUAL_TOKENS = 20


def distinct(entries: Iterable[Entry]) -> list[Entry]:
    """Entries, oldest first, without repeats. A sentence that only mentions a known id again ranks lower."""
    kept: dict[tuple[str, str, str], Entry] = {}
    weights: dict[str, float] = {}
    for entry in entries:
        if entry.ids and all(weights.get(id, 0) >= entry.weight - 0.1 for id in entry.ids):
            entry = replace(entry, weight=min(entry.weight, 0.6 if entry.speaker == "user" else INCIDENTAL))
        weights |= {id: max(entry.weight, weights.get(id, 0)) for id in entry.ids}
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
    """`entries`, given oldest first, with the last to go first.

    The fields take turns, and the first half of them and the user's ids get most of the turns. So none, however
    much it holds, can take all the room. Of amounts and dates, only the few that rank highest get any.
    """
    names = list(settings.fields)
    favoured = {*names[: (len(names) + 1) // 2], *(name for name in PERSONAL if name not in names), ""}
    queues: dict[str, dict[float, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    lesser = [entry for entry in entries if entry.by == "rule" and not entry.pattern and entry.weight < ESSENTIAL]
    for entry in entries:
        if entry.by == "model" or entry.pattern or entry.weight >= ESSENTIAL:
            queue = queues["" if entry.by == "rule" and entry.field == "facts" else entry.field]
            # What the operator's patterns ask for comes before what the rules have found by themselves.
            queue[entry.weight + bool(entry.pattern)].append(entry)
    turns: list[tuple[float, int, Entry]] = []
    for field, by_weight in queues.items():
        place, spent = names.index(field) if field in names else len(names), 0
        for weight in sorted(by_weight, reverse=True):
            for entry in _from_both_ends(by_weight[weight]):
                turns.append(((spent + _USUAL_TOKENS) / (_FAVOUR if field in favoured else 1), place, entry))
                spent += entry.tokens or _USUAL_TOKENS
    lesser = sorted((entry for entry in lesser if entry.weight > INCIDENTAL), key=lambda entry: entry.weight)
    return [turn[2] for turn in sorted(turns, key=lambda turn: turn[:2])] + lesser[: -_LESSER_KEPT - 1 : -1]


def fitting(entries: Iterable[Entry], room: int, finish: Callable[[Entry], Entry] = lambda entry: entry) -> list[Entry]:
    """Takes entries in order, passing over any that does not fit once `finish` has priced it."""
    kept, misses = [], 0
    for entry in map(finish, entries):
        if entry.tokens <= room:
            kept.append(entry)
            room -= entry.tokens
        elif (misses := misses + 1) > 20:
            break
    return kept


def _from_both_ends(entries: Sequence[Entry]) -> list[Entry]:
    """What opened a conversation and what was said last both matter more than what came between."""
    return [entries[n // 2 if n % 2 else -1 - n // 2] for n in range(len(entries))]


def line(entry: Entry) -> str:
    """One line, so that no text can pose as a heading or as another entry.

    A note is followed by the words that it rests on, so that the reader can see if it has them wrong.
    """
    when = "" if entry.said_at is None else f"{day(entry.said_at)} "
    who = " ".join(filter(None, [entry.speaker, entry.name, entry.pattern and f"({entry.pattern})"]))
    if entry.by == "rule":
        text = f"{who}: {entry.text}"
    elif entry.text in entry.quote:
        text = f"{who}: {entry.quote}"
    else:
        text = f'{entry.text} ({who}: "{entry.quote}")' if entry.quote else f"{entry.text} (from {who})"
    return quote(f"- {when}{' '.join(text.split())}", len)[0]


def priced(entry: Entry, count: Count) -> Entry:
    return replace(entry, tokens=1 + count(line(entry)))


def dated(entry: Entry, dates: Mapping[str, float], count: Count) -> Entry:
    return priced(replace(entry, said_at=dates.get(entry.origin, entry.said_at)), count)
