"""Undoes the escapes, such as `\\u9000`, that programs write in data files. People search for the characters."""

import html
import json
import re
from contextlib import suppress

import yaml

# An escaped backslash is matched too, so that the letter after it is left alone.
_JSON_ESCAPE = r"\\\\|((?:\\u[0-9a-fA-F]{4})+|\\[/nrt])"


def unescaped(text: str, suffix: str) -> str:
    """All else stays as it was written, so a file with comments or a missing bracket is read as well."""
    if suffix in (".json", ".jsonl", ".properties"):
        return re.sub(
            _JSON_ESCAPE, lambda found: _storable(json.loads(f'"{found[1]}"')) if found[1] else found[0], text
        )
    if suffix == ".xml":
        return re.sub(r"&#(?:\d{1,7}|x[0-9a-fA-F]{1,6});", lambda found: html.unescape(found[0]), text)
    return _yaml(text) if suffix in (".yaml", ".yml") and "\\" in text else text


def _yaml(text: str) -> str:
    """Only a text in double quotation marks has escapes."""
    pieces, done = list[str](), 0
    with suppress(yaml.YAMLError, ValueError):
        for token in yaml.scan(text, yaml.SafeLoader):
            if isinstance(token, yaml.ScalarToken) and token.style == '"':
                pieces += text[done : token.start_mark.index], f'"{_storable(token.value)}"'
                done = token.end_mark.index
    return "".join([*pieces, text[done:]])


def _storable(text: str) -> str:
    """An escape may stand for NUL or for half a character, which a database refuses."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text).replace("\r", "")
