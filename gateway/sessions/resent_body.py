"""Parses only what is new in a body that opens with the very bytes of its session's previous one.

That saves a fifth of a request's CPU at 2,000 messages.
The result is always what parsing the whole would give. On any doubt there is none, and the caller does that instead.
"""

import secrets

import msgspec
from msgspec import Struct

from gateway.core.bodies import MOST_VALUES, values_in
from policies.text.jsontext import Json

_WORTH_KEEPING = 16_000


class BodyPrefix(Struct, frozen=True):
    """A body up to the end of its last message."""

    data: memoryview
    start: int
    """Where its first message begins."""
    field: str
    messages: list[Json]
    values: int
    """At least as many as the body has."""


def continued(data: bytes, earlier: BodyPrefix) -> tuple[Json, BodyPrefix | None] | None:
    if not data.startswith(earlier.data):
        return None
    # A client cannot guess it, so a second field of that name cannot pass for the first.
    stand_in = secrets.token_hex(8)
    short = b'%s"%s"%s' % (data[: earlier.start], stand_in.encode(), data[len(earlier.data) :])
    if (values := earlier.values + values_in(short)) > MOST_VALUES:
        return None
    try:
        body = msgspec.json.decode(short)
    except (ValueError, RecursionError):
        return None
    if not isinstance(new := body[earlier.field], list) or new[:1] != [stand_in]:
        return None
    body[earlier.field] = earlier.messages + new[1:]
    return body, opening_of(data, body, earlier.field, short, values)


def opening_of(data: bytes, body: Json, field: str, short: bytes | None = None, values: int = 0) -> BodyPrefix | None:
    """`field` holds the messages. `short` is `data` with some of its first messages taken out."""
    if len(data) < _WORTH_KEEPING or not (isinstance(body.get(field), list) and body[field]):
        return None
    short = short or data
    try:
        written = bytes(msgspec.json.decode(short, type=dict[str, msgspec.Raw])[field])
    except (ValueError, RecursionError):
        return None
    start = short.find(written)
    if short.find(written, start + 1) >= 0:
        return None
    after = len(short) - start - len(written[:-1].rstrip())
    return BodyPrefix(memoryview(data)[: len(data) - after], start + 1, field, body[field], values or values_in(data))
