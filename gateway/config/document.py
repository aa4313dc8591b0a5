"""A YAML file as plain values, with the line of each, so that a mistake can be named by its place.

An unquoted value is a number or a boolean only if it reads back as it was typed: `no`, `0123` and `1.10` stay text
until the schema says what they are.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from gateway.core.errors import OperatorError

Place = tuple[str | int, ...]

_MOST_VALUES = 100_000
_DEEPEST = 40
_WORDS = {"true": True, "false": False, "null": None, "~": None}
_VARIABLE = r"\$(\$)(?=\{)|\$\{(\w+)(?::-([^}]*))?\}"
_HOLDING_SECRETS = frozenset({"admin_token", "keys", "api_key"})
CUT_BY_COMMENT = '"#" begins a comment, which cuts this text short. Put the text in quotes, or a space after the "#".'


class ConfigError(OperatorError):
    """One line for each mistake, with its place, the problem and the remedy."""


@dataclass
class YamlFile:
    name: str
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[Place, int] = field(default_factory=dict)

    def at(self, place: Place, problem: str, key: str | int = "") -> str:
        """The line is that of `key` under `place`, or else of the nearest thing around it that was written."""
        full = (*place, key)
        line = next((self.lines[full[:n]] for n in range(len(full), 0, -1) if full[:n] in self.lines), None)
        path = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
        return ": ".join(filter(None, [f"{self.name}:{line}" if line else self.name, path, problem]))

    def error(self, place: Place, problem: str) -> ConfigError:
        return ConfigError(self.at(place, problem))


def parse(
    name: str, text: str, environment: Mapping[str, str], only: Collection[str] | None = None, *, keyless: bool = False
) -> YamlFile:
    """With `keyless`, a variable that holds a secret may be unset."""
    check_spaces(name, text)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax(name, text, error)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{name}:{line}: holds a control character. Save the file as UTF-8 text.") from None
    except RecursionError:
        raise ConfigError(f"{name}: is nested more than {_DEEPEST} levels deep") from None
    if root is None or (isinstance(root, yaml.ScalarNode) and not root.value):
        raise ConfigError(f"{name}: the file is empty. Write a config with `ctxmode init`.")
    if not isinstance(root, yaml.MappingNode):
        line = root.start_mark.line
        raise ConfigError(f"{name}:{line + 1}: expected `key: value` lines.{_hint(text, line)}")
    if only is not None:
        root.value = [(key, value) for key, value in root.value if str(key.value) in only]
    document = YamlFile(name)
    document.values = _YamlReader(document, text, environment, keyless).value(root, ())
    return document


def check_spaces(name: str, text: str) -> None:
    # Pasted from a web page, or typed with a Chinese keyboard, these look like spaces and are read as letters.
    if found := re.search(
        r"(?m)^ *(?:[\u00a0\u3000][ \u00a0\u3000]*+(?:- )?[a-z_]+:|(?:- )?[a-z_]+:[\u00a0\u3000])", text
    ):
        line = text.count("\n", 0, found.start()) + 1
        raise ConfigError(f"{name}:{line}: has a no-break or full-width space. Use an ordinary one.")


@dataclass
class _YamlReader:
    document: YamlFile
    text: str
    environment: Mapping[str, str]
    keyless: bool
    read: int = 0

    def value(self, node: yaml.Node, place: Place) -> Any:
        self.read += 1
        self.document.lines.setdefault(place, node.start_mark.line + 1)
        if self.read > _MOST_VALUES or len(place) > _DEEPEST:
            raise self.document.error(place[:2], f"more than {_MOST_VALUES:,} values or {_DEEPEST} levels")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(child, (*place, n)) for n, child in enumerate(node.value)]
        is_sentence = not getattr(node, "style", None) and (" " in node.value or not node.value.isascii())
        if is_sentence and re.match(r" #\d", self.text[node.end_mark.index : node.end_mark.index + 3]):
            raise self.document.error(place, CUT_BY_COMMENT)
        text = re.sub(_VARIABLE, lambda found: self._variable(found, place), node.value)
        return text if getattr(node, "style", None) else _typed(text, exact="extra" not in place)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        values: dict[str, Any] = {}
        first: dict[str, int] = {}
        for key, child in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f'{self.document.name}:{line}: a key must be a name. Quote text that has "{{" in it.')
            here = (*place, key.value)
            self.document.lines[here] = line
            if key.value in first:
                raise self.document.error(here, f"is already set on line {first[key.value]}. Remove one of them.")
            first[key.value] = line
            if key.value == "<<":
                for source in child.value if isinstance(child, yaml.SequenceNode) else [child]:
                    if not isinstance(merged := self.value(source, here), dict):
                        raise self.document.error(here, "only a mapping can be merged")
                    values = merged | values
            elif not (isinstance(child, yaml.ScalarNode) and not child.value and not child.style):
                values[key.value] = self.value(child, here)
            elif place[:1] == ("policies",) and len(place) <= 2:
                # A policy or a layer whose settings are all commented out is still meant to be there.
                values[key.value] = {}
            elif place[:1] in (("keys",), ("routes",), ("collections",)):
                raise self.document.error(here, "has no value. Give it one, or remove the line.")
        return values

    def _variable(self, found: re.Match[str], place: Place) -> str:
        escaped, name, default = found.groups()
        value = escaped or self.environment.get(name) or default
        if (
            value is None
            and self.keyless
            and (_HOLDING_SECRETS & set(place) or re.search("(?i)key|token|secret", name))
        ):
            return f"unset-variable-{name}"
        if value is None:
            state = "empty" if name in self.environment else "not set"
            raise self.document.error(place, f"the variable {name} is {state}. Set it, or write ${{{name}:-default}}.")
        return value


def _typed(text: str, *, exact: bool) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,30})", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and (not exact or str(float(text)) == text):
        return float(text)
    return text


def _syntax(name: str, text: str, error: yaml.MarkedYAMLError) -> str:
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark] or [0]
    for line in [*marks, marks[0] - 1]:
        if hint := _hint(text, line):
            return f"{name}:{line + 1}: not valid YAML.{hint}"
    begun = f" ({error.context}, from line {marks[-1] + 1})" if error.context and marks[-1] != marks[0] else ""
    return f"{name}:{marks[0] + 1}: not valid YAML: {error.problem}{begun}."


def _hint(text: str, line: int) -> str:
    written = "".join(text.split("\n")[line : line + 1]).split(" #")[0]
    hints = {
        r"^[^#]*\t": "Use spaces instead of tabs.",
        r"^[^#:]*：": 'Write ": " instead of the full-width "：".',
        r"^ *[\u3000\u00a0]": "Indent with ordinary spaces.",
        r"[{\[][^\"']*\$\{": 'Inside { } or [ ], put "${NAME}" in quotes.',
        r'"[^"]*\\[dwsDWS.(]': "Put a pattern with backslashes in single quotes.",
        r"^ *\w+:[^\s/]": "Put a space after the colon.",
    }
    return next((f" {hint}" for pattern, hint in hints.items() if re.search(pattern, written)), "")
