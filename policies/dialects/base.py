"""What a dialect must do. Each protocol here is met by a module of the dialect's package."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from policies.dialects.content import Edit, Part, Text, ToolCall, ToolResult
from policies.text.jsontext import Json
from policies.text.tokens import Count

MAX_NESTING = 200

Action = Literal["reply", "count", "compact"]
"""What an endpoint does with a conversation."""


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
    dependent: bool = False
    """It refers to a call in the step before it, and so belongs to that step."""
    holds_state: bool = False
    """It sets something for the rest of the conversation, such as the tools, and so is never cut."""
    compacts: bool = False
    """It is a provider's record of all that came before it, and the provider reads nothing earlier."""


class MessageFormat(Protocol):
    IN_CALLS: str
    """A string that a packed message holds if it has tool calls, by which the store can be searched for those."""

    def check(self, raw: Json) -> None:
        """Raises `InvalidRequest` for a message that cannot be read. The rest is for the upstream to judge."""

    def read(self, raw: Json) -> MessageFields: ...
    def new(self, role: str, text: str) -> Json: ...
    def composed(self, role: str, parts: Sequence[Text | ToolCall | ToolResult]) -> list[Json]:
        """One speaker's text and calls, or the results of one step, as the messages that this dialect needs."""

    def tokens_of(self, raw: Json, count: Count) -> int: ...
    def apply(self, raw: Json, edit: Edit) -> Json:
        """Returns `raw` itself if the edit changes nothing."""

    def merged(self, first: Json, second: Json) -> Json:
        """Two user messages as one."""

    def marked(self, raw: Json, mark: Json, *, translated: bool = False) -> Json | None:
        """With a cache mark at its end. None if it cannot carry one."""

    def arranged(self, messages: list[Json]) -> list[Json]:
        """What remains of a thread after cuts and edits, in an order and a form that the provider accepts."""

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
    constraint: str = ""
    """The name of a field that leaves the model no free choice between text and one more tool."""


class RequestFormat(Protocol):
    PATH: str
    MESSAGES: str
    """The field that holds the list of messages."""
    ENDPOINTS: dict[str, Action]
    """By their paths under `/v1`."""
    NO_CALLS: Json
    """The fields that forbid the model to call a tool."""
    STREAMED: Json
    """The fields that ask for a stream which reports its usage."""

    def check(self, body: Json) -> None: ...
    def split(self, body: Json) -> tuple[list[Json], list[Json]]:
        """The system prompt, and the messages after it."""

    def options(self, body: Json) -> RequestOptions: ...
    def ids(self, body: Json) -> tuple[Any, Mapping[str, Any]]:
        """The body's name for its user, and the fields that may hold a session id. None of it is checked."""

    def prompt_text(self, body: Json) -> str:
        """What a provider puts in the prompt beside the messages, such as the tool list."""

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        """A function's definition, for the tool list."""

    def with_messages(self, body: Json, messages: list[Json]) -> Json:
        """`messages` is the whole conversation, beginning with the system prompt.

        This and the next two return `body` itself if nothing changes.
        """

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


class Reference(NamedTuple):
    id: str
    is_bare: bool
    """The message is nothing but this id."""


class StateFormat(Protocol):
    """For an API whose requests can refer to what the provider remembers."""

    NOT_FOUND: tuple[int, str, str]
    """The status, code and field of the error for an unknown earlier reply."""
    RESENDS: bool
    """Its clients answer that error by sending the whole conversation."""

    def previous(self, body: Json) -> str:
        """The id of the reply that the request continues. Empty if there is none."""

    def may_be_continued(self, body: Json) -> bool: ...
    def out_of_sight(self, body: Json) -> Literal["", "conversation", "background"]:
        """Why the gateway would not see the whole of the conversation or of the reply."""

    def handed_down(self, body: Json, system: list[Json]) -> tuple[list[Json], Json]:
        """What a request that continues this one leaves out: a part of the system prompt, and fields of the body."""

    def references(self, raws: list[Json]) -> dict[int, Reference]:
        """By position, the messages whose content the provider would look up."""

    def id_of(self, raw: Json) -> str:
        """By which a later request may refer to this message of a reply. Empty if there is none."""

    def resolved(self, reference: Json, raw: Json) -> Json:
        """The reference in a form that reads as the message that it names."""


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
    id: str
    """By which a later request may continue this reply."""
    is_kept: bool
    """The provider may remember the reply, so that a request can continue it without sending the rest."""
    ran_tools: bool
    """The provider ran tools of its own, so its usage is of more than the prompt."""

    @property
    def complete(self) -> bool: ...
    @property
    def is_cut_off(self) -> bool:
        """It reached the output limit."""

    @property
    def is_filtered(self) -> bool: ...
    @property
    def is_opening(self) -> bool:
        """The stream has only announced itself, and may yet report that the prompt is too long."""

    def read_whole(self, body: bytes) -> None: ...
    def feed(self, chunk: bytes) -> None: ...
    def catch_up(self) -> None:
        """Reads the chunks that `feed` has put off reading."""

    def end(self) -> None: ...
    def choices(self) -> list[Any]:
        """Each choice so far, as the upstream wrote it: a message, or a list of items."""

    def reply(self) -> list[Json]:
        """The messages that join the thread, in a form that may be sent back. Empty if they cannot be read."""


class ReplyFormat(Protocol):
    def reader(self, choices: int) -> ReplyReader: ...
    def as_choice(self, reply: list[Json]) -> Any: ...
    def error_body(self, status: int, code: str, message: str, param: str | None) -> bytes: ...
    def error_event(self, body: bytes) -> bytes:
        """For a stream that has begun, and may have stopped in the middle of a line."""
