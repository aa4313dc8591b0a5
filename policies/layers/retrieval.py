"""Offers the old messages that the new turn is about, and only as many as it needs: they are paid for on every turn.

Need is how much of the turn asks for something, times how much better the past matches it than the window does.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice, takewhile

from policies.candidates import Candidates, Item
from policies.layers.plan_input import PlanInput
from policies.layers.quotations import Quotations
from policies.layers.space import space_for
from policies.layers.transcript import shown_whole
from policies.layers.window import kept_before
from policies.retrieval.index import Hit, Recall
from policies.text.reasons import Reason, because
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import Message
from policies.thread.steps import step_of

# Need is a share of the layer's cap. These are the most for a follow-up and for a turn that asks nothing.
_FOLLOW_UP, _REMARK = 0.3, 0.06
_FEW_WORDS, _MANY_WORDS, _SELF_CONTAINED = 12, 19, 0.15
"""A question of many words brings most of its own context, so its need falls from all of the cap to this much."""
_LEAST_NEED = 0.02
_STANDS_OUT = 1.3
"""How many times the median passage's score the best must have, if the window matches too."""
_SUBJECT_STANDS_OUT, _SUBJECT_SCORE = 1.5, 0.8
"""A turn is about an old one if that scores this many times as much as any other, and at least this much."""
_LONG_REPLY, _WHOLE = 160, 0.25
"""A message of several passages is quoted whole if it takes no more than this much of the room."""
_HITS_COMPARED = 200
_LEAST_ROOM = 200
"""Enough for one passage in its block."""


def offer(inputs: PlanInput, checkpoint: Checkpoint) -> Candidates:
    recall, settings, thread = inputs.recall, inputs.policy.retrieval, inputs.thread
    if recall is None or settings is None:
        return Candidates(note=because("history_not_searched"))
    if not recall.worth_searching:
        return Candidates(note=because("asks_nothing"))
    if not checkpoint.reach:
        return Candidates(note=because("nothing_left"))
    # Recalled text is gone in the next turn, and the provider's cache of the whole turn behind it goes with it.
    asked = thread[thread[-1].asked]
    if not inputs.repeated and asked.total * settings.turns_in_budget > inputs.budget * max(asked.turn - 1, 1):
        return Candidates(note=because("turns_too_long"))
    kept = kept_before(inputs, checkpoint.cut)

    def has_left(hit: Hit) -> bool:
        if hit.position < checkpoint.cut:
            return hit.position not in kept
        return hit.position < checkpoint.stubbed and thread[hit.position].is_result

    outside, inside = _best_scores(recall, has_left)
    need, note = _need(recall, outside, inside, inputs.repeated)
    if recall.rewritten:
        note = because("searched_for", note, recall.query)
    if not need:
        return Candidates(note=note)

    # The more a turn needs, the weaker the hits that are worth a look.
    floor = 0 if inputs.repeated or recall.reranked else outside * (0.6 - 0.5 * need**0.5)
    space, shown = space_for(inputs), kept | shown_whole(inputs, checkpoint)
    limit, most = int(need * space.cap("retrieval")), settings.most_passages(reranked=recall.reranked)
    left = (hit for hit in takewhile(lambda hit: hit.score >= floor, recall.hits) if has_left(hit))
    best = next(left)
    subject = _exchange(inputs, best, checkpoint.cut, shown)
    insists = 0
    if need > _REMARK and not most and _is_subject(recall, best, inputs):
        insists = min(sum(message.tokens + 32 for message in subject) + 64, settings.max_tokens or space.free)
    limit = max(limit, insists, _LEAST_ROOM)
    # While the transcript lacks some of the user's own words, those come before whole replies.
    lacking = thread[checkpoint.cut].turn - 1 - len(shown)
    whole = _WHOLE if lacking <= 0 else _WHOLE / 3

    @cache
    def quoted(room: int) -> Sequence[Item]:
        quotations = Quotations(inputs, room, most)
        for message in subject if insists else ():
            quotations.add_whole(message, best.score)
        for hit in filter(has_left, takewhile(lambda hit: hit.score >= floor, recall.hits)):
            if quotations.is_full:
                break
            for message in _exchange(inputs, hit, checkpoint.cut, shown) if quotations.has_room_for_replies else ():
                if _LONG_REPLY < message.tokens <= whole * room:
                    quotations.add_whole(message, hit.score)
            if hit.position not in shown:
                quotations.add(hit)
        for message in subject if insists else ():
            quotations.add_opening(message, best.score)
        return quotations.items()

    def fitted(room: int) -> Candidates:
        items = quoted(min(room, limit))
        positions = {item.position for item in items}
        return Candidates(
            items, note, [item for item in quoted(limit) if item.position not in positions], None, insists
        )

    if not quoted(limit) and best.position in shown:
        return Candidates(note=because("in_transcript"))
    return Candidates(quoted(limit), note, (), fitted, insists)


