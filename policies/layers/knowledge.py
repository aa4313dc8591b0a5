"""Passages from the operator's documents. A small collection is sent whole, in the cached prefix."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from msgspec.structs import replace

from policies.candidates import Block, Candidates, Item, Selection, quote, select
from policies.knowledge.index import CollectionIndex
from policies.knowledge.selection import Chooser
from policies.layers.plan_input import PlanInput
from policies.layers.space import space_for
from policies.text.tokens import Count
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import question

_OTHER_WORDS = (
    "A search for this message's words found no passage. If it asks something that the documents may answer in other "
    "words, do not say that they do not. Ask the user to put it another way."
)


def whole_collections(inputs: PlanInput, shelves: Mapping[str, CollectionIndex]) -> dict[str, Sequence[Item]]:
    """Those that fit the layer's share, the smallest first. They take at most half of it if others must be searched."""
    settings, thread = inputs.policy.knowledge, inputs.thread
    if settings is None or not settings.whole or settings.passages or not thread:
        return {}
    space = space_for(inputs)
    room = space.assured("knowledge") if "max_tokens" in settings.model_fields_set else space.share("knowledge")
    # They are never cut, so they must leave room for what the turn itself has brought.
    if (asked := question(thread)) and asked.position not in inputs.brought:
        room = min(room, space.free - asked.tokens)
    small = {name: shelf for name, shelf in shelves.items() if 0 < len(shelf) <= room and shelf.tokens <= 2 * room}
    written = {name: _written(name * (len(shelves) > 1), shelf, inputs.count) for name, shelf in small.items()}
    if len(written) < len(shelves) or sum(selection.tokens for selection in written.values()) > room:
        room = room // 2 if len(shelves) > 1 else 0
    chosen = {}
    for name, selection in sorted(written.items(), key=lambda pair: (pair[1].tokens, pair[0])):
        if (room := room - selection.tokens) >= 0:
            chosen[name] = selection.kept
    return chosen


@lru_cache(maxsize=32)
def _written(collection: str, shelf: CollectionIndex, count: Count) -> Selection:
    items = []
    for document in sorted(shelf.documents, key=lambda document: document.name):
        for number, text in document.pieces():
            label = f"{collection}: " * bool(collection) + document.source(number, own_page=True)
            items.append(Item(Block.COLLECTIONS, *quote(text, count), heading=label, origin=label))
    return select(Candidates(items), None, count)


def offer(inputs: PlanInput, checkpoint: Checkpoint) -> Candidates:
    found, settings, count = inputs.documents, inputs.policy.knowledge, inputs.count
    if settings is None or not (found.hits or found.unanswered):
        return Candidates(note=found.note)
    chooser = Chooser(found, settings.most_passages(reranked=found.reranked), count)
    is_sure = found.by_meaning or "no_match" in settings.model_fields_set
    told = (settings.no_match.strip() if is_sure else _OTHER_WORDS) * (found.unanswered and not inputs.collections)
    notice = [Item(Block.DOCUMENTS, *quote(told, count), origin="no_match")] if told else []

    within = cache(chooser.within)

    def fitted(room: int) -> Candidates:
        items, others = within(min(room, inputs.budget))
        return Candidates(items or notice, note=found.note, passed=others)

    return replace(fitted(settings.max_tokens), fitted=fitted)
