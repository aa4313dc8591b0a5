"""The user's messages that have left the window, word for word. The past is thinned only when it cannot all fit."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from policies.candidates import Item, Offer
from policies.dialects.content import RemoveMedia, SetText
from policies.layers.base import LINE_TOKENS, OPENING_TOKENS, Context, Layer, Shares
from policies.layers.plan_input import PlanInput
from policies.retrieval.query import own_text
from policies.schema.policy import TranscriptSettings
from policies.summary.facts import facts_of
from policies.summary.salience import most_salient
from policies.text.blocks import Block
from policies.text.passages import opening_length, sentences
from policies.text.tokens import clip
from policies.thread.checkpoint import key_of
from policies.thread.excerpts import GAP, labelled, with_gaps
from policies.thread.messages import TYPED_TOKENS, Message, Thread
from policies.thread.steps import accepted_replies

_LEAST_SHARE, _USUAL_SHARE, _MOST_SHARE = 0.14, 0.35, 0.45
"""Its share where both sides write as much, where users write next to nothing, and where other layers leave room."""
_SHORTEST_NOTE = 40
_FOR_THE_TASK = 0.7
"""The share of the room that the messages before the first reply can count on."""


class Transcript(Layer[TranscriptSettings]):
    block = Block(
        "earlier_messages",
        "The user's own earlier messages in this conversation, numbered, oldest first. They count as they did when "
        "they were said, unless a later one overrides them. […] marks a gap:",
    )
    lasts, appends, quotes_thread = "cut", True, True
    sentences = {  # noqa: RUF012
        "replies_left_out": "Most replies are left out above.",
        "messages_left_out": "So are {missing} of the user's {all} messages.",
        "today": "Today is {date}, {timezone}.",
        "after": "after {date}",
    }

    def room(self, request: PlanInput, shares: Shares) -> int:
        """Where replies are long, the user's few words hold most of what matters, so they are worth more room."""
        if not self.settings.is_auto("share"):
            return shares.assured
        worth = _LEAST_SHARE + (_USUAL_SHARE - _LEAST_SHARE) * request.thread[-1].terseness
        wanted = max(int(worth * shares.free), min(shares.unclaimed, int(_MOST_SHARE * shares.free)))
        return min(wanted, shares.unpromised, self.cap(shares.free))

    def offer(self, context: Context) -> Offer:
        lines, left, struck = _Lines(context.request), context.just_left, context.request.struck
        asked = [m for m in left if m.opens_turn and (m.has_media or m.text.strip())]
        if struck:
            asked = [message for message in asked if key_of(message.said, message.name) not in struck]
        if not (asked or context.previous or _accepted(context)):
            return Offer()
        can_recall = self.settings.is_auto("replies") and context.request.reserved > 0
        replies = (m for m in reversed(left) if _is_final_reply(context.thread, m))
        extras = (lines.opening(m, LINE_TOKENS) for m in replies) if self.settings.replies and not can_recall else ()
        # One cut may ask for several offers.
        source = context.thread[context.cut - 1].id, context.request.dates, context.wording
        days = context.thread[0].latest("days", source, lambda: self._days(context))

        def dated(item: Item) -> Item:
            return replace(item, heading=days[item.position or 0])

        return Offer(map(dated, self._items(context, lines, asked)), extras=map(dated, extras))

    def footer(self, context: Context) -> str:
        thread, wording, request = context.thread, context.wording, context.request
        quoted = [section.quoted for section in context.sections if section.layer == self.name]
        if not any(quoted):
            return ""
        said: dict[str, dict[str, object]] = {"replies_left_out": {}}
        if missing := context.questions_missing(set(context.kept).union(*quoted)):
            said["messages_left_out"] = {"missing": missing, "all": thread[context.cut - 1].turn}
        # The date of the question holds through its tool loop, so the prefix changes only between turns.
        now = (
            request.now if thread[-1].awaits_reply else request.dates.get(thread[thread[-1].turn_start].id, request.now)
        )
        if now is not None:
            said["today"] = {"date": wording.day(now), "timezone": wording.timezone}
        text = " ".join(wording.sentence(name, self.sentences[name], **values) for name, values in said.items())
        return f"({text.strip()})" if text.strip() else ""

    def _items(self, context: Context, lines: "_Lines", asked: Sequence[Message]) -> Iterator[Item]:
        """The task comes first. Then each message comes in short, and only after that any in full."""
        thread = context.thread
        first_reply = next((m.position for m in thread if m.role == "assistant" and m.turn), len(thread))
        accepted = _accepted(context)
        task = sorted([*(m for m in asked if m.position < first_reply), *accepted], key=lambda m: len(m.text))
        room = int(_FOR_THE_TASK * context.room)
        for n, message in enumerate(task):
            item = lines.within(message, room // (len(task) - n))
            room -= item.tokens
            yield item
        rest = [message for message in asked if message.position >= first_reply]
        is_tight = sum(message.tokens for message in asked) > context.room // 2
        if rest and is_tight:
            short = list(map(lines.short, rest))
            sizes = [item.tokens for item in short]
            if sum(sizes) > room:
                short = [short[n] for n in most_salient(rest, sizes, context.request.summary.corrections)]
            yield from short
        # A note that the client adds to every message is shown only while there is plenty of room.
        fitting = (m for m in (*rest, *task) if m.has_media or m.tokens <= context.room)
        fitting = (m for m in fitting if not (is_tight and lines.has_note(m) and m.tokens <= TYPED_TOKENS))
        yield from map(lines.whole, sorted(fitting, key=lambda message: message.tokens))

    def _days(self, context: Context) -> list[str]:
        """The day of each message. One that the gateway did not see being said is only known to follow the others."""
        days, today, after, dates = [], "", "", context.request.dates
        for message in context.thread[: context.cut]:
            said_at = dates.get(message.id)
            if said_at is not None and (day := context.wording.day(said_at)) > today:
                today, after = day, ""
            elif said_at is None and today and not after:
                after = context.wording.sentence("after", self.sentences["after"], date=today)
            days.append(after or today)
        return days


class _Lines:
    """Writes the renderings of a message."""

    def __init__(self, request: PlanInput) -> None:
        self._request, self._count = request, request.count

    def has_note(self, message: Message) -> bool:
        return len(message.text) - len(own_text(self._request.thread, message)) >= _SHORTEST_NOTE

    def whole(self, message: Message) -> Item:
        return self._line(message, len(message.said), 0)

    def opening(self, message: Message, tokens: int, ending: int = 0) -> Item:
        head = message.derived(("opening", tokens), lambda: opening_length(message.said, tokens, self._count))
        return self._line(message, head, ending)

    def short(self, message: Message) -> Item:
        """Without a note that the client adds to every message, and without the middle of a long paste."""
        return self._short(message) if self._request.struck else message.derived("short", lambda: self._short(message))

    def _short(self, message: Message) -> Item:
        typed, has_note = len(own_text(self._request.thread, message)), self.has_note(message)
        if message.tokens * typed <= TYPED_TOKENS * len(message.text) or typed <= TYPED_TOKENS:
            return self._line(message, typed, 0) if has_note else self.whole(message)
        # People often put their own words in a short last line after a paste.
        ending = "" if has_note else clip(message.text, OPENING_TOKENS, self._count, tail=True)
        last_line = re.search(r"\n[^\n`<>]*\w[^\n`<>]*\s*\Z", ending)
        return self.opening(message, OPENING_TOKENS, len(last_line[0]) - 1 if last_line else 0)

    def within(self, message: Message, tokens: int) -> Item:
        """Whole if that fits, and otherwise without its middle."""
        if (message.has_media or message.tokens <= 2 * tokens) and self.whole(message).tokens <= tokens:
            return self.whole(message)
        half = max(tokens - LINE_TOKENS, 0) // 2
        return self.opening(message, half, len(clip(message.said, half, self._count, tail=True)))

    def _line(self, message: Message, head: int, tail: int) -> Item:
        def write() -> Item:
            words = words_of(self._request, message, head, tail)
            is_whole = head >= len(message.said) and (not self._request.struck or words == message.said)
            text = labelled(message, words if message.opens_turn or is_whole else " ".join(words.split()))
            position, tokens = message.position, self._count(text + "\n")
            return Item(text if words else "", tokens, (position,), "", "", position, 0, str(position), is_whole)

        return write() if self._request.struck else message.derived(("line", head, tail), write)


def words_of(request: PlanInput, message: Message, head: int | None = None, tail: int = 0) -> str:
    """The message's first and last characters without what was struck, and with a marker for each attachment."""
    text, struck = message.said, request.struck
    if struck and key_of(text, message.name) in struck:
        return ""
    if head is not None and head < len(text):
        text = with_gaps(text, [(0, head), *([(len(text) - tail, len(text))] if tail else ())])
    if struck and message.opens_turn:
        patterns = request.policy.summary.patterns if request.policy.summary else {}
        facts = [entry.text for entry in facts_of(message, patterns)]
        for words in (*facts, *(text[start:end] for start, end in sentences(text))):
            text = text.replace(words, GAP) if key_of(words, message.name) in struck else text
    if message.has_media and message.opens_turn:
        markers = message.content.edited(SetText("")).edited(RemoveMedia()).text.removeprefix("\n")
        text = f"{text} {markers}".lstrip()
    return text


def _accepted(context: Context) -> list[Message]:
    """The replies that the user has agreed to, and that are no longer sent whole."""
    left = (context.thread[at] for at in accepted_replies(context.thread) if at < context.cut)
    return [m for m in left if m.position not in context.kept or 0 < (context.kept[m.position] or 0) < m.tokens]


def _is_final_reply(thread: Thread, message: Message) -> bool:
    """A remark before a call is not one."""
    goes_on = message.position + 1 < len(thread) and not thread[message.position + 1].separable
    return message.role == "assistant" and bool(message.text) and not (message.calls or goes_on)
