"""The user's messages that have left the window, word for word. The past is thinned only when it cannot all fit.

The lines are chosen at a cut and stay the same until the next one, so the prefix that holds them stays cached.
"""

import re
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from policies.candidates import Block, Candidates, Item, day, frame_tokens, heading_line
from policies.dialects.content import RemoveMedia, SetText
from policies.layers.plan_input import PlanInput
from policies.layers.window import kept_before
from policies.retrieval.query import own_text
from policies.summary.facts import facts_of
from policies.summary.salience import salience
from policies.text.passages import sentences
from policies.text.reasons import because
from policies.text.tokens import Count, clip
from policies.thread.checkpoint import Checkpoint, Line, key_of
from policies.thread.excerpts import GAP, labelled, with_gaps
from policies.thread.messages import Message, Thread

_PASTE, _OPENING = 300, 60
"""A message of more than the first number of tokens shrinks to the second, before any message is left out."""
_LONGEST_ENDING, _SHORTEST_NOTE = 240, 40
_REPLY = 24
_ROOM_FOR_REPLIES = 0.5
"""Lines for replies are added only until the transcript takes this much of its room."""
_CLOSING_TOKENS = 48
_FOR_THE_OPENING, _MOST_OPENING = 0.7, 20
"""The share of the room that the messages before the first reply can count on, and how many of them can."""
_LABEL_AND_GAP, _LONGEST_TOKEN = 16, 12


def freeze(inputs: PlanInput, cut: int, room: int) -> tuple[Line, ...]:
    """The lines that stand in for the first `cut` messages within `room` tokens."""
    count, settings = inputs.count, inputs.policy.transcript
    asked, replies = _candidates(inputs, cut)
    room -= frame_tokens(Block.TRANSCRIPT, count) + _CLOSING_TOKENS
    if not asked or room <= 0:
        return ()
    headings = _headings(inputs, cut)
    heading_tokens = cache(lambda heading: 1 + count(heading_line(heading)) if heading else 0)
    all_headings = sum(map(heading_tokens, {headings[message.position] for message in asked}))
    opening = _opening_lines(inputs, asked, int(_FOR_THE_OPENING * room))
    for_opening = sum(_text(inputs, line)[1] for line in opening)
    parts = [*opening, *_parts(inputs, asked[len(opening) :], room - all_headings - for_opening)]

    chosen: list[Line] = []
    paid: set[str] = set()
    spent = 0

    def take(lines: Iterable[Line], limit: float) -> None:
        nonlocal spent
        for line in lines:
            heading = headings[line.position]
            tokens = _text(inputs, line)[1] + (0 if heading in paid else heading_tokens(heading))
            if spent + tokens <= limit:
                chosen.append(replace(line, heading=heading))
                paid.add(heading)
                spent += tokens

    sizes = [_text(inputs, line)[1] for line in parts]
    if sum(sizes) + all_headings > room:
        scores = salience(asked, sizes, inputs.summary.corrections)
        scores[: len(opening)] = scores.max() + 1
        take((parts[n] for n in sorted(range(len(asked)), key=lambda n: -scores[n])), room)
    else:
        take(parts, room)
        if settings and settings.replies:
            limit = _ROOM_FOR_REPLIES * room
            take((Line(m.position, _opening(m, _REPLY, count)) for m in reversed(replies) if spent < limit), limit)
    return tuple(sorted(chosen, key=lambda line: line.position))


def offer(inputs: PlanInput, checkpoint: Checkpoint) -> Candidates:
    if not checkpoint.transcript:
        return Candidates()
    thread = inputs.thread
    # The date of the question holds through its tool loop, so the prefix changes at most once a day, between turns.
    now = inputs.now if thread[-1].awaits_reply else inputs.dates.get(thread[thread[-1].asked].id, inputs.now)
    today = "" if now is None else day(now)
    key = (checkpoint.anchor, checkpoint.transcript, inputs.struck, inputs.brought, today)
    made = thread[0].latest("transcript", key, lambda: _offer(inputs, checkpoint.cut, checkpoint.transcript, today))

    def fitted(room: int) -> Candidates:
        return _offer(inputs, checkpoint.cut, freeze(inputs, checkpoint.cut, room), today)

    return replace(made, fitted=fitted)


def shown_whole(inputs: PlanInput, checkpoint: Checkpoint) -> set[int]:
    """The positions of the messages that the transcript holds in full."""
    whole = (line.position for line in checkpoint.transcript if line.length is None)
    if not inputs.struck:
        return set(whole)
    return {at for at in whole if words_of(inputs, Line(at)) == inputs.thread[at].said}


def words_of(inputs: PlanInput, line: Line) -> str:
    """What is shown of a message: its text without what an operator has struck, and a marker for each attachment."""
    message = inputs.thread[line.position]
    if _is_struck(inputs, message):
        return ""
    text = message.said
    if line.length is not None:
        text = with_gaps(text, [(0, line.length), *[(len(text) - line.ending, len(text))] * bool(line.ending)])
    if inputs.struck and message.opens_turn:
        settings = inputs.policy.summary
        facts = [entry.text for entry in facts_of(message, settings.patterns if settings else {})]
        for words in (*facts, *(text[start:end] for start, end in sentences(text))):
            text = text.replace(words, GAP) if key_of(words, message.name) in inputs.struck else text
    if message.has_media and message.opens_turn:
        markers = message.content.edited(SetText("")).edited(RemoveMedia()).text.removeprefix("\n")
        text = f"{text} {markers}".lstrip()
    return text


