"""Splits server-sent events, however the bytes arrive."""

from collections.abc import Iterator

from policies.dialects.fields import parsed
from policies.text.jsontext import Json, dumps

_LONGEST_SPREAD = 100_000


class EventStream:
    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._spread = b""
        self.has_comment = False
        """Servers send comments to keep a silent connection open."""

    @property
    def is_between_events(self) -> bool:
        return not (self._line or self._spread)

    def data_in(self, chunk: bytes) -> Iterator[bytes]:
        """The value of each `data` line that this chunk completes."""
        # Lines of bytes end only at CR and LF. Lines of text would also end at U+2028, inside the JSON.
        for line in chunk.splitlines(keepends=True):
            if line[-1] not in b"\r\n":
                self._line.append(line)
                continue
            if self._line:
                line = b"".join([*self._line, line])
                self._line.clear()
            if line.startswith(b"data:"):
                yield line[5:].strip()
            elif line.startswith(b":"):
                self.has_comment = True

    def event_of(self, data: bytes) -> Json:
        """Empty until the last line of an event whose JSON is spread over several."""
        event = (self._spread and parsed(self._spread + data)) or parsed(data)
        self._spread = b"" if event else (self._spread + data)[-_LONGEST_SPREAD:]
        return event


def named_event(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (str(event.get("type")).encode(), dumps(event))
