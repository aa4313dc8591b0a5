"""Answers a call of the recall tool within a number of tokens, from the thread, its collections and other chats."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from msgspec import Struct
from msgspec.structs import replace

from policies.candidates import Item, Offer, Section
from policies.dialects.fields import as_text, parsed
from policies.knowledge.document import Document
from policies.knowledge.index import CollectionIndex
from policies.knowledge.search import DocumentSearch
from policies.knowledge.selection import Chooser
from policies.layers.base import LINE_TOKENS, Context
from policies.layers.knowledge import Knowledge
from policies.layers.packer import Packer
from policies.layers.past_chats import WEAKEST, PastChats, quoted
from policies.layers.quotations import Quotations, outline
from policies.layers.retrieval import Retrieval
from policies.memory.search import Found
from policies.memory.turns import Memory
from policies.memory.words import page_item, question_item, reply_item
from policies.retrieval.index import Recall, messages_of
from policies.text.blocks import Block, heading_line
from policies.text.passages import opening_length
from policies.text.tokens import Count
from policies.thread.excerpts import labelled
from policies.thread.messages import Message
from policies.thread.steps import step_of

_LONGEST_QUERY = 200
_FOR_NOTES = 50
_NOTHING = "Nothing more than you have been shown holds those words. Other words, or another language, may find it."
_USAGE = "Give the numbers of messages, or a query."
_OUTLINED = "The longer ones are outlines. Ask for fewer to read them whole."
_MOST_NUMBERS = 500


class Question(Struct, frozen=True):
    query: str = ""
    messages: tuple[int, ...] = ()
    document: str = ""
    start: int = 0
    chat: str = ""


def question_in(arguments: str) -> Question:
    """Models write numbers as text, and fill the fields that they do not mean with zeros and blanks."""
    given = parsed(arguments)
    query, document = (value if isinstance(value := given.get(name), str) else "" for name in ("query", "document"))
    numbers = islice(chain(_numbers(given.get("messages")), _numbers(given.get("message"))), _MOST_NUMBERS)
    start = next(_numbers(given.get("start")), 0)
    chat = next(iter(re.findall(r"\b[0-9a-f]{6}\b", as_text(given.get("chat")))), "")
    query, document = query.strip()[:_LONGEST_QUERY], document.strip()[:_LONGEST_QUERY]
    return Question(query, tuple(dict.fromkeys(numbers)), document, start, chat)


def plain(text: str) -> Section:
    """An answer that quotes no other session."""
    return Section("", text=text)


def _numbers(value: object) -> Iterator[int]:
    """Those above 0 in a number, a list, or a text such as "2, 8-10"."""
    for first, last in re.findall(r"(?<![-.0-9])([0-9]{1,9})(?: ?[-–] ?([0-9]{1,9}))?(?![0-9])", as_text(value)):
        yield from range(max(int(first), 1), max(int(first), int(last or 0)) + 1)


def message_pages(context: Context, asked: Question, room: int) -> str:
    """One message comes page by page. Several come whole if they fit, and otherwise the longer ones as outlines."""
    thread, count = context.thread, context.count
    found = (message for number in asked.messages if number <= len(thread) for message in _meant(context, number - 1))
    messages = list({message.position: message for message in found}.values())
    if not messages:
        return f"There is no such message. They are numbered from 1 to {len(thread)}." if asked.messages else _USAGE
    past_end = f" There are only {len(thread)} messages." * (max(asked.messages) > len(thread))
    room -= context.wording.frame_tokens(Retrieval.block, count) + count(past_end)
    if len(messages) == 1:
        page, more = _page(messages[0].full_text or "(It has no text.)", asked.start, room, count)
        return _written(context, Retrieval.block, [Item(labelled(messages[0], page))]) + (more + past_end).lstrip()

    room -= _FOR_NOTES
    most = max(room // (2 * LINE_TOKENS), 1)
    items, notes = [], {}
    for n, message in enumerate(shortest_first := sorted(messages[:most], key=lambda message: message.tokens)):
        share = room // (len(shortest_first) - n)
        text = context.wording.escaped(labelled(message, message.full_text or "(It has no text.)"))
        if message.tokens > 2 * share or count(text) >= share:
            text, notes["outlined"] = context.wording.escaped(outline(message, share - 1, count)), _OUTLINED
        room -= count(text) + 1
        items.append(Item(text, order=(message.position,)))
    if len(messages) > most:
        notes["left"] = (
            f"There was no room for message {messages[most].position + 1} and those that you named after it."
        )
    return _written(context, Retrieval.block, items) + (" ".join(notes.values()) + past_end).lstrip()


def _meant(context: Context, position: int) -> list[Message]:
    """A model that names a question which it can already read wants the reply.

    The number after a question may be that of the reply's reasoning, which is an item of its own in Responses.
    """
    thread, message = context.thread, context.thread[position]
    if message.opens_turn and position in context.shown_whole:
        return [other for other in messages_of(thread, position) if other is not message] or [message]
    if message.role == "assistant" and not message.full_text:
        return [thread[at] for at in step_of(thread, position) if thread[at].full_text] or [message]
    return [message]


def document_page(context: Context, indexes: Mapping[str, CollectionIndex], asked: Question, room: int) -> str:
    """A document is named as its passages are labelled."""
    name, *headings = re.sub(r", pages? [0-9-]+$", "", asked.document.strip("[]")).split(" > ")
    wanted = [(index, name.removeprefix(f"{collection}: ")) for collection, index in indexes.items()]
    named = [index.named[own] for index, own in wanted if own in index.named] or [
        document for index, own in wanted for document in index.documents if document.name.endswith(f"/{own}")
    ]
    if not named or not (text := _section(document := named[0], headings)):
        return "There is no such document or heading. Search first, and use the label above a passage."
    label = " > ".join([document.name, *headings])
    room -= context.wording.frame_tokens(Knowledge.block, context.count) + context.count(heading_line(label))
    page, more = _page(text, asked.start, room, context.count)
    return _written(context, Knowledge.block, [Item(page, heading=label)]) + more


def chat_pages(context: Context, turns: Sequence[Memory], asked: Question, room: int) -> Section:
    """One turn comes page by page. Of several, the user's messages come first, and then the replies that fit."""
    if not turns:
        return plain("There is no such chat or turn. Search first, and use the heading above a passage.")
    wording, count, more = context.wording, context.count, ""
    room -= _FOR_NOTES
    if len(turns) == 1:
        whole = "\n\nassistant: ".join(filter(None, (turns[0].question, turns[0].reply)))
        page, more = _page(whole, asked.start, room - wording.frame_tokens(PastChats.block, count), count)
        items = [page_item(turns[0], wording, page, asked.start >= len(turns[0].question))]
    else:
        items = [question_item(turn, wording, count, room // 2) for turn in turns if turn.question]
        items += [reply_item(turn, wording) for turn in turns if turn.reply]
    section = Packer(wording, count).pack("", PastChats.block, Offer(items), room + _FOR_NOTES * (len(turns) == 1))
    if not section.is_complete:
        more = f"Some of turns {turns[0].turn} to {turns[-1].turn} did not fit. Name fewer in `messages`."
    return replace(section, text=section.text + more)


def search_results(
    context: Context, recall: Recall, documents: DocumentSearch, chats: Found, in_view: str, room: int
) -> Section:
    """`in_view` is the text of the request, and of the earlier answers."""
    thread, count = context.thread, context.count
    known = (hit for hit in recall.hits if hit.position < len(thread))
    hits = [hit for hit in known if thread[hit.position].full_text[slice(*hit.span)].strip() not in in_view]
    for_chats = room // (1 + bool(hits) + bool(documents.relevant))
    unseen = (item for item in quoted(context, chats, in_view, for_chats) if item.text not in in_view)
    section = Packer(context.wording, count).pack("", PastChats.block, Offer(unseen), for_chats)
    room -= section.tokens
    passages: Sequence[Item] = ()
    if documents.relevant:
        for_documents = (room // 2 if hits else room) - context.wording.frame_tokens(Knowledge.block, count)
        passages, _ = Chooser(documents, None, count).within(for_documents)
    written = _written(context, Knowledge.block, passages)
    quotations = Quotations(context)
    items = (item for hit in hits if hit.score >= WEAKEST * hits[0].score for item in quotations.passage(hit))
    text = section.text + _written(context, Retrieval.block, items, room - count(written)) + written
    return replace(section, text=text or _NOTHING)


def _written(context: Context, block: Block, items: Iterable[Item], room: int | None = None) -> str:
    return Packer(context.wording, context.count).pack("", block, Offer(items), room).text


def _page(text: str, start: int, room: int, count: Count) -> tuple[str, str]:
    """The text from `start` on, as far as it fits, and a note on how to read the rest."""
    end = start + opening_length(text[start:], max(room - _FOR_NOTES, 1), count)
    if end >= len(text):
        return text[start:] or "(There is no more.)", ""
    return text[start:end], f"It has {len(text)} characters. To read on, call again with start: {end}."


def _section(document: Document, headings: list[str]) -> str:
    """With its subsections, each under its heading. The headings above it may be left out."""
    return "\n\n".join(
        f"{'#' * len(path)} {path[-1]}\n{text}" if path else text
        for n, path in enumerate(document.headings)
        if set(headings) <= set(path) and (text := document.text_of(document.section(n)))
    )
