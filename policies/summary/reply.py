"""Reads the changes out of a summariser's reply, however it is wrapped. Nothing is taken from an unfinished one."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import json_repair
from msgspec import Struct

_LONGEST = 40_000
_MOST_CHANGES = 60


class UnusableReply(ValueError):
    """Says why, without quoting anyone."""


class Change(Struct, frozen=True):
    """A new entry, the end of an old one, or both at once."""

    field: str = ""
    text: str = ""
    source: int | None = None
    """The number of the message that the model says it rests on."""
    quote: str = ""
    """The words of that message which show it."""
    removes: str = ""
    """The handle of an entry in the record."""
    topic: str = ""


def changes(reply: str, fields: Collection[str]) -> list[Change]:
    # Some templates open the reasoning in the prompt, so a reply may hold only its closing tag.
    answer = re.split(r"(?i)</(?:think|thinking|reasoning|thought)>", reply)[-1].strip()
    if re.match(r"(?i)<(?:think|thinking|reasoning|thought)>", answer):
        raise UnusableReply("the reply ends inside its reasoning")
    if not answer:
        raise UnusableReply("the reply is empty")
    if len(answer) > _LONGEST:
        raise UnusableReply("the reply is longer than was asked for")
    known = {"add", "remove", *(field.casefold() for field in fields)}
    for written in reversed(list(_objects(answer))):
        try:
            parsed = json_repair.loads(written)
        except (ValueError, RecursionError):
            continue
        if isinstance(parsed, dict):
            lists = {str(key).casefold(): value for key, value in parsed.items() if str(key).casefold() in known}
            if lists or re.fullmatch(r"(?:```\w*\s*)?\{\s*\}\s*(?:```)?", answer):
                found = [_change(key, row) for key, rows in lists.items() for row in _listed(rows)]
                return found[:_MOST_CHANGES]
    raise UnusableReply("the reply holds no JSON object with the changes")


def _objects(text: str) -> Iterator[str]:
    """The outermost pairs of braces. The repair would close an open one and so pass off half a reply as a whole."""
    depth, start, quoted = 0, 0, False
    for found in re.finditer(r'\\.|["{}\n]', text):
        mark = found[0]
        if mark in '"\n':
            quoted = mark == '"' and depth > 0 and not quoted
        elif mark == "{" and not quoted:
            depth, start = depth + 1, start if depth else found.start()
        elif mark == "}" and not quoted and depth and not (depth := depth - 1):
            yield text[start : found.end()]
    if depth:
        raise UnusableReply("the reply is cut off")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _change(key: str, row: Any) -> Change:
    row = row if isinstance(row, dict) else {"id" if key == "remove" else "text": row}

    def said(name: str) -> str:
        value = next(iter(_listed(row.get(name))), "")
        return " ".join(str(value).split()) if isinstance(value, str | int) else ""

    number = re.search(r"\d{1,9}", said("source"))
    source = int(number[0]) if number else None
    if key == "remove":
        return Change(source=source, quote=said("quote"), removes=said("id").lower())
    field = said("field").casefold() if key == "add" else key
    return Change(field, said("text"), source, said("quote"), said("replaces").lower(), said("topic").casefold()[:40])
