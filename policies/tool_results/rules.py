"""An operator's rules by tool. A result that a rule does not suit, or that reports an error, is left as it came."""

import re
from collections.abc import Sequence
from typing import Any

from policies.schema.tool_results import PLACEHOLDER, ToolRule
from policies.tool_results.kinds import failure_in, has_remark, parsed, written

_ABSENT = object()
_BREAKS = re.compile(r"[\r\n]+")


def applied(rule: ToolRule, text: str) -> str | None:
    """What the rule makes of a result; None to leave it alone."""
    value = parsed(text)
    if not value or failure_in(value):
        return None
    # An error can have any shape. Where the rule finds nothing, a message beside it may be the reason.
    paths = PLACEHOLDER.findall(rule.template or "") + list(rule.fields)
    if has_remark(value) and _is_blank([_at(value, path.split(".")) for path in paths]):
        return None
    if rule.template and (lines := _filled(rule.template, value)):
        return lines
    kept = _select(value, [path.split(".") for path in rule.fields]) if rule.fields else _ABSENT
    return None if kept is _ABSENT or kept == value else written(kept)


def _select(value: Any, paths: Sequence[Sequence[str]]) -> Any:
    if not all(paths) or value == []:
        return value
    if isinstance(value, list):
        items = [_select(item, paths) for item in value]
        if all(item is _ABSENT for item in items):
            return _ABSENT
        return [_emptied(whole) if item is _ABSENT else item for item, whole in zip(items, value, strict=True)]
    if not isinstance(value, dict):
        return _ABSENT
    below = {key: [path[1:] for path in paths if path[0] in (key, "*")] for key in value}
    kept = {key: _select(value[key], rest) for key, rest in below.items() if rest}
    return {key: child for key, child in kept.items() if child is not _ABSENT} or _ABSENT


def _emptied(item: Any) -> Any:
    """An item with none of the fields keeps its place, so that the others keep theirs."""
    return type(item)() if isinstance(item, dict | list) and not failure_in(item) else item


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_blank, value.values() if isinstance(value, dict) else value))
    return not value or not _plain(value).strip("0.")


def _filled(template: str, value: Any) -> str | None:
    """One line for an object, and one for each object of an array."""
    lines = []
    for record in value if isinstance(value, list) else [value]:
        values = {path: _at(record, path.split(".")) for path in PLACEHOLDER.findall(template)}
        if not all(values.values()):
            return None
        pieces = PLACEHOLDER.split(template)
        pieces[1::2] = [", ".join(map(_plain, values[path])) for path in pieces[1::2]]
        lines.append(_BREAKS.sub(" ", "".join(pieces)))
    return "\n".join(lines)


def _at(value: Any, path: Sequence[str]) -> list[Any]:
    if not path:
        return [value]
    if isinstance(value, list):
        return [found for item in value for found in _at(item, path)] if value else [value]
    if not isinstance(value, dict):
        return []
    children = value.values() if path[0] == "*" else [value[path[0]]] if path[0] in value else []
    return [found for child in children for found in _at(child, path[1:])]


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else written(value)
