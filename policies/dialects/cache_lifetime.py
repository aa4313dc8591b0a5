"""Reads how long a request asks its provider to cache it for."""

from typing import Any

from policies.dialects.cache_marks import marks_in
from policies.text.jsontext import Json

LIFETIMES = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200, "24h": 86_400}
"""In seconds, by the names that the providers give them."""
_NEWEST = 8
"""Clients mark their newest messages. Reading all of a history that has no marks would slow every request."""


def marked_lifetime(body: Json) -> str:
    """A name in `LIFETIMES`, or empty. The last mark decides, because it covers the whole prompt before it."""
    options = body.get("prompt_cache_options")
    written = options.get("ttl") if isinstance(options, dict) else None
    written = written or body.get("prompt_cache_retention") or _ttl_of_last_mark(body)
    return written if isinstance(written, str) and written in LIFETIMES else ""


def _ttl_of_last_mark(body: Json) -> Any:
    tools, system, messages = (_listed(body.get(name)) for name in ("tools", "system", "messages"))
    for holder in reversed([*tools, *system, *messages[:1], *messages[-_NEWEST:], body]):
        if marks := [mark for mark in marks_in(holder) if isinstance(mark, dict)]:
            return marks[-1].get("ttl", "5m")
    return None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
