"""Proves that a route can never match. Where it cannot prove that, it says nothing."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from policies.schema.routes import Condition, Range

_Test = tuple[str, Any]
_LEAST = {"turns": 1}


def why_impossible(condition: Condition, tenants: Sequence[str]) -> str:
    tests = list(_required(condition))
    for name in dict(tests):
        values = [value for other, value in tests if other == name]
        if isinstance(values[0], Range):
            least = max(_LEAST.get(name, 0), *(bounds.min for bounds in values))
            if any(bounds.max is not None and bounds.max < least for bounds in values):
                return f"no number of {name} is within its bounds"
        elif isinstance(values[0], bool) and len(set(values)) > 1:
            return f"{name} must be both true and false"
        elif () in values:
            return f"{name} is an empty list"
    for name, value in tests:
        if name == "percent" and value == 0:
            return "its percent is 0"
        if name == "any" and all(why_impossible(inner, tenants) for inner in value):
            return "none of the conditions under `any` can hold"
        if name == "not_" and covers(value, condition):
            return "its `not` rules out all that the rest asks for"
        if name == "tenant" and not any(
            fnmatchcase(t, glob) or glob.startswith("key-") for glob in value for t in tenants or ["key-"]
        ):
            return "no name in `keys` fits its tenant"
    return ""


def covers(wide: Condition, narrow: Condition) -> bool:
    """Whether every request that matches `narrow` matches `wide`."""
    known = list(_required(narrow))

    def follows(name: str, value: Any) -> bool:
        if name == "any" and any(covers(inner, narrow) for inner in value):
            return True
        if name == "percent" and value == 100:
            return True
        if isinstance(value, Range) and value.max is None and value.min <= _LEAST.get(name, 0):
            return True
        return any(name == other and _within(name, given, value) for other, given in known)

    if all(follows(name, value) for name, value in _required(wide)):
        return True
    return any(name == "any" and value and all(covers(wide, inner) for inner in value) for name, value in known)


def _required(condition: Condition) -> Iterator[_Test]:
    for name, value in condition:
        if name == "all":
            for inner in value or ():
                yield from _required(inner)
        elif name == "header":
            yield from ((f"header {key.lower()}", tuple(map(str.lower, globs))) for key, globs in (value or {}).items())
        elif value is not None:
            yield name, value


def _within(name: str, narrow: Any, wide: Any) -> bool:
    if isinstance(wide, Range):
        return wide.min <= narrow.min and (wide.max is None or (narrow.max is not None and narrow.max <= wide.max))
    if name == "percent":
        return bool(narrow <= wide)
    if name == "keywords":
        return set(map(str.lower, narrow)) <= set(map(str.lower, wide))
    if name in ("model", "tenant") or name.startswith("header "):
        return all(any(fnmatchcase(value, glob) for glob in wide) for value in narrow)
    return bool(narrow == wide)
