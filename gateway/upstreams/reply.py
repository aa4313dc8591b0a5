"""What every kind of upstream takes and gives: the client's own API, as bytes."""

import re
import time
from collections.abc import AsyncIterator, Mapping
from email.utils import mktime_tz, parsedate_tz

from msgspec import Struct
from msgspec.structs import replace

_EVENT_STREAM = "text/event-stream"
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
_LONGEST_WAIT = 3600


class Outgoing(Struct, frozen=True):
    path: str
    """Under the base URL, with any query, as it goes on the wire."""
    body: bytes
    headers: Mapping[str, str]
    """The caller's. The target decides which of them are sent."""
    method: str = "POST"

    __repr__ = object.__repr__  # It holds a key.


class Reply(Struct, frozen=True):
    status: int
    headers: list[tuple[bytes, bytes]]
    """With lower-case names, and fit to be passed on to the client."""
    chunks: AsyncIterator[bytes]

    def header(self, name: bytes) -> str:
        return next((value for key, value in self.headers if key == name), b"").decode("latin-1")

    @property
    def is_stream(self) -> bool:
        return self.status == 200 and _EVENT_STREAM in self.header(b"content-type")

    @property
    def retry_after(self) -> float:
        """The seconds that the upstream asks to be left alone for, up to an hour. 0 if it does not say."""
        for name, unit in ((b"retry-after-ms", 0.001), (b"retry-after", 1)):
            if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", written := self.header(name).strip()):
                return min(unit * float(written), _LONGEST_WAIT)
        try:
            date = parsedate_tz(self.header(b"retry-after"))
            return min(max(mktime_tz(date) - time.time(), 0), _LONGEST_WAIT) if date else 0
        except (ValueError, OverflowError):
            return 0

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])

    async def labelled(self) -> "Reply":
        """With the Content-Type of a stream, if its first bytes show it to be one. ChatGPT's backend sends none."""
        if self.status != 200 or self.is_stream or "json" in self.header(b"content-type"):
            return self
        start = b""
        async for chunk in self.chunks:
            start += chunk
            if len(start.lstrip()) >= max(map(len, _EVENT_STARTS)):
                break
        reply = replace(self, chunks=_Resumed(start, self.chunks))
        if not start.lstrip().startswith(_EVENT_STARTS):
            return reply
        others = [(name, value) for name, value in self.headers if name != b"content-type"]
        return replace(reply, headers=[*others, (b"content-type", _EVENT_STREAM.encode())])


class _Resumed(AsyncIterator[bytes]):
    """Chunks whose start has been read already. Unlike a generator, it need not be closed."""

    def __init__(self, start: bytes, rest: AsyncIterator[bytes]) -> None:
        self._start, self._rest = start, rest

    async def __anext__(self) -> bytes:
        start, self._start = self._start, b""
        return start or await anext(self._rest)
