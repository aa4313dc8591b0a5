"""What a dialect must do. Each protocol here is met by a module of the dialect's package."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, overload

from msgspec import Struct

from policies.dialects.content import Edit, Media, Opaque, Part, Text, ToolCall, ToolResult
from policies.text.jsontext import Json
from policies.text.tokens import Count

MAX_NESTING = 200


class InvalidRequest(ValueError):
    """Says what is malformed. `param` names the field of the body."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param


class MessageFields(NamedTuple):
    role: str
    """Who speaks: `system`, `user`, `assistant` or `tool`, or another name that the client has used."""
    parts: tuple[Part, ...]
    name: str = ""
    """Which of several speakers wrote it."""
    attached: bool = False
    """It must stay with the assistant's message before it, as a tool result or a later item of one reply must."""


class MessageFormat(Protocol):
    IN_CALLS: str
    """A string that a packed message holds if it has tool calls, by which the store can be searched for those."""

    def check(self, raw: Json) -> None:
        """Raises `InvalidRequest` for a message that cannot be read. The rest is for the upstream to judge."""

    def read(self, raw: Json) -> MessageFields: ...
    def new(self, role: str, text: str) -> Json: ...
    def tokens_of(self, raw: Json, count: Count) -> int: ...
    def apply(self, raw: Json, edit: Edit) -> Json:
        """Returns `raw` itself if the edit changes nothing."""

    def merged(self, first: Json, second: Json) -> Json:
        """Two user messages as one."""

    def identity(self, media: Media) -> bytes:
        """The same for the same image or file, whatever cache marks it has."""

    def size(self, media: Media) -> int:
        """In bytes."""

    def is_link(self, media: Media) -> bool:
        """Whether it refers to data elsewhere, which may expire."""

    def surcharge(self, media: Media, count: Count) -> int:
        """What a model that charges by the patch asks for it, beyond its share of `tokens_of`."""

    def pack(self, raw: Json, keep: Callable[[str], str]) -> Json:
        """The message without its text and its large media. `keep` stores one of those media and returns its id."""

    def kept_ids(self, packed: str) -> list[str]: ...
    def unpack(self, packed: str, text: str, kept: Mapping[str, str] | None) -> Json:
        """Without `kept`, the large media have only their labels and sizes."""


class RequestOptions(Struct, frozen=True):
    """What the gateway needs to know of a request, apart from its messages."""

    model: str
    tools: Any
    """The tool list as it was written, or None."""
    declares_tools: bool
    stream: bool
    choices: int
    output_limit: int
    """0 if there is none."""
    thinking_budget: int
    keeps_reasoning: bool
    """The request asks the chat template to keep the reasoning of earlier turns."""


class RequestFormat(Protocol):
    PATH: str
    MESSAGES: str
    """The field that holds the list of messages."""

    def check(self, body: Json) -> None: ...
    def split(self, body: Json) -> tuple[list[Json], list[Json]]:
        """The system prompt, and the messages after it."""

    def options(self, body: Json) -> RequestOptions: ...
    def ids(self, body: Json) -> tuple[Any, Mapping[str, Any]]:
        """The body's name for its user, and the fields that may hold a session id. None of it is checked."""

    def prompt_text(self, body: Json) -> str:
        """What a provider puts in the prompt beside the messages, such as the tool list."""

    def tool_names(self, tools: Any) -> list[str]: ...
    def with_messages(self, body: Json, messages: list[Json]) -> Json:
        """`messages` begins with the system prompt. This and the next two return `body` itself if nothing changes."""

    def with_options(
        self,
        body: Json,
        *,
        model: str | None = None,
        temperature: float | None = None,
        output_limit: int | None = None,
        newer: bool = False,
    ) -> Json:
        """None leaves an option as it is. `newer`: the provider wants the newer name for the output limit."""

    def with_lower_limit(self, body: Json, output_limit: int) -> Json: ...
    def envelope(self, body: Json) -> Json:
        """The body without its messages and tools, which are stored apart."""

    def from_envelope(self, envelope: Json, messages: list[Json], tools: Any) -> Json: ...


