"""Offers the old messages that the new turn is about, and only as many as it needs: they are paid for on every turn.

Need is how much of the turn asks for something, times how much better the past matches it than the window does.
"""

from collections.abc import Callable, Iterator
from itertools import islice

from policies.checkpoint import Checkpoint
from policies.items import Block, Item, Offer, day, quote
from policies.search.history import Hit, Recall, excerpt
from policies.situation import Situation
from policies.steps import opener

# Need is a share of `max_tokens`. These are the most for a follow-up and for a turn that asks nothing.
_FOLLOW_UP, _REMARK = 0.3, 0.06
_LEAST_NEED = 0.02
_STANDS_OUT = 1.3
"""How many times the median passage's score the best must have, if the window matches too."""
_USUAL_PASSAGE = 38
"""Shorter passages count as this long: the hundredth hit is no likelier to matter for being short."""
_HEADING_TOKENS = 10
_WORTH_SAYING_ONCE = 24
"""A shorter passage, such as "Yes.", means something else each time that it is said."""


def offer(situation: Situation, checkpoint: Checkpoint) -> Offer:
    recall, settings, thread = situation.recall, situation.policy.retrieval, situation.thread
    if recall is None or settings is None:
        return Offer(wanted=0, note="the history was not searched")
    if not recall.worth_searching:
        return Offer(wanted=0, note="the turn asks for nothing earlier")
    if not checkpoint.reach:
        return Offer(wanted=0, note="nothing has left the window")
    # Recalled text is gone in the next turn, and the provider's cache of the whole turn behind it goes with it.
    asked = thread[thread[-1].asked]
    if not situation.repeated and asked.total * settings.turns_in_budget > situation.budget * max(asked.turn - 1, 1):
        return Offer(wanted=0, note="turns are too long for this budget to spare their cache (turns_in_budget)")
    kept = opener(thread, checkpoint.cut)

    def has_left(hit: Hit) -> bool:
        if hit.position < checkpoint.cut:
            return kept is None or hit.position != kept.position
        return hit.position < checkpoint.stubbed and thread[hit.position].is_result

    outside, inside = _best_scores(recall, has_left)
    need, note = _need(recall, outside, inside, situation.repeated)
    if recall.rewritten:
        note += f'; searched for "{recall.query}"'
    if not need:
        return Offer(wanted=0, note=note)

    # The more a turn needs, the weaker the hits that are worth a look.
    floor = 0 if situation.repeated or recall.reranked else outside * (0.6 - 0.5 * need**0.5)
    items, wanted, headings = [], 0, {""}
    for item in islice(_items(situation, recall, has_left, floor), settings.most_passages(reranked=recall.reranked)):
        items.append(item)
        wanted += item.tokens + _HEADING_TOKENS * (item.heading not in headings)
        headings.add(item.heading)
        if max(wanted, len(items) * _USUAL_PASSAGE) >= need * settings.max_tokens:
            break
    return Offer(items, wanted, note)


def _best_scores(recall: Recall, has_left: Callable[[Hit], bool]) -> tuple[float, float]:
    """Outside the window and inside it. A score too far behind the other to matter is given as 0."""
    found = {True: 0.0, False: 0.0}
    for hit in recall.hits:
        if hit.score < found[True] * 0.6 or (found[True] and found[False]):
            break
        # The turns that lent a follow-up its subject match it by construction.
        if (left := has_left(hit)) or recall.borrowed_from is None or hit.position < recall.borrowed_from:
            found[left] = max(found[left], hit.score)
    return found[True], found[False]


def _need(recall: Recall, outside: float, inside: float, repeated: bool) -> tuple[float, str]:
    if not outside:
        return 0, "the turn is about what is in the window" if inside else "nothing earlier matches the turn"
    if repeated:
        return 1, "the question was asked before"
    if inside and outside < _STANDS_OUT * recall.typical:
        return 0, "no earlier message stands out"
    rival = inside / outside
    if recall.borrowed_from is not None:
        need = _FOLLOW_UP * recall.reach * _ramp(rival, none=1.3, full=0.9) * _ramp(outside, none=0.2, full=0.5)
        note = "a follow-up on an earlier subject"
    else:
        asked = recall.reach**1.7 * _ramp(rival, none=1.6, full=1.15)
        remarked = _REMARK * _ramp(rival, none=1, full=0.7) * _ramp(outside, none=0.8, full=1.6)
        need = max(asked, remarked)
        note = "the turn asks about something earlier" if need > 0.25 else "the turn touches on something earlier"
    if need < _LEAST_NEED:
        return 0, "the turn is about what is in the window" if rival > 0.9 else "the turn asks for nothing earlier"
    return need, note


def _ramp(value: float, *, none: float, full: float) -> float:
    """0 at `none` and 1 at `full`, in a straight line."""
    return min(max((value - none) / (full - none), 0), 1)


def _items(situation: Situation, recall: Recall, has_left: Callable[[Hit], bool], floor: float) -> Iterator[Item]:
    said: set[str] = set()
    for hit in recall.hits:
        if hit.score < floor:
            return
        if not has_left(hit):
            continue
        message = situation.thread[hit.position]
        text = quote(excerpt(message, hit.span), len)[0]
        if hit.tokens >= _WORTH_SAYING_ONCE and text in said:
            continue
        said.add(text)
        seen = situation.dates.get(message.id)
        heading = "" if seen is None else day(seen)
        order = (hit.position, hit.span[0])
        yield Item(Block.RECALLED, text, hit.tokens, order, heading, message.id, hit.position, hit.score)
