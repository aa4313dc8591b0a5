"""Answers a call of the recall tool within a number of tokens, from the request's own thread and its collections."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec import Struct

from policies.candidates import Block, Item, block_text, frame_tokens, heading_line, quote
from policies.dialects.fields import parsed
from policies.knowledge.document import Document
from policies.knowledge.index import CollectionIndex
from policies.knowledge.search import DocumentSearch
from policies.knowledge.selection import Chooser
from policies.layers.plan_input import PlanInput
from policies.layers.quotations import Quotations
from policies.layers.window import Window
from policies.retrieval.index import Recall
from policies.text.tokens import Count, clip
from policies.thread.excerpts import labelled

_LONGEST_QUERY = 200
_WEAKEST = 0.2
"""The share of the best passage's score that another needs."""
_MOST_HITS = 200
_FOR_NOTES = 50
_NOTHING = "Nothing that is no longer shown holds those words. Other words, or another language, may find it."
_USAGE = "Give a query, or the number of a message."


class Question(Struct, frozen=True):
    query: str = ""
    message: int = 0
    document: str = ""
    start: int = 0


def question_in(arguments: str) -> Question:
    """Models write numbers as text, and fill the fields that they do not mean with zeros and blanks."""
    given = parsed(arguments)

    def number(name: str) -> int:
        found = re.fullmatch(r"#?([0-9]{1,9})(?:\.0)?", str(given.get(name)).strip())
        return int(found[1]) if found else 0

    query, document = (value if isinstance(value := given.get(name), str) else "" for name in ("query", "document"))
    return Question(
        query.strip()[:_LONGEST_QUERY], number("message"), document.strip()[:_LONGEST_QUERY], number("start")
    )


def message_page(inputs: PlanInput, asked: Question, room: int) -> str:
    if not 0 < asked.message <= len(inputs.thread):
        return (
            f"There is no such message. They are numbered from 1 to {len(inputs.thread)}." if asked.message else _USAGE
        )
    message = inputs.thread[asked.message - 1]
    text = message.full_text or "(It has no text.)"
    page, more = _page(text, asked.start, room - frame_tokens(Block.RECALLED, inputs.count), inputs.count)
    return block_text(Block.RECALLED, [Item(Block.RECALLED, labelled(message, page), 0)]) + more


def document_page(shelves: Mapping[str, CollectionIndex], asked: Question, room: int, count: Count) -> str:
    """A document is named as its passages are labelled."""
    name, *headings = re.sub(r", pages? [0-9-]+$", "", asked.document.strip("[]")).split(" > ")
    wanted = [(shelf, name.removeprefix(f"{collection}: ")) for collection, shelf in shelves.items()]
    named = [shelf.named[own] for shelf, own in wanted if own in shelf.named] or [
        document for shelf, own in wanted for document in shelf.documents if document.name.endswith(f"/{own}")
    ]
    if not named or not (text := _section(document := named[0], headings)):
        return "There is no such document or heading. Search first, and use the label above a passage."
    label = " > ".join([document.name, *headings])
    room -= frame_tokens(Block.DOCUMENTS, count) + count(heading_line(label))
    page, more = _page(text, asked.start, room, count)
    return block_text(Block.DOCUMENTS, [Item(Block.DOCUMENTS, quote(page, len)[0], 0, heading=label)]) + more


def search_results(
    inputs: PlanInput, window: Window, recall: Recall, documents: DocumentSearch, in_view: str, room: int
) -> str:
    """`in_view` is what the blocks and the earlier answers have already shown."""
    thread, whole = inputs.thread, {m.position for m in window.messages} - window.shortened.keys()
    hits = [
        hit
        for hit in islice(recall.hits, _MOST_HITS)
        if hit.position < len(thread)
        and hit.position not in whole
        and thread[hit.position].full_text[slice(*hit.span)].strip() not in in_view
    ]
    passages: Sequence[Item] = ()
    if documents.relevant:
        passages, _ = Chooser(documents, None, inputs.count).within(room // 2 if hits else room)
    written = block_text(Block.DOCUMENTS, passages) if passages else ""
    quotations = Quotations(inputs, room - inputs.count(written), None)
    for hit in hits:
        if quotations.is_full or hit.score < _WEAKEST * hits[0].score:
            break
        quotations.add(hit)
    return (block_text(Block.RECALLED, items) if (items := quotations.items()) else "") + written or _NOTHING


def _page(text: str, start: int, room: int, count: Count) -> tuple[str, str]:
    """The text from `start` on, as far as it fits, and a note on how to read the rest."""
    page = clip(text[start:], max(room - _FOR_NOTES, 1), count)
    if start + len(page) >= len(text):
        return page or "(There is no more.)", ""
    page = next(filter(None, (page[: page.rfind(gap, len(page) * 3 // 4) + 1] for gap in "\n ")), page)
    end = start + len(page)
    return page, f"That is {end * 100 // len(text)}% of it. To read on, call again with start: {end}."


def _section(document: Document, headings: list[str]) -> str:
    """With its subsections, each under its heading. The headings above it may be left out."""
    return "\n\n".join(
        f"{'#' * len(path)} {path[-1]}\n{text}" if path else text
        for n, path in enumerate(document.headings)
        if set(headings) <= set(path) and (text := document.text_of(document.section(n)))
    )
