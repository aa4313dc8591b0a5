"""Which entries still hold, and in what order they give way when space is short."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from policies.checkpoint import Entry, Summary
from policies.memory.retraction import RETRACTS, retracted
from policies.memory.values import ESSENTIAL, INCIDENTAL
from policies.memory.words import share, terms
from policies.schema.summary import Record

PERSONAL = ("identity", "preferences")

_INCIDENTAL_KEPT = 4
_RETRACTABLE = 200
_FAVOUR = 8
"""How many tokens the fields that go last get for each one that another field gets."""


def gathered(lifted: Iterable[Entry], summary: Summary, struck: frozenset[str] = frozenset()) -> list[Entry]:
    """What holds of one thread's facts by rule and its model's entries, oldest first."""
    retired = set(summary.retired)

    def removed(entry: Entry) -> bool:
        # What the user says again after the model last looked is not what the model retired.
        return entry.key in struck or (entry.position < summary.covered and entry.key in retired)

    entries = sorted([*lifted, *summary.entries], key=lambda entry: entry.position)
    return current(entries, removed if struck or retired else None)


def current(entries: Iterable[Entry], removed: Callable[[Entry], bool] | None = None) -> list[Entry]:
    """Entries, oldest first, without repeats and without those that a later one supersedes.

    Of repeats the first stays, so saying something again changes nothing. A removed entry still supersedes, so that
    striking a new address does not bring the old one back.
    """
    live: dict[str, Entry] = {}
    on_topic: dict[str, list[Entry]] = defaultdict(list)
    holder: dict[str, Entry] = {}
    gone: dict[str, list[Entry]] = defaultdict(list)
    personal: list[Entry] = []
    words: dict[str, set[str]] = {}
    for entry in entries:
        if entry.by == "rule" and entry.topic.startswith(RETRACTS):
            holding = [old for old in personal[-_RETRACTABLE:] if live.get(wording(old)) is old]
            for old in retracted(entry, holding, words):
                gone[old.origin].append(live.pop(wording(old)))
                on_topic[old.topic] = [other for other in on_topic[old.topic] if other is not old]
                # In a profile it must come after all that it takes back, so here the last of repeats stays.
                live.pop(wording(entry), None)
        if (same := live.get(wording(entry))) and (same.speaker == "user" or entry.speaker != "user"):
            continue
        earlier = on_topic[entry.topic]
        while entry.topic and not entry.tentative and earlier and earlier[-1].origin != entry.origin:
            old = earlier.pop()
            # A second order does not erase the first: an entry stays while it alone holds an id.
            if all(id in entry.ids or holder[id] is not old for id in old.ids):
                live.pop(wording(old), None)
                gone[old.origin].append(old)
                holder.update({id: entry for id in old.ids if holder[id] is old})
            if entry.topic not in ("home", "home/han"):  # A move leaves the flat behind along with the town.
                break
        if removed and removed(entry):
            gone[entry.origin].append(entry)
            continue
        new = [id for id in entry.ids if id not in holder or holder[id].weight < entry.weight - 0.1]
        if entry.ids and not new and entry.by == "rule" and entry.field == "facts" and not entry.topic:
            entry = replace(entry, weight=min(entry.weight, 0.6 if entry.speaker == "user" else INCIDENTAL))
        holder.update(dict.fromkeys(new, entry))
        if entry.topic:
            earlier.append(entry)
        if entry.field in PERSONAL and entry.by == "rule":
            personal.append(entry)
        live[wording(entry)] = entry
    return [entry for entry in live.values() if entry.by == "rule" or not _retells(entry, gone.get(entry.origin, ()))]


def wording(entry: Entry) -> str:
    return entry.text.casefold().rstrip(".!。！")


def ranked(entries: Sequence[Entry], settings: Record) -> list[Entry]:
    """`entries`, given oldest first, with the last to go first.

    The fields take turns, and the first half of them and the user's ids get most of the turns. So none, however
    much it holds, can take all the room. Of incidental values only the newest few are worth any.
    """
    names = list(settings.fields)
    favoured = {*names[: (len(names) + 1) // 2], *(name for name in PERSONAL if name not in names), ""}
    queues: dict[str, dict[float, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        if entry.weight > INCIDENTAL:
            essential = entry.field == "facts" and entry.weight >= ESSENTIAL
            queues["" if essential else entry.field][entry.weight].append(entry)
    turns: list[tuple[float, int, Entry]] = []
    for field, by_weight in queues.items():
        place, spent = names.index(field) if field in names else len(names), 0
        for weight in sorted(by_weight, reverse=True):
            for entry in _from_both_ends(by_weight[weight]):
                turns.append(((spent + 20) / (_FAVOUR if field in favoured else 1), place, entry))
                spent += entry.tokens
    incidental = sorted((entry for entry in entries if entry.weight <= INCIDENTAL), key=lambda entry: entry.weight)
    return [turn[2] for turn in sorted(turns, key=lambda turn: turn[:2])] + incidental[: -_INCIDENTAL_KEPT - 1 : -1]


def fitting(entries: Iterable[Entry], room: int, finish: Callable[[Entry], Entry] = lambda entry: entry) -> list[Entry]:
    """Takes entries in order, passing over any that does not fit once `finish` has made it what is stored."""
    kept, misses = [], 0
    for entry in entries:
        if entry.tokens > room:
            continue
        if (entry := finish(entry)).tokens <= room:
            kept.append(entry)
            room -= entry.tokens
        elif (misses := misses + 1) > 20:
            break
    return kept


def _from_both_ends(entries: Sequence[Entry]) -> list[Entry]:
    """What opened a conversation and what was said last both matter more than what came between."""
    return [entries[n // 2 if n % 2 else -1 - n // 2] for n in range(len(entries))]


def _retells(entry: Entry, others: Sequence[Entry]) -> bool:
    return any(other.by == "rule" and share(terms(entry.text), terms(other.text)) >= 0.75 for other in others)
