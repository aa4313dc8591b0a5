"""Puts an attempt, and the untouched history beside it, to the model of the provider's cache.

A message's id already hashes all the messages before it. So only the places where a prompt departs from its thread
are looked at, and the work does not grow with the window.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, count
from operator import is_not
from zlib import crc32

from msgspec import Struct

from gateway.pipeline.attempt import Attempt
from gateway.store.rows import Row
from gateway.store.state import LastPrompt
from gateway.upstreams.families import cache_marks_of
from policies.cost import Prefix, PromptCache, Reuse
from policies.dialects.cache_marks import is_marked, marked_parts
from policies.dialects.fields import tool_names
from policies.layers.plan_input import PlanInput
from policies.planner.window import Window
from policies.text.tokens import REQUEST_FRAMING
from policies.thread.messages import tokens_between

_NEWEST = 6
"""A client's own marks are looked for in so many of the last messages."""
_COUNTED = 20
"""In a longer run of messages, each is taken to be one block. It is out of a mark's reach either way."""
_WHOLE = (1 << 30,)
"""The marked parts of a message that is marked at its end."""

Marks = Mapping[int, Sequence[int]]
"""By place in the window, the numbers of a message's marked parts. The system prompt's messages count back from -1."""


class CacheUse(Struct, frozen=True):
    sent: Reuse
    history: Reuse
    """Of the untouched history, from a client that marks its system prompt and its last message."""
    after: LastPrompt

    @property
    def columns(self) -> Row:
        figures = {"tokens_reusable": self.sent.reusable, "tokens_stored": self.sent.stored}
        return figures | {"history_reusable": self.history.reusable}


def cache_use(attempt: Attempt) -> CacheUse:
    plan, request, last = attempt.plan, attempt.request, attempt.conversation.session.state.last_prompt
    inputs, terms, needs_marks = plan.inputs, plan.inputs.cache.terms, plan.inputs.cache.needs_marks
    tools = f"{inputs.tools} {tool_names(attempt.options.tools)}"
    sizes = {section.text_id: section.tokens for section in plan.sections}
    sizes |= {block.text_id: block.tokens for block in plan.window.lasting}
    blocks = defaultdict[int, list[tuple[str, int]]](list)
    for block in plan.blocks:
        blocks[block.position].append((block.text_id, sizes.get(block.text_id, 0)))
    added = plan.tokens.get(inputs.own_tool.name, 0) if inputs.own_tool else 0

    prompt = _Prompt(inputs, plan.window, f"{attempt.target.model} {tools} {added}", plan.total, added, blocks)
    marks = _marks(attempt) if needs_marks else None
    sent, held = last.sent.send([*prompt.prefixes(last.sent, marks)], terms, needs_marks=needs_marks)
    history, history_held = sent, None
    if last.history or plan.is_cut or plan.edits or attempt.target.model != request.model:
        prompt = _Prompt(inputs, Window(inputs.thread, {}), f"{request.model} {tools} 0", attempt.tokens_history)
        before = last.history or last.sent
        history, history_held = before.send([*prompt.prefixes(before, None)], terms, needs_marks=False)
    after = LastPrompt(attempt.target.model, request.at, attempt.sent.lifetime, inputs.cached_since, held, history_held)
    return CacheUse(sent, history, after)


def _marks(attempt: Attempt) -> Marks:
    """A request that has none, such as one from a file, is taken to have the usual two."""
    plan, messages, lead = attempt.plan, attempt.sent.messages, len(attempt.plan.inputs.system)
    ours = compress(count(), map(is_not, messages, plan.messages)) if messages is not plan.messages else ()
    places = {*range(lead), *ours, *range(max(len(messages) - _NEWEST, 0), len(messages))}
    marks: dict[int, Sequence[int]] = {n - lead: parts for n in places if (parts := marked_parts(messages[n]))}
    end = len(messages) - lead - 1
    if is_marked(attempt.sent.body) or cache_marks_of(attempt.target, attempt.request.dialect) == "openai":
        marks[end] = (*marks.get(end, ()), *_WHOLE)
    return marks or {-1: _WHOLE, end: _WHOLE}


class _Prompt(Struct, frozen=True):
    inputs: PlanInput
    window: Window
    head: str
    """Names the model and the tools."""
    total: int
    added_tool: int = 0
    blocks: Mapping[int, Sequence[tuple[str, int]]] = {}
    """By position, the id and the tokens of each block in front of that message."""

    def prefixes(self, cache: PromptCache, marks: Marks | None) -> Iterator[Prefix]:
        """Without `marks`, each place at which a later prompt may part from this one counts as marked."""
        window, messages, system, anywhere = self.window, self.window.messages, self.inputs.system, marks is None
        marks = marks or {}
        key, tokens = _hashed(self.head, 0), REQUEST_FRAMING + self.inputs.tools + self.added_tool
        yield Prefix(-1, key, tokens, 0, anywhere)
        for place, message in enumerate(system, -len(system)):
            key, tokens = _hashed(message.id, key), tokens + message.tokens
            yield Prefix(-1, key, tokens, message.position + 1, anywhere or place in marks)

        end, last_changed = len(messages) - 1, max(window.changes, default=None)
        positions = {*window.changes, *self.blocks, *(position for position, _ in cache.held)}
        places = {*map(window.place, positions), *range(window.place(window.cut) + 1), *marks, end}
        # `layout` hashes all that has departed from the thread so far.
        layout, parts, done = key, len(system), -1
        for place in sorted(place for place in places if 0 <= place <= end):
            message, marked = messages[place], marks.get(place, ())
            blocks = self.blocks.get(message.position, ())
            if (skipped := place - done - 1) > 0:
                first, last = messages[done + 1], messages[place - 1]
                key, tokens = _hashed(last.id, layout), tokens + tokens_between(first, last)
                is_counted = not anywhere and skipped < _COUNTED
                parts += sum(len(m.content.parts) or 1 for m in messages[done + 1 : place]) if is_counted else skipped
                yield Prefix(last.position, key, tokens, parts, anywhere and bool(blocks))
            for n, (id, size) in enumerate(blocks):
                layout = key = _hashed(id, key)
                tokens, parts = tokens + size, parts + 1
                yield Prefix(message.position, key, tokens, parts, anywhere or n in marked)
            form = window.changes.get(message.position)
            if form or message.position != (messages[place - 1].position + 1 if place else 0):
                layout = _hashed(f"{message.position} {form and form.tokens}", key)
            key, done = _hashed(message.id, layout), place
            tokens, parts = tokens + (form or message).tokens, parts + (len(message.content.parts) or 1)
            parts_here = place == end or message.position == last_changed or message.position + 1 in self.blocks
            is_stored = parts_here if anywhere else bool(marked) and max(marked) >= len(blocks)
            yield Prefix(message.position, key, self.total if place == end else tokens, parts, is_stored)


def _hashed(text: str, before: int) -> int:
    """The same in every process, unlike `hash`."""
    return crc32(text.encode(errors="replace"), before)