def _exchange(inputs: PlanInput, hit: Hit, cut: int, shown: set[int]) -> list[Message]:
    """The hit's message, and the question or reply that goes with it: a reply is asked for in its question's words."""
    thread, message = inputs.thread, inputs.thread[hit.position]
    other = hit.position + 1 if message.opens_turn else step_of(thread, hit.position).start - 1
    if message.opens_turn and other < cut and thread[other].role == "assistant":
        # A reply may begin with its reasoning, in an item of its own.
        other = next((at for at in step_of(thread, other) if thread[at].text or thread[at].calls), other)
    pair = sorted((hit.position, other))
    is_pair = pair[0] >= 0 and pair[1] < cut and thread[pair[0]].opens_turn and not thread[pair[1]].calls
    is_pair = is_pair and not message.is_result
    return [thread[at] for at in (hit.position, other)[: 1 + is_pair] if at not in shown]


def _is_subject(recall: Recall, best: Hit, inputs: PlanInput) -> bool:
    thread = inputs.thread
    others = (
        hit for hit in islice(recall.hits, _HITS_COMPARED) if thread[hit.position].turn != thread[best.position].turn
    )
    if recall.borrowed_from is not None:
        others = (hit for hit in others if hit.position < recall.borrowed_from)
    rival = next((hit.score for hit in others), 0)
    return best.score >= max(_SUBJECT_SCORE, _SUBJECT_STANDS_OUT * rival)


def _best_scores(recall: Recall, has_left: Callable[[Hit], bool]) -> tuple[float, float]:
    """Outside the window and inside it. A score too far behind the other to matter is given as 0."""
    outside = inside = 0.0
    for hit in recall.hits:
        if hit.score < outside * 0.6 or (outside and inside):
            break
        if has_left(hit):
            outside = outside or hit.score
        # The turns that lent a follow-up its subject match it by construction.
        elif recall.borrowed_from is None or hit.position < recall.borrowed_from:
            inside = inside or hit.score
    return outside, inside


def _need(recall: Recall, outside: float, inside: float, repeated: bool) -> tuple[float, Reason]:
    if not outside:
        return 0, because("about_window") if inside else because("no_match")
    if repeated:
        return 1, because("asked_before")
    if inside and outside < _STANDS_OUT * recall.typical:
        return 0, because("none_stands_out")
    rival = inside / outside
    if recall.borrowed_from is not None:
        need = _FOLLOW_UP * recall.reach * _ramp(rival, none=1.3, full=0.9) * _ramp(outside, none=0.2, full=0.5)
        note = because("follow_up")
    else:
        lacks_context = max(_SELF_CONTAINED, _ramp(recall.words, none=_MANY_WORDS, full=_FEW_WORDS))
        asked = recall.reach**1.7 * lacks_context * _ramp(rival, none=1.6, full=1.15)
        remarked = _REMARK * _ramp(rival, none=1, full=0.7) * _ramp(outside, none=0.8, full=1.6)
        need = max(asked, remarked)
        note = because("asks_about_past") if need > 0.25 else because("touches_past")
    if need < _LEAST_NEED:
        return 0, because("about_window") if rival > 0.9 else because("asks_nothing")
    return need, note


def _ramp(value: float, *, none: float, full: float) -> float:
    """0 at `none` and 1 at `full`, in a straight line."""
    return min(max((value - none) / (full - none), 0), 1)
