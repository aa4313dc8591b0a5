"""Records how a message was rewritten, in a way that depends on no dialect and on no version of the renderer.

A template is the message as it was sent, with a hole for each string that is stored already: the blocks that were put
in front, and the strings of the message that it was made from. Most messages give the same few templates.
"""

from collections.abc import Callable, Iterator
from typing import Any

from policies.dialects.packing import put
from policies.text.jsontext import Json, loads

Path = tuple[str | int, ...]

_SHORT = 32
"""A string of no more characters than this is left in the template."""


def template_of(sent: Json, source: Json, prefix: str = "") -> list[Any]:
    """The skeleton, and for each hole its path, whether it begins with `prefix`, and the source's string after that."""
    numbers, holes = {text: n for n, text in enumerate(_strings(source))}, []

    def hollowed(path: Path, text: str) -> str | None:
        begins = bool(prefix) and text.startswith(prefix)
        rest = text[len(prefix) :] if begins else text
        if not (begins or (len(rest) > _SHORT and rest in numbers)):
            return text
        holes.append([path, begins, numbers.get(rest, rest)])
        return None

    return [_mapped(sent, hollowed), holes]


def filled(template: str, source: Json, prefix: str = "") -> Json:
    skeleton, holes = loads(template)
    message: Json = skeleton
    strings = list(_strings(source))
    for path, begins, rest in holes:
        put(message, path, prefix * begins + (rest if isinstance(rest, str) else strings[rest]))
    return message


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _mapped(value: Any, change: Callable[[Path, str], str | None], path: Path = ()) -> Any:
    """A copy, with each string changed."""
    if isinstance(value, dict):
        return {key: _mapped(inner, change, (*path, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(inner, change, (*path, n)) for n, inner in enumerate(value)]
    return change(path, value) if isinstance(value, str) else value