def _offer(inputs: PlanInput, cut: int, lines: tuple[Line, ...], today: str) -> Candidates:
    thread = inputs.thread
    items = [
        Item(Block.TRANSCRIPT, text, tokens, (line.position,), line.heading, thread[line.position].id, line.position)
        for line in lines
        for text, tokens in [_text(inputs, line)]
        if text
    ]
    if not items:
        return Candidates()
    asked = len(_candidates(inputs, cut)[0])
    shown = sum(thread[item.order[0]].opens_turn for item in items)
    replies = "Replies are left out, or shown by their opening." if shown < len(items) else "Replies are left out."
    missing = f" So are {asked - shown} of the user's {asked} messages." if shown < asked else ""
    closing = f"({replies}{missing}{f' Today is {today}, UTC.' if today else ''})"
    last = Item(Block.TRANSCRIPT, closing, 1 + inputs.count(closing), (cut,), items[-1].heading)
    return Candidates([*items, last], note=because("transcript_share", shown, asked))


def _candidates(inputs: PlanInput, cut: int) -> tuple[list[Message], list[Message]]:
    """The user's messages and the replies that have left."""
    kept = kept_before(inputs, cut)
    left = [message for message in inputs.thread[:cut] if message.position not in kept]
    replies = [m for m in left if m.role == "assistant" and not m.calls and m.text and not _goes_on(inputs.thread, m)]
    return [m for m in left if m.opens_turn and (m.has_media or m.text.strip()) and not _is_struck(inputs, m)], replies


def _goes_on(thread: Thread, reply: Message) -> bool:
    """Whether the reply has further items, as a remark before a call has."""
    return reply.position + 1 < len(thread) and not thread[reply.position + 1].separable


def _headings(inputs: PlanInput, cut: int) -> list[str]:
    """The day of each message. One that the gateway did not see being said is only known to follow those before it."""
    headings, latest, today = [], 0.0, ""
    for message in inputs.thread[:cut]:
        if (said_at := inputs.dates.get(message.id)) is None:
            headings.append(today and f"after {today}")
            continue
        if said_at // 86_400 > latest // 86_400:
            latest, today = said_at, day(said_at)
        headings.append(today if not headings or headings[-1] != f"after {today}" else headings[-1])
    return headings


def _parts(inputs: PlanInput, asked: list[Message], room: int) -> list[Line]:
    """How much of each message to show. A note that the client repeats goes first, then the middle of long pastes."""
    thread, count, lines = inputs.thread, inputs.count, [Line(message.position) for message in asked]
    sizes = [m.tokens if m.tokens > room and not m.has_media else _text(inputs, Line(m.position))[1] for m in asked]
    if sum(sizes) <= room:
        return lines
    typed = [len(own_text(thread, message)) for message in asked]
    for n, message in enumerate(asked):
        if len(message.text) - typed[n] >= _SHORTEST_NOTE:
            lines[n] = Line(message.position, typed[n])
            sizes[n] = min(sizes[n], _text(inputs, lines[n])[1])
    excess = sum(sizes) - room
    for n in sorted((n for n, size in enumerate(sizes) if size > _PASTE), key=sizes.__getitem__, reverse=True):
        if excess <= 0:
            break
        ending = _last_line(asked[n].text) if lines[n].length is None else 0
        lines[n] = Line(asked[n].position, _opening(asked[n], _OPENING, count), ending=ending)
        excess -= sizes[n] - _text(inputs, lines[n])[1]
    return lines


def _opening_lines(inputs: PlanInput, asked: list[Message], room: int) -> list[Line]:
    """All that the user sent before the first reply, such as rules and the task. The longest lose their middle."""
    first_reply = next((m.position for m in inputs.thread if m.role == "assistant" and m.turn), len(inputs.thread))
    opening, lines = [message for message in asked if message.position < first_reply][:_MOST_OPENING], []
    for n, message in enumerate(sorted(opening, key=lambda message: len(message.text))):
        line, most = Line(message.position), room // (len(opening) - n)
        if len(message.text) > _LONGEST_TOKEN * most or _text(inputs, line)[1] > most:
            half = max(most - _LABEL_AND_GAP, 0) // 2
            ending = clip(message.said, half, inputs.count, tail=True)
            line = Line(message.position, _opening(message, half, inputs.count), ending=len(ending))
        lines.append(line)
        room -= _text(inputs, line)[1]
    return sorted(lines, key=lambda line: line.position)


def _last_line(text: str) -> int:
    """The length of a short last line, which is where people often put their own words after a paste."""
    found = re.search(r"\n[^\n`<>]*\w[^\n`<>]*\s*\Z", text[-_LONGEST_ENDING:])
    return len(found[0]) - 1 if found else 0


def _opening(message: Message, tokens: int, count: Count) -> int | None:
    """The length of the message's first words within `tokens`; None if that is all of them."""

    def measure() -> int | None:
        said = message.said
        head = clip(said, tokens, count)
        if len(head) == len(said):
            return None
        ends = [end for _, end in sentences(said[: len(head) + 1]) if len(head) // 2 < end <= len(head)]
        return max(ends, default=0) or max(head.rfind(" ", len(head) // 2), 0) or len(head)

    return message.derived(("opening", tokens), measure)


def _text(inputs: PlanInput, line: Line) -> tuple[str, int]:
    """A line as the model reads it, and its tokens. It is empty if its message was struck."""
    message = inputs.thread[line.position]

    def write() -> tuple[str, int]:
        words = words_of(inputs, line)
        text = labelled(message, words if message.opens_turn else " ".join(words.split())) if words else ""
        return text, inputs.count(text + "\n")

    return write() if inputs.struck else message.derived(("line", line.length, line.ending), write)


def _is_struck(inputs: PlanInput, message: Message) -> bool:
    return bool(inputs.struck) and key_of(message.said, message.name) in inputs.struck
