"""Which old calls and results an agent still needs. What a newer one has replaced is left out.

Any call that names a file is a view of that file. A tool's `keep` rule says more exactly what its calls are.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from policies.schema.tool_results import ToolResultsSettings, ToolRule
from policies.thread.messages import Thread
from policies.tool_results.kinds import parsed
from policies.tool_results.remarks import RARE
from policies.tool_results.uses import BRIEF, Use, last_part, uses_of, values_of

LOOK_BACK = 2000
"""Messages. Older ones are not searched for views, so that a cut stays quick."""
_REPEATED = 0.8
"""A view is replaced when newer views of its subject hold this share of its lines."""
_HALF_WORTH = 8
"""A call that is this many calls old says half as much about the agent's next step as the newest does."""
_WRITTEN, _LEAST_WORTH = 0.2, 0.1
"""What the agent wrote is worth this much beside what it read. A view that is worth less than the least is not kept."""
_LINE_NUMBER = re.compile(r"(?m)^\s*\d+[^\w\n]")
_ANY_TOOL = ToolRule()


def marked(uses: Sequence[Use], rules: ToolResultsSettings) -> list[Use]:
    """The newest plan of each tool, and then all that tools have loaded, newest first. A failed call is neither."""
    newest: dict[Hashable, tuple[bool, Use]] = {}
    for use in uses:
        rule = _rule(use, rules)
        if rule.keep and not (_named(use, rule) or use.has_failed):
            newest[_key(use, rule)] = rule.keep == "always", use
    return [use for _, use in sorted(newest.values(), key=lambda pair: (pair[0], -pair[1].position))]


def rare_calls(uses: Sequence[Use], rules: ToolResultsSettings) -> Iterator[tuple[Use, list[Use]]]:
    """For each tool without a rule, its newest good call or all of its few, each with those that are newer.

    They may be plans, skills or the user's answers. A file is left to the views, and a long record to its stub.
    """
    by_tool = defaultdict[str, list[Use]](list)
    for use in reversed(uses):
        if rules.keeping(use.call.name) is None and not use.has_failed:
            by_tool[use.call.name].append(use)
    for own in sorted(by_tool.values(), key=len):
        for n, use in enumerate(own if len(own) <= RARE else own[:1]):
            if not (use.looks_like_read and (use.files or parsed(use.result.text) is not None)):
                yield use, own[:n]


def views(uses: Sequence[Use], rules: ToolResultsSettings) -> list[Use]:
    """Those that show something that no newer one does, best first.

    A view is worth more the newer it is, and the more the agent's calls name its subject. One of a file that was
    named only once is worth little if this agent seldom comes back to a file.
    """
    attention, asked_again = defaultdict[str, float](float), dict[Hashable, float]()
    seen, lines, found = set[Hashable](), defaultdict[str, set[str]](set), list[tuple[Use, str, float]]()
    for age, use in enumerate(reversed(uses)):
        rule, recency = _rule(use, rules), 1 / (1 + age / _HALF_WORTH)
        subject = _subject(use, rule) if rule.keep or rule is _ANY_TOOL else ""
        for name in {subject, *map(last_part, use.files)}:
            attention[name] += recency
        # A failed write has changed nothing. A failed read or command is the newest view.
        if not subject or (key := _key(use, rule)) in seen or (use.has_failed and rule.writes):
            continue
        if _is_remark(use, rule):
            # Only the model can tell "unchanged" from "no such file", so the earlier view stays and brings this one.
            asked_again.setdefault(key, recency)
            continue
        seen.add(key)
        if _adds_lines(_shown(use), lines[subject]) and not _is_listing(use, subject):
            found.append((use, subject, asked_again.get(key, recency) * (1 if use.looks_like_read else _WRITTEN)))
    named = Counter(last_part(use.files[0]) for use in uses if use.files)
    comes_back = 1 - len(named) / (named.total() + 1)
    worth = {use: weight * attention[at] * (comes_back if named[at] == 1 else 1) for use, at, weight in found}
    return sorted((use for use in worth if worth[use] >= _LEAST_WORTH), key=lambda use: -worth[use])


def referred_to(thread: Thread, use: Use, rules: ToolResultsSettings) -> Use | None:
    """The earlier result that a brief one stands for, as when a client answers a second read with "unchanged"."""
    rule = _rule(use, rules)
    if not _is_remark(use, rule):
        return None

    def find() -> Use | None:
        before = uses_of(thread, reversed(thread[max(use.position - LOOK_BACK, 0) : use.position]))
        longer = (old for old in before if len(old.result.text) > max(BRIEF, 3 * len(use.result.text)))
        return next((old for old in longer if old.call.name == use.call.name and _key(old, rule) == key), None)

    key = _key(use, rule)
    return thread[use.position].derived(("refers to", use.nth, rule), find)


def _rule(use: Use, rules: ToolResultsSettings) -> ToolRule:
    return rules.keeping(use.call.name) or _ANY_TOOL


def _named(use: Use, rule: ToolRule) -> list[tuple[str, str]]:
    values = values_of(use.call) if rule.by else {}
    return [(name, values[name]) for name in rule.by if values.get(name)]


def _key(use: Use, rule: ToolRule) -> Hashable:
    """A newer call with the same key replaces this one."""
    if rule.keep == "latest":
        return use.call.name, *_named(use, rule)
    return use.call.name, use.call.arguments, rule.keep and use.result.text


def _subject(use: Use, rule: ToolRule) -> str:
    if rule.keep and (rule.keep == "always" or not _named(use, rule)):
        return ""
    if len(use.files) == 1 or not rule.keep:
        return last_part(use.files[0]) if use.files else ""
    return _named(use, rule)[0][1]


def _shown(use: Use) -> str:
    """What a call has written is a view of the file too, unless its result shows more."""
    return max(use.result.text, "\n".join(values_of(use.call).values()), key=len)


def _is_remark(use: Use, rule: ToolRule) -> bool:
    text = use.result.text.strip()
    is_a_line = len(text) <= BRIEF and "\n" not in text and not _LINE_NUMBER.match(text)
    return rule.refers_back and is_a_line and not use.has_failed and len(use.call.arguments) <= BRIEF


def _adds_lines(text: str, known: set[str]) -> bool:
    own = {line.strip() for line in _LINE_NUMBER.sub("", text).splitlines()} - {""}
    is_new = len(own & known) < _REPEATED * len(own)
    if is_new:
        known |= own
    return is_new


def _is_listing(use: Use, subject: str) -> bool:
    """A folder's listing repeats its path. The references keep its names for less."""
    return use.result.text.count(subject) > use.result.text.count("\n") // 3 + 1
