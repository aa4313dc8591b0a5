"""Records how a message was rewritten, in a way that depends on no dialect and on no version of the renderer.

A template is the message as it was sent, with a hole for each string that is stored already: the blocks that were put
in front, and the strings of the message that it was made from. Most messages give the same few templates.
"""

from collections.abc import Iterator
from typing import Any

from policies.dialects.packing import put
from policies.text.jsontext import Json, dumps, loads

Path = tuple[str | int, ...]

_SHORT = 32
"""A string of no more characters than this is left in the template."""


def template_of(sent: Json, source: Json, prefix: str = "") -> list[Any]:
    """The skeleton, and for each hole its path, whether it begins with `prefix`, and the source's string after that."""
    skeleton, holes = loads(dumps(sent)), []
    numbers = {text: n for n, (_, text) in enumerate(_strings(source))}
    for path, text in _strings(sent):
        begins = bool(prefix) and text.startswith(prefix)
        rest = text[len(prefix) :] if begins else text
        if begins or (len(rest) > _SHORT and rest in numbers):
            holes.append([path, begins, numbers.get(rest, rest)])
            put(skeleton, path, None)
    return [skeleton, holes]


def filled(template: str, source: Json, prefix: str = "") -> Json:
    skeleton, holes = loads(template)
    message: Json = skeleton
    strings = [text for _, text in _strings(source)]
    for path, begins, rest in holes:
        put(message, path, prefix * begins + (rest if isinstance(rest, str) else strings[rest]))
    return message


def _strings(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(inner, (*path, key))
