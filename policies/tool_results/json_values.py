"""A large JSON value as a smaller one of the same shape. Whatever is left out is counted where it stood."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from policies.tool_results.excerpts import Excerpts
from policies.tool_results.kinds import failure_in, written
from policies.tool_results.names import is_id_key
from policies.tool_results.wanted import named

_MORE = "…"
_SHORT_TEXT = 400
_SEARCHED = 20


class Shapes:
    def __init__(
        self, value: Any, sought: Sequence[str] = (), topic: frozenset[str] = frozenset(), words: Sequence[str] = ()
    ) -> None:
        self._value, self._sought, self._topic, self._words = value, sought, topic, words
        self._wanted = frozenset(sought)
        self._excerpts: dict[str, Excerpts] = {}
        self._notable: dict[int, list[int]] = {}
        self._keys: dict[int, list[str]] = {}

    def at(self, level: int) -> str:
        """Level 0 is an outermost shell. The next few add depth and fields; the rest, items and longer strings."""
        return written(self._pruned(self._value, level, level if level < 6 else -1))

    def _pruned(self, value: Any, level: int, depth: int) -> Any:
        if isinstance(value, str):
            return self._text(value, 40 * level)
        if isinstance(value, list):
            kept = self._chosen(value, max(1, level - 7) if depth else 0)
            items = [self._pruned(value[n], level, depth - 1) for n in sorted(kept)]
            if rest := len(value) - len(kept):
                labels = (_label(item) for n, item in enumerate(islice(value, 8 * level)) if n not in kept)
                items.append(_more(rest, "items", list(filter(None, labels))[: 4 * (len(kept) - 1)] if kept else []))
            return items
        if isinstance(value, dict):
            keys = list(islice(value, 8 * level if depth else 0))
            if depth and len(keys) < len(value):
                asked = dict.fromkeys((*self._sought, *self._named_keys(value)[: level // 2], "error", "errors"))
                keys += [key for key in asked if key in value and key not in keys]
            fields = {key: self._pruned(value[key], level, depth - 1) for key in keys}
            return fields | ({_MORE: _more(rest, "fields", [])} if (rest := len(value) - len(keys)) else {})
        return value

    def _text(self, text: str, size: int) -> str:
        if len(text) <= size + 40:
            return text
        if size < _SHORT_TEXT:
            return f"{text[:size]}[… {len(text) - size:,} more characters]"
        if text not in self._excerpts:
            self._excerpts[text] = Excerpts(text, self._sought, self._topic, self._words)
        return self._excerpts[text].within(size)

    def _chosen(self, items: list[Any], most: int) -> set[int]:
        """The first item, those that failed or were asked about, the last, and then the next from the start."""
        if len(items) <= most + (most > 1):
            return set(range(len(items)))
        if most < 2:
            return set(range(most))
        if id(items) not in self._notable:
            asked = [n for n, item in enumerate(items) if self._is_sought(item)] if self._wanted else []
            failed = [n for n, item in enumerate(items) if failure_in(item)]
            worded = named(list(map(written, items)), self._words) if self._words else []
            notable = [*(asked if len(asked) <= _SEARCHED else []), *worded[:3], *failed, *worded[3:]]
            self._notable[id(items)] = list(dict.fromkeys(notable))
        order = dict.fromkeys([0, *self._notable[id(items)][: most * 2 // 3], len(items) - 1, *range(most)])
        return set(islice(order, most))

    def _named_keys(self, fields: dict[str, Any]) -> list[str]:
        if self._words and id(fields) not in self._keys:
            keys = list(fields)
            self._keys[id(fields)] = [keys[n] for n in named(list(map(written, fields.items())), self._words)]
        return self._keys.get(id(fields), [])

    def _is_sought(self, item: Any) -> bool:
        values = item.values() if isinstance(item, dict) else (item,)
        return any(isinstance(value, str | int) and str(value) in self._wanted for value in values)


def _label(item: Any) -> str:
    """What a record could be fetched again by."""
    fields = item.items() if isinstance(item, dict) else ()
    ids = (str(value) for key, value in fields if isinstance(value, str | int) and is_id_key(key))
    return next((label for label in ids if len(label) <= 120), "")


def _more(number: int, what: str, labels: list[str]) -> str:
    return f"{_MORE} {number:,} {what} left out" + (f", among them: {' '.join(labels)}" if labels else "")
