"""A trace of each tool call that has left the window: what was called, on what, and whether that failed.

It holds none of a result's text but its labelled ids, so no tool gains the user's authority through it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from policies.candidates import Item, Offer
from policies.layers.base import Context, Layer, Shares
from policies.layers.plan_input import PlanInput
from policies.schema.policy import ActionsSettings
from policies.text.blocks import Block
from policies.tool_results.names import pick
from policies.tool_results.uses import Use, last_part, uses_of, values_of

_SHARE = 0.1
_LONGEST, _SHORTEST = 240, 60
"""The characters of a call's arguments that its line shows, and the least that it shows of each."""
_ROUTINE = 5
"""A kind of read that is made this often folds before any call that may have changed something."""


class Actions(Layer[ActionsSettings]):
    block = Block(
        "earlier_actions",
        "Tool calls that you already made, in steps no longer shown, numbered in order. → is an id that a call "
        "returned. × counts calls that share a line:",
    )
    lasts, appends, quotes_thread = "cut", True, True
    sentences = {"failed": "failed"}  # noqa: RUF012

    def room(self, request: PlanInput, shares: Shares) -> int:
        if request.thread[-1].last_call < 0:
            return 0
        auto = min(int(_SHARE * shares.free), self.settings.max_tokens)
        return auto if self.settings.is_auto("share") else shares.assured

    def offer(self, context: Context) -> Offer:
        """Each call has a line while all of them fit. After that, the least telling share one line for each tool."""
        uses = list(uses_of(context.thread, context.thread[: context.cut]))
        listed = [item.position or 0 for s in context.sections if s.layer == self.name for item in s.items]
        since = max(listed, default=-1)
        writer = _Writer(context, uses, context.wording.sentence("failed", self.sentences["failed"]))
        new = [use for use in uses if use.position > since]
        if listed or not new:
            return Offer(map(writer.line, _repeats(new)))
        room = context.room - context.wording.frame_tokens(self.block, context.count)
        return Offer(_within(writer, new, room))


class _Writer:
    def __init__(self, context: Context, uses: Sequence[Use], failed: str) -> None:
        self._context, self._failed = context, failed
        self._times = Counter(use.call.name for use in uses)
        self._labels = Counter((use.call.name, id.rpartition(" ")[0]) for use in uses for id in use.ids)

    def line(self, same: Sequence[Use]) -> Item:
        """For calls that are the same and ended the same. It stands where the last of them was made."""
        use = same[-1]
        text = f"{use.position + 1} {use.call.name}({_arguments(use)})" + f" ×{len(same)}" * (len(same) > 1)
        return self._item(text + self._ending(use), use)

    def folded(self, uses: Sequence[Use], room: int) -> Item:
        """One line for calls of one tool. It names what they were about, the newest of that if `room` is short."""
        first, last = uses[0], uses[-1]
        text = f"{first.position + 1}–{last.position + 1} {last.call.name} ×{len(uses)}"
        if failures := sum(use.has_failed for use in uses):
            text += f" [{failures} {self._failed}]"
        newest = dict.fromkeys(f"{_target(use)}{self._ending(use)}," for use in reversed(uses))
        names = pick(newest, room - self._context.count(f"{text}: … \n") - 1, self._context.count)
        listed = " ".join(["…"] * (len(names) < len(newest)) + names[::-1]).removesuffix(",")
        return self._item(f"{text}: {listed}" if names else text, last)

    def _ending(self, use: Use) -> str:
        # An id that most results of a busy tool have, such as that of a chunk of output, leads nowhere.
        most = max(self._times[use.call.name] // 2, 4 * _ROUTINE)
        ids = [id for id in use.ids if self._labels[use.call.name, id.rpartition(" ")[0]] <= most]
        ids = [id for id in ids if id.rpartition(" ")[2] not in use.words]
        return f" [{self._failed}]" * use.has_failed + f" → {', '.join(ids)}" * bool(ids)

    def _item(self, text: str, use: Use) -> Item:
        text, order = self._context.wording.escaped(text), (use.position, use.nth)
        return Item(text, 1 + self._context.count(text), order, position=use.position, key=f"{use.position}.{use.nth}")


def _within(writer: _Writer, uses: Sequence[Use], room: int) -> Iterator[Item]:
    """The folded lines are offered first, so that every tool is named whatever else fits."""
    ranked = _ranked(_repeats(uses))
    lines, spent = [], 0
    for same in ranked:
        lines.append(writer.line(same))
        spent += lines[-1].tokens
        if spent > room:
            break
    if spent <= room:
        return iter(lines)
    while lines and spent > room // 2:
        spent -= lines.pop().tokens
    by_tool = defaultdict[str, list[Use]](list)
    for use in sorted((use for same in ranked[len(lines) :] for use in same), key=lambda use: (use.position, use.nth)):
        by_tool[use.call.name].append(use)
    folded = []
    for n, rest in enumerate(sorted(by_tool.values(), key=len)):
        folded.append(writer.folded(rest, (room - spent) // (len(by_tool) - n)))
        spent += folded[-1].tokens
    while lines and spent > room:
        spent -= lines.pop().tokens
    return iter([*folded, *lines])


def _repeats(uses: Sequence[Use]) -> list[list[Use]]:
    same = defaultdict[object, list[Use]](list)
    for use in uses:
        same[use.call.name, use.call.arguments, use.has_failed, use.ids and not use.looks_like_read and use.ids].append(
            use
        )
    return sorted(same.values(), key=lambda uses: (uses[-1].position, uses[-1].nth))


def _ranked(repeats: Sequence[list[Use]]) -> list[list[Use]]:
    """Rare kinds of call come first, and routine reads last. None comes before a later change to what it is about."""
    kinds = Counter(use.kind for same in repeats for use in same)
    lowest: dict[str, float] = {}
    scored = []
    for same in reversed(repeats):
        use = same[-1]
        score = 1 / kinds[use.kind] + (0 if use.looks_like_read else 1 / _ROUTINE)
        score = min([score, *(lowest[name] for name in use.subjects if name in lowest)])
        if not (use.looks_like_read or use.has_failed):
            lowest |= {name: min(score, lowest.get(name, score)) for name in use.subjects}
        scored.append((score, same))
    return [same for _, same in sorted(scored, key=lambda pair: -pair[0])]


def _arguments(use: Use) -> str:
    """On one line. Long arguments share the room, and a file that they name is never lost."""
    values = {name: " ".join(value.split()) for name, value in values_of(use.call).items() if value}
    room, shown = _LONGEST, {}
    for n, name in enumerate(sorted(values, key=lambda name: len(values[name]))):
        most = max(room // (len(values) - n), _SHORTEST)
        is_text_of_file = bool(use.files) and use.files[0] in values.values() and values[name] != use.files[0]
        is_long = len(values[name]) > most and values[name] not in use.files
        shown[name] = ("…" if is_text_of_file else f"{values[name][:most]}…") if is_long else values[name]
        room -= len(shown[name])
    text = ", ".join(f"{name}: {shown[name]}" if len(values) > 1 else shown[name] for name in values)[: 2 * _LONGEST]
    return " ".join([text, *[file for file in use.files if file not in text][:_ROUTINE]])


def _target(use: Use) -> str:
    return last_part(use.files[0]) if use.files else _arguments(use)[:_SHORTEST]
