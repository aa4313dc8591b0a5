"""A line for each tool call that has left the window: what was called, on what, and whether that failed.

It holds none of a result's text but its labelled ids, so no tool gains the user's authority through it.
"""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from policies.candidates import Item, Offer
from policies.dialects.content import ToolCall, ToolResult
from policies.dialects.fields import as_text, parsed
from policies.layers.base import Context, Layer, Shares
from policies.layers.plan_input import PlanInput
from policies.schema.policy import ActionsSettings
from policies.text.blocks import Block
from policies.thread.messages import Message, Thread
from policies.thread.steps import calls_answered_by
from policies.tool_results.kept import has_failed

_SHARE = 0.1
_LONGEST_VALUE, _LONGEST_CALL = 100, 240
_READ = 400
"""A result of more characters than this, and several times as long as its call, is taken for a read."""
_LABELLED_ID = re.compile(r"(?i)\b(?:[a-z]{2,12}[ _]?)?(?:id|pid)\b[\"':= #]{1,4}(?=[\w-]*\d)[\w-]{1,40}")


class _Action(Struct, frozen=True):
    position: int
    nth: int
    tool: str
    call: str
    has_failed: bool
    is_read: bool
    ids: tuple[str, ...]


class Actions(Layer[ActionsSettings]):
    block = Block(
        "earlier_actions",
        "Tool calls that you made in steps no longer shown, by the number of their result, oldest first. They have "
        "been carried out unless they are marked. Repeats are listed once, and old reads may be missing:",
    )
    lasts, appends, quotes_thread = "cut", True, True
    sentences = {"failed": "failed"}  # noqa: RUF012

    def room(self, request: PlanInput, shares: Shares) -> int:
        if request.thread[-1].last_call < 0:
            return 0
        auto = min(int(_SHARE * shares.free), self.settings.max_tokens)
        return auto if self.settings.is_auto("share") else shares.assured

    def offer(self, context: Context) -> Offer:
        """What changed something goes last, and of that the calls of a tool that is seldom used."""
        thread = context.thread
        actions = [action for m in thread[: context.cut] if m.is_result for action in _actions_in(thread, m)]
        uses = Counter(action.tool for action in actions)
        labels = Counter((action.tool, _label(id)) for action in actions for id in action.ids)
        listed = [item.position or 0 for s in context.sections if s.layer == self.name for item in s.items]
        since = max(listed, default=-1)
        newest = {(action.call, action.has_failed): action for action in actions if action.position > since}
        failed = context.wording.sentence("failed", self.sentences["failed"])

        def item(action: _Action) -> Item:
            # An id that nearly every result of the tool has, such as that of a chunk, leads nowhere.
            ids = [id for id in action.ids if labels[action.tool, _label(id)] <= max(uses[action.tool] // 2, 2)]
            text = f"{action.position + 1} {action.call}" + f" [{failed}]" * action.has_failed
            text += f" → {', '.join(ids)}" if ids else ""
            score = 0.0 if action.is_read and not ids else 1 + 1 / uses[action.tool] + bool(ids)
            order, key = (action.position, action.nth), f"{action.position}.{action.nth}"
            return Item(text, order=order, position=action.position, score=score, key=key)

        items = sorted(map(item, newest.values()), key=lambda item: (-item.score, -item.order[0]))
        return Offer([item for item in items if item.score], extras=[item for item in items if not item.score])


def _actions_in(thread: Thread, message: Message) -> list[_Action]:
    def read() -> Iterator[_Action]:
        pairs = zip(calls_answered_by(thread, message), message.content.results, strict=True)
        for nth, (call, result) in enumerate(pairs):
            if call:
                ids = tuple(dict.fromkeys(_ids_in(result)))[:2]
                is_read = len(result.text) > max(_READ, 2 * len(call.arguments))
                yield _Action(message.position, nth, call.name, _written(call), has_failed(result), is_read, ids)

    return message.derived("actions", lambda: list(read()))


def _written(call: ToolCall) -> str:
    """The call on one line. A long argument gives its opening, and the files that it names."""
    given = {name: " ".join(as_text(value).split()) for name, value in parsed(call.arguments).items()}
    values = given or {"": " ".join(call.arguments.split())}
    longest = _LONGEST_CALL if len(values) == 1 else _LONGEST_VALUE
    short = [value for value in values.values() if len(value) <= longest]
    parts = []
    for name, value in values.items():
        if len(value) > longest:
            value = "…" if short and sum(map(len, short)) > len(short) * 8 else f"{value[:longest]}…"
        parts.append(f"{name}: {value}" if len(values) > 1 else value)
    return f"{call.name}({', '.join(parts)[: 2 * _LONGEST_CALL]})"


def _ids_in(result: ToolResult) -> Iterator[str]:
    return (re.sub(r"[\"':= #]+", " ", found[0]) for found in _LABELLED_ID.finditer(result.text[:_READ]))


def _label(id: str) -> str:
    return id.rpartition(" ")[0]
