"""A dialect, and the read-only views through which all other code sees its messages."""

from collections.abc import Iterable, Sequence
from typing import overload

from msgspec import Struct

from policies.dialects.base import InvalidRequest, MessageFormat, ReplyFormat, RequestFormat, StateFormat
from policies.dialects.content import Edit, Media, Opaque, Part, Text, ToolCall, ToolResult
from policies.text.jsontext import Json
from policies.text.tokens import Count


class Dialect(Struct, frozen=True, eq=False):
    name: str
    messages: MessageFormat
    requests: RequestFormat
    replies: ReplyFormat
    state: StateFormat | None = None

    def read(self, raw: Json, edits: tuple[Edit, ...] = ()) -> "Content":
        """`raw` must have passed `messages.check`."""
        fields = self.messages.read(raw)
        parts = fields.parts
        if len(parts) == 1 and isinstance(only := parts[0], Text):
            return Content(self, raw, only.text, *fields, edits=edits)
        return Content(
            self,
            raw,
            "\n".join(part.text for part in parts if isinstance(part, Text | ToolResult)),
            *fields,
            calls=tuple(part for part in parts if isinstance(part, ToolCall)),
            results=tuple(part for part in parts if isinstance(part, ToolResult)),
            media=tuple(part for part in parts if isinstance(part, Media)),
            edits=edits,
        )

    def read_choice(self, choice: Json | list[Json]) -> "list[Content]":
        """A reply that was broken off is stored as it came. Empty if it is too malformed to read."""
        try:
            return list(Contents(self, choice if isinstance(choice, list) else [{"role": "assistant"} | choice]))
        except InvalidRequest:
            return []

    def unpacked(self, packed: str, text: str) -> "Content":
        """A stored message, without its large media."""
        return self.read(self.messages.unpack(packed, text, None))

    def edited(self, raw: Json, edits: Iterable[Edit]) -> Json:
        for edit in edits:
            raw = self.messages.apply(raw, edit)
        return raw


class Content(Struct, frozen=True, eq=False):
    """A read-only view of one message as its ordered parts."""

    dialect: Dialect
    raw: Json
    text: str
    """That of its text parts and tool results together. The fields after it are those of `MessageFields`."""
    role: str
    parts: tuple[Part, ...]
    name: str
    attached: bool
    dependent: bool
    holds_state: bool
    compacts: bool
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    media: tuple[Media, ...] = ()
    edits: tuple[Edit, ...] = ()
    """What has been done to the client's message to make this one."""

    @property
    def has_reasoning(self) -> bool:
        return any(isinstance(part, Opaque) and part.is_reasoning for part in self.parts)

    @property
    def outputs(self) -> list[str]:
        """What the provider's own tools were asked and gave."""
        return [part.text for part in self.parts if isinstance(part, Opaque) and part.is_output and part.text]

    @property
    def is_empty_reply(self) -> bool:
        if self.role != "assistant" or self.text.strip() or self.calls or self.media:
            return False
        return not any(isinstance(part, Opaque) and not part.is_reasoning for part in self.parts)

    def tokens(self, count: Count) -> int:
        return self.dialect.messages.tokens_of(self.raw, count)

    def edited(self, edit: Edit) -> "Content":
        """Returns this very content if the edit changes nothing."""
        raw = self.dialect.messages.apply(self.raw, edit)
        return self if raw is self.raw else self.dialect.read(raw, (*self.edits, edit))


class Contents(Sequence[Content]):
    """A request's messages. Each is checked and read only when it is asked for, since most were seen before."""

    def __init__(self, dialect: Dialect, raws: list[Json], offset: int = 0) -> None:
        """`offset` is the first one's place in the body, by which a malformed one is named."""
        self.dialect, self.raws, self._offset = dialect, raws, offset
        self._read: dict[int, Content] = {}

    def __len__(self) -> int:
        return len(self.raws)

    @overload
    def __getitem__(self, index: int) -> Content: ...
    @overload
    def __getitem__(self, index: slice) -> "Contents": ...
    def __getitem__(self, index: int | slice) -> "Content | Contents":
        if isinstance(index, slice):
            part = Contents(self.dialect, self.raws[index], self._offset + index.indices(len(self))[0])
            part._read = self._read
            return part
        raw, place = self.raws[index], self._offset + index % len(self)
        if place not in self._read:
            self._check(raw, place)
            self._read[place] = self.dialect.read(raw)
        return self._read[place]

    def with_raws(self, raws: list[Json]) -> "Contents":
        return Contents(self.dialect, raws, self._offset)

    def check(self, start: int = 0) -> None:
        """Raises `InvalidRequest` if a message from `start` on cannot be read."""
        for place, raw in enumerate(self.raws[start:], self._offset + start):
            self._check(raw, place)

    def _check(self, raw: Json, place: int) -> None:
        try:
            self.dialect.messages.check(raw)
        except InvalidRequest as error:
            name = f"{self.dialect.requests.MESSAGES}[{place}]"
            raise InvalidRequest(f"{name}: {error}.", name) from None
