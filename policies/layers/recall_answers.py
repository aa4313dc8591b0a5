"""Answers a call of the recall tool within a number of tokens, from the request's own thread and its collections."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from msgspec import Struct

from policies.candidates import Item, Offer
from policies.dialects.fields import parsed
from policies.knowledge.document import Document
from policies.knowledge.index import CollectionIndex
from policies.knowledge.search import DocumentSearch
from policies.knowledge.selection import Chooser
from policies.layers.base import Context
from policies.layers.knowledge import Knowledge
from policies.layers.packer import Packer
from policies.layers.quotations import Quotations
from policies.layers.retrieval import Retrieval
from policies.retrieval.index import Recall
from policies.text.blocks import Block, heading_line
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


def message_page(context: Context, asked: Question, room: int) -> str:
    thread, count = context.thread, context.count
    if not 0 < asked.message <= len(thread):
        return f"There is no such message. They are numbered from 1 to {len(thread)}." if asked.message else _USAGE
    message = thread[asked.message - 1]
    room -= context.wording.frame_tokens(Retrieval.block, count)
    page, more = _page(message.full_text or "(It has no text.)", asked.start, room, count)
    return _written(context, Retrieval.block, [Item(labelled(message, page))]) + more


def document_page(context: Context, shelves: Mapping[str, CollectionIndex], asked: Question, room: int) -> str:
    """A document is named as its passages are labelled."""
    name, *headings = re.sub(r", pages? [0-9-]+$", "", asked.document.strip("[]")).split(" > ")
    wanted = [(shelf, name.removeprefix(f"{collection}: ")) for collection, shelf in shelves.items()]
    named = [shelf.named[own] for shelf, own in wanted if own in shelf.named] or [
        document for shelf, own in wanted for document in shelf.documents if document.name.endswith(f"/{own}")
    ]
    if not named or not (text := _section(document := named[0], headings)):
        return "There is no such document or heading. Search first, and use the label above a passage."
    label = " > ".join([document.name, *headings])
    room -= context.wording.frame_tokens(Knowledge.block, context.count) + context.count(heading_line(label))
    page, more = _page(text, asked.start, room, context.count)
    return _written(context, Knowledge.block, [Item(page, heading=label)]) + more


def search_results(context: Context, recall: Recall, documents: DocumentSearch, in_view: str, room: int) -> str:
    """`in_view` is the text of the request, and of the earlier answers."""
    thread, count = context.thread, context.count
    known = (hit for hit in islice(recall.hits, _MOST_HITS) if hit.position < len(thread))
    hits = [hit for hit in known if thread[hit.position].full_text[slice(*hit.span)].strip() not in in_view]
    passages: Sequence[Item] = ()
    if documents.relevant:
        for_documents = (room // 2 if hits else room) - context.wording.frame_tokens(Knowledge.block, count)
        passages, _ = Chooser(documents, None, count).within(for_documents)
    written = _written(context, Knowledge.block, passages)
    quotations = Quotations(context)
    items = (item for hit in hits if hit.score >= _WEAKEST * hits[0].score for item in quotations.passage(hit))
    return _written(context, Retrieval.block, items, room - count(written)) + written or _NOTHING


def _written(context: Context, block: Block, items: Iterable[Item], room: int | None = None) -> str:
    return Packer(context.wording, context.count).pack("", block, Offer(items), room).text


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
