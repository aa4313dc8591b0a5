"""Reads a file of JSON Lines, JSON or YAML, gzipped or not, as records that know their line."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from gateway.config.document import CUT_BY_COMMENT, check_spaces
from gateway.core.errors import OperatorError

_CUT_BY_COMMA = "a comma ends a text inside [ ] or { }. Put the text in quotes, or a space after a comma between two."


class FileRecord(dict[Any, Any]):
    line = 0


def records_in(path: Path) -> list[tuple[int, Any]]:
    """Each top-level value, or each item of a top-level list, with the line that it begins on."""
    text, is_yaml = read_text(path), bool({".yaml", ".yml"} & {suffix.lower() for suffix in path.suffixes})
    try:
        values = list(_yaml_values(path, text) if is_yaml else _json_values(path, text))
    except RecursionError:
        raise OperatorError(f"{path}: is nested too deeply.") from None
    records = [(line, item) for line, value in values for item in (value if isinstance(value, list) else [value])]
    return [(getattr(item, "line", line), item) for line, item in records]


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OperatorError(f"{path}:{line}: is not UTF-8. Save the file as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise OperatorError(f"{path}: the gzip data is damaged or cut short.") from None
    except OSError as error:
        raise OperatorError(f"{path}: {error.strerror}.") from None


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Values may span lines, so that a file which was pretty-printed still loads."""
    decoder, content, end, counted, line = json.JSONDecoder(), re.compile(r"[^\s\ufeff]"), 0, 0, 1
    while found := content.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, found.start())
        except ValueError as error:
            at = f" at line {error.lineno}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
            hint = " Save the file as UTF-8." if "\0" in text else " A YAML file's name must end in .yaml." * (not end)
            raise OperatorError(f"{path}:{line}: not valid JSON: {getattr(error, 'msg', error)}{at}.{hint}") from None
        yield line, value


def _yaml_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    class Loader(yaml.SafeLoader):
        """A value is a number or a boolean only if it reads back as typed: `no`, `0123` and `12:30` stay text."""

        def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
            node = super().compose_scalar_node(anchor)
            after, place = node.end_mark.index, f"{path}:{node.end_mark.line + 1}"
            if not node.style and node.value and re.match(r" +#\S", text[after : after + 9]):
                raise OperatorError(f"{place}: {CUT_BY_COMMENT}")
            if not node.style and re.match(r"\d,\d{3}(?!\d)", text[after - 1 : after + 5]):
                raise OperatorError(f"{place}: {_CUT_BY_COMMA}")
            return node

    def scalar(loader: Loader, node: Any) -> Any:
        exact = re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,14})(\.[0-9]{0,8}[1-9])?", node.value)
        return json.loads(node.value) if exact and json.dumps(json.loads(node.value)) == node.value else node.value

    def mapping(loader: Loader, node: Any) -> FileRecord:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        record = FileRecord(loader.construct_mapping(node, deep=True))
        record.line = node.start_mark.line + 1
        if len(set(keys)) < len(keys):
            raise OperatorError(
                f'{path}:{record.line}: a key is given twice. Begin each message and question with "- ".'
            )
        if node.flow_style and any(text[key.end_mark.index] in ",}" for key, _ in node.value):
            raise OperatorError(f"{path}:{record.line}: {_CUT_BY_COMMA}")
        return record

    for kind in ("bool", "int", "float", "timestamp", "value"):
        Loader.add_constructor(f"tag:yaml.org,2002:{kind}", scalar)
    Loader.add_constructor("tag:yaml.org,2002:map", mapping)
    try:
        yield from ((1, value) for value in yaml.load_all(text, Loader) if value is not None)
    except yaml.MarkedYAMLError as error:
        check_spaces(str(path), text)
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = 'Indent with spaces, and put text in quotes if it has ": ", or a "?" inside [ ] or { }.'
        raise OperatorError(f"{path}:{line}: not valid YAML: {error.problem}. {hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise OperatorError(f"{path}:{line}: holds a control character. Save the file as UTF-8 text.") from None
