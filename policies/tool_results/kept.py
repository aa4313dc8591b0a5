"""Which calls and results an agent still needs, by the `keep` rules of their tools. What is superseded is left out."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator

from msgspec import Struct

from policies.dialects.content import Text, ToolCall, ToolResult
from policies.dialects.fields import as_text, parsed
from policies.schema.tool_results import ToolResultsSettings, ToolRule
from policies.thread.messages import Message, Thread
from policies.thread.steps import calls_answered_by
from policies.tool_results.kinds import failure

_REPEATED = 0.8
"""A view is superseded when newer views of its subject hold this share of its lines."""
_BRIEF, _TIMES_LONGER = 400, 3
"""A result of no more than so many characters may stand for one of the same call that is so many times as long."""
_LONGEST_LABEL = 200
_RECENT_CALLS = 40
_HALF_WORTH = 8
"""A view that is this many messages old is worth half as much as a new one."""
_LOOK_BACK = 2000
_LINE_NUMBER = re.compile(r"(?m)^\s*\d+[^\w\n]")


class Kept(Struct, frozen=True, eq=False):
    message: Message
    nth: int
    """Which of the message's results it is."""
    rule: ToolRule
    key: Hashable
    """A newer result with the same key replaces this one."""
    subject: str
    """What it is a view of, such as a path or a command. Empty if its rule has no `by`."""
    label: str
    text: str

    @property
    def place(self) -> tuple[int, int]:
        return self.message.position, self.nth


def kept_in(thread: Thread, message: Message, settings: ToolResultsSettings) -> list[Kept]:
    if not (settings.keeps and message.is_result):
        return []

    def read() -> Iterator[Kept]:
        for nth, call in enumerate(calls_answered_by(thread, message)):
            rule = settings.keeping(call.name) if call else None
            # A failed plan or write has changed nothing. A failed read or command is the newest view.
            if call and rule and ((rule.by and not rule.writes) or not has_failed(message.content.results[nth])):
                yield _kept(message, nth, call, rule)

    return message.derived(("kept", settings.keeps), lambda: list(read()))


def referred_to(thread: Thread, kept: Kept, settings: ToolResultsSettings) -> Kept | None:
    """The earlier result that a brief one stands for, as when a client answers a second read with "unchanged"."""
    is_remark = len(kept.text) <= _BRIEF and "\n" not in kept.text.strip() and not _LINE_NUMBER.match(kept.text)
    if not (kept.rule.refers_back and is_remark) or has_failed(kept.message.content.results[kept.nth]):
        return None

    def find() -> Kept | None:
        before = reversed(thread[max(kept.message.position - _LOOK_BACK, 0) : kept.message.position])
        same = (old for message in before for old in kept_in(thread, message, settings) if old.key == kept.key)
        return next((old for old in same if len(old.text) > max(_BRIEF, _TIMES_LONGER * len(kept.text))), None)

    return kept.message.derived(("refers to", kept.nth, settings.keeps), find)


def still_needed(thread: Thread, reach: int, settings: ToolResultsSettings) -> tuple[list[Kept], list[Kept]]:
    """Of the results before `reach`: those that must stay, and the views that may. The last to go come first."""
    seen, lines = set[Hashable](), dict[str, set[str]]()
    referred, current = dict[tuple[int, int], Kept](), list[Kept]()
    for kept in (kept for message in reversed(thread) for kept in reversed(kept_in(thread, message, settings))):
        if earlier := referred_to(thread, kept, settings):
            if kept.message.position >= reach > earlier.message.position:
                referred[earlier.place] = earlier
            elif kept.message.position < reach and not {kept.key, (kept.key, "remark")} & seen:
                # Only the model can tell "unchanged" from "no such file", so it gets both results.
                seen.add((kept.key, "remark"))
                current.append(kept)
        elif kept.key not in seen:
            seen.add(kept.key)
            is_recent = kept.message.position >= reach - _LOOK_BACK
            is_new = not kept.subject or (is_recent and _adds_lines(kept, lines.setdefault(kept.subject, set())))
            if is_new and kept.message.position < reach and kept.place not in referred:
                current.append(kept)
    plans = [kept for kept in current if kept.rule.keep == "latest" and not kept.subject]
    loaded = [kept for kept in current if kept.rule.keep == "always"]
    views = [kept for kept in current if kept.rule.keep == "latest" and kept.subject]
    attention = _attention(thread, {view.subject for view in views})
    views = [view for view in views if attention[view.subject] and not _is_listing(view)]
    views.sort(
        key=lambda view: -math.sqrt(attention[view.subject]) / (_HALF_WORTH + len(thread) - view.message.position)
    )
    return [*plans, *loaded, *referred.values()], views


def _kept(message: Message, nth: int, call: ToolCall, rule: ToolRule) -> Kept:
    result, given = message.content.results[nth].text, parsed(call.arguments)
    named = {name: as_text(given[name]) for name in rule.by if given.get(name) is not None}
    if not named:
        # Claude Code sends what a tool has loaded as text beside its result.
        beside = (part.text for part in message.content.parts if isinstance(part, Text) and rule.keep == "always")
        key = call.name if rule.keep == "latest" else (call.name, call.arguments, result)
        return Kept(message, nth, rule, key, "", f"{call.name}({call.arguments})", "\n".join([result, *beside]))
    label = ", ".join(f"{name}: {value}" for name, value in named.items() if len(value) <= _LONGEST_LABEL)
    # What a call has written is a view of the file too, unless its result shows the file.
    written = [
        f"{name}:\n{value}"
        for name, value in given.items()
        if rule.writes and name not in named and isinstance(value, str) and len(result) <= max(_BRIEF, len(value))
    ]
    subject, text = next(iter(named.values())), "\n".join([*written, result])
    return Kept(message, nth, rule, (call.name, *named.items()), subject, f"{call.name}({label})", text)


def has_failed(result: ToolResult) -> bool:
    return result.failed or (len(result.text) <= _BRIEF and bool(failure(result.text, parsed(result.text) or None)))


def _adds_lines(view: Kept, known: set[str]) -> bool:
    own = {line.strip() for line in _LINE_NUMBER.sub("", view.text).splitlines()} - {""}
    is_new = len(own & known) < _REPEATED * len(own)
    if is_new:
        known |= own
    return is_new


def _is_listing(view: Kept) -> bool:
    """A folder's listing repeats its path. The references keep its names for less."""
    return view.text.count(view.subject) > view.text.count("\n") // 3 + 1


def _attention(thread: Thread, subjects: set[str]) -> Counter[str]:
    """How often, and how lately, the agent's calls have named each subject."""
    calls = (call for message in reversed(thread) for call in message.calls)
    attention: Counter[str] = Counter()
    for age, call in zip(range(_RECENT_CALLS), calls, strict=False):
        values = [*map(as_text, parsed(call.arguments).values())]
        named = {*values, *(word for value in values if len(value) <= _LONGEST_LABEL for word in value.split())}
        attention.update(dict.fromkeys(subjects & named, _RECENT_CALLS - age))
    return attention
