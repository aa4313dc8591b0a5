"""Fills a number of tokens with old messages, whole or in passages, and writes one item for each message."""

from collections.abc import Iterator

from policies.candidates import Block, Item, day, frame_tokens, quote
from policies.layers.plan_input import PlanInput
from policies.retrieval.index import Hit
from policies.text.passages import Span
from policies.text.tokens import clip
from policies.thread.excerpts import excerpt, excerpt_tokens
from policies.thread.messages import Message

_USUAL_PASSAGE = 38
"""Shorter passages count as this long: the hundredth hit is no likelier to matter for being short."""
_HEADING_TOKENS = 10
_LABEL_TOKENS = 12
_WORTH_SAYING_ONCE = 24
"""A shorter passage, such as "Yes.", means something else each time that it is said."""
_WHOLE_SHARE = 0.2
"""A user's message that takes no more than this of the room is quoted whole, since a part may mislead."""
_FOR_PASSAGES = 0.15
_MOST_MISSES = 8


class Quotations:
    def __init__(self, inputs: PlanInput, room: int, most: int | None) -> None:
        self._inputs, self._room = inputs, room
        self._left = room - frame_tokens(Block.RECALLED, inputs.count)
        self._most = most or max(1, room // _USUAL_PASSAGE)
        self._items: dict[int, Item] = {}
        self._spans: dict[int, list[Span]] = {}
        self._headings, self._said = {""}, set[str]()
        self._taken = self._misses = 0

    @property
    def is_full(self) -> bool:
        return self._taken >= self._most or self._misses >= _MOST_MISSES or self._left < _LABEL_TOKENS

    @property
    def has_room_for_replies(self) -> bool:
        """The last of the room goes to passages, so that more of the past is touched."""
        return self._left > _FOR_PASSAGES * self._room

    def items(self) -> list[Item]:
        """Best first."""
        return list(self._items.values())

    def add(self, hit: Hit) -> None:
        message = self._inputs.thread[hit.position]
        if self._holds(message, hit.span):
            return
        passage = message.full_text[hit.span[0] : hit.span[1]]
        tokens = excerpt_tokens(message, hit.span, self._inputs.count)
        if tokens >= _WORTH_SAYING_ONCE and passage in self._said:
            return
        self._said.add(passage)
        is_short = message.opens_turn and tokens < message.tokens - _LABEL_TOKENS <= _WHOLE_SHARE * self._room
        if not (is_short and self.add_whole(message, hit.score)):
            self._misses += not self._extend(message, hit.span, hit.score, tokens)

    def add_whole(self, message: Message, score: float) -> bool:
        text = message.full_text
        # A message also counts its attachments and reasoning, so its own size says little about its text's.
        may_fit = message.tokens <= self._left + _LABEL_TOKENS or len(text) <= self._left
        if not (text.strip() and may_fit) or self.is_full or self._holds(message, (0, len(text))):
            return False
        self._said.add(text.strip())
        return self._extend(message, (0, len(text)), score)

    def add_opening(self, message: Message, score: float) -> None:
        """Spends what is left on the start of a message that does not fit whole."""
        left = self._left - _LABEL_TOKENS - _HEADING_TOKENS
        if self._holds(message, (0, len(message.full_text))):
            return
        for tokens in (left, left * 9 // 10):
            head = clip(message.full_text, tokens, self._inputs.count)
            end = max(head.rfind("\n", len(head) * 3 // 4), 0) or len(head)
            if tokens < _USUAL_PASSAGE or self._extend(message, (0, end), score):
                return

    def _holds(self, message: Message, span: Span) -> bool:
        return any(start <= span[0] and span[1] <= end for start, end in self._spans.get(message.position, ()))

    def _extend(self, message: Message, span: Span, score: float, tokens: int | None = None) -> bool:
        """`tokens` is what the span costs as an item on its own, if that is known."""
        inputs, old = self._inputs, self._items.get(message.position)
        spans = [*self._spans.get(message.position, ()), span]
        text = excerpt(message, spans)
        if old and tokens is not None:
            # Each passage was counted with a label and gap marks of its own, which is more than joining them takes.
            tokens += old.tokens
        elif tokens is None:
            tokens = inputs.count(text + "\n")
        for correction in self._corrections(message, spans):
            text += f"\n{correction}"
            tokens += inputs.count(correction) + 2
        said_at = inputs.dates.get(message.id)
        heading = "" if said_at is None else day(said_at)
        cost = tokens - (old.tokens if old else 0) + _HEADING_TOKENS * (heading not in self._headings)
        if cost > self._left:
            return False
        self._left -= cost
        self._taken += 1
        self._headings.add(heading)
        self._spans[message.position] = spans
        order, score = (message.position,), old.score if old else score
        self._items[message.position] = Item(
            Block.RECALLED, text, tokens, order, heading, message.id, message.position, score
        )
        return True

    def _corrections(self, message: Message, spans: list[Span]) -> Iterator[str]:
        """What has overridden the quoted words, and what has overridden that in turn."""
        outdated = (
            {message.position: [message.full_text[start:end] for start, end in spans]}
            if self._inputs.summary.corrections
            else {}
        )
        for correction in self._inputs.summary.corrections:
            later, quoted = correction.later, outdated.get(correction.position, ())
            if any(correction.quote[:40] in words or words in correction.quote for words in quoted):
                outdated.setdefault(later.position, []).append(later.text)
                who = f"{later.speaker} {later.name}".rstrip()
                words = " ".join(later.text.split())
                yield quote(f"(Superseded in message {later.position + 1}, by {who}: {words})", len)[0]
