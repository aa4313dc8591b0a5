"""JSON that survives a round trip: lone surrogates and integers of any size come back as they went in."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import msgspec

Json = dict[str, Any]


def loads(data: bytes | str) -> Any:
    """Raises ValueError for anything that is not JSON, and RecursionError for absurd nesting."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        # The fast parser also refuses lone surrogates, which browsers produce by cutting an emoji in half.
        return json.loads(data, parse_constant=_finite, parse_float=_finite)


def dumps(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def digest(*parts: str | bytes) -> str:
    """A 96-bit name for a sequence of values."""
    hashed = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        hashed.update(b"%d:" % len(data))
        hashed.update(data)
    return hashed.hexdigest()[:24]


def deeper_than(value: Any, levels: int) -> bool:
    level = [value]
    for _ in range(levels):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a number that JSON can hold")
    return number


def with_fields(body: Json, fields: Mapping[str, Any]) -> Json:
    """A null removes its field. Returns `body` itself if nothing changes."""
    if all(body.get(name) == value for name, value in fields.items()):
        return body
    return {name: value for name, value in {**body, **fields}.items() if value is not None or name not in fields}