class Usage(Struct, frozen=True):
    prompt: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    completion: int | None = None


class ReplyReader(Protocol):
    """Reads a copy of the upstream's reply, streamed or not. Nothing that it is given makes it fail."""

    usage: Usage
    error: bytes
    """An error that the upstream sent after its 200."""
    done: bool
    """The upstream has said that there is no more."""
    has_token: bool
    confidence: float | None
    finish_reasons: dict[int, str]

    @property
    def complete(self) -> bool: ...
    def read_whole(self, body: bytes) -> None: ...
    def feed(self, chunk: bytes) -> None: ...
    def catch_up(self) -> None:
        """Reads the chunks that `feed` has put off reading."""

    def end(self) -> None: ...
    def choices(self) -> list[Json]:
        """Each choice so far, as the upstream wrote it."""

    def reply(self) -> list[Json]:
        """The messages that join the thread, in a form that may be sent back. Empty if they cannot be read."""


class ReplyFormat(Protocol):
    def reader(self, choices: int) -> ReplyReader: ...
    def error_body(self, status: int, code: str, message: str, param: str | None) -> bytes: ...
    def error_event(self, body: bytes) -> bytes:
        """For a stream that has begun, and may have stopped in the middle of a line."""


class CachePlaces(Struct, frozen=True):
    """Where the planner wants the provider to cache. All numbers are places among the messages that are sent."""

    wanted: Sequence[tuple[int, bool]]
    """Best first: the last message of a prefix, and whether that prefix is to be stored or only to be found."""
    after_system: int
    first_received: int
    """The messages between the system prompt and this one came from the stored thread."""


class CacheFormat(Protocol):
    def marked(self, messages: list[Json], body: Json, places: CachePlaces, *, translated: bool) -> list[Json]:
        """`translated`: LiteLLM will translate the request for its provider."""


class Dialect(Struct, frozen=True, eq=False):
    name: str
    messages: MessageFormat
    requests: RequestFormat
    replies: ReplyFormat
    cache: CacheFormat

    def read(self, raw: Json, edits: tuple[Edit, ...] = ()) -> "Content":
        """`raw` must have passed `messages.check`."""
        role, parts, name, attached = self.messages.read(raw)
        if len(parts) == 1 and isinstance(only := parts[0], Text):
            return Content(self, raw, role, parts, name, attached, only.text, edits=edits)
        return Content(
            self,
            raw,
            role,
            parts,
            name,
            attached,
            "\n".join(part.text for part in parts if isinstance(part, Text | ToolResult)),
            calls=tuple(part for part in parts if isinstance(part, ToolCall)),
            results=tuple(part for part in parts if isinstance(part, ToolResult)),
            media=tuple(part for part in parts if isinstance(part, Media)),
            edits=edits,
        )

    def read_choice(self, choice: Json) -> "Content | None":
        """A reply that was broken off is stored as it came. None if it is too malformed to read."""
        try:
            self.messages.check(raw := self.messages.new("assistant", "") | choice)
        except InvalidRequest:
            return None
        return self.read(raw)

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
    role: str
    parts: tuple[Part, ...]
    name: str
    attached: bool
    text: str
    """That of its text parts and tool results together."""
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    media: tuple[Media, ...] = ()
    edits: tuple[Edit, ...] = ()
    """What has been done to the client's message to make this one."""

    @property
    def has_reasoning(self) -> bool:
        return any(isinstance(part, Opaque) and part.is_reasoning for part in self.parts)

    @property
    def is_empty_reply(self) -> bool:
        return self.role == "assistant" and not (self.text.strip() or self.calls or self.media)

    @property
    def media_bytes(self) -> int:
        return sum(map(self.dialect.messages.size, self.media))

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
