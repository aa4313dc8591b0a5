"""Records how a message was rewritten, in a way that depends on no dialect and on no version of the renderer.

A template is the message as it was sent, with a hole for each string that is stored already: the blocks that were put
in front, and the strings of the message that it was made from. Most messages give the same few templates.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from policies.dialects.packing import put
from policies.text.jsontext import Json, loads

Path = tuple[str | int, ...]

_SHORT = 32
"""A string of no more characters than this is left in the template."""


def template_of(sent: Json, source: Json, blocks: Sequence[str] = ()) -> list[Any]:
    """The skeleton, and for each hole its path, what it has of the blocks, and the source's string after that.

    A hole has all of the blocks, none of them, or one span of them.
    """
    skeleton, holes, prefix = _copy(sent), list[Any](), "".join(blocks)
    spans = dict(zip(blocks, pairwise(accumulate(map(len, blocks), initial=0)), strict=True))
    numbers = {text: n for n, (_, text) in enumerate(_strings(source))}
    for path, text in _strings(sent):
        begins = bool(prefix) and text.startswith(prefix)
        rest = text[len(prefix) :] if begins else text
        if not begins and text in spans:
            holes.append([path, spans[text], ""])
            put(skeleton, path, None)
        elif begins or (len(rest) > _SHORT and rest in numbers):
            holes.append([path, begins, numbers.get(rest, rest)])
            put(skeleton, path, None)
    return [skeleton, holes]


def filled(template: str, source: Json, prefix: str = "") -> Json:
    skeleton, holes = loads(template)
    message: Json = skeleton
    strings = [text for _, text in _strings(source)]
    for path, begins, rest in holes:
        blocks = prefix[slice(*begins)] if isinstance(begins, list) else prefix * begins
        put(message, path, blocks + (rest if isinstance(rest, str) else strings[rest]))
    return message


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(inner) for key, inner in value.items()}
    return list(map(_copy, value)) if isinstance(value, list) else value


def _strings(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(inner, (*path, key))
