"""The parts of a message and the edits that can be made to one, in terms that are the same for every dialect."""

from msgspec import Struct

from policies.text.jsontext import Json


class Text(Struct, frozen=True, gc=False):
    text: str


class Media(Struct, frozen=True):
    """An image, a sound or a file, or any other part of a message's content that is not text."""

    label: str
    """What the dialect calls this kind of part."""
    wire: Json
    """The part itself. Only its dialect looks inside."""
    is_file: bool = False


class ToolCall(Struct, frozen=True, gc=False):
    id: str
    name: str
    arguments: str


class ToolResult(Struct, frozen=True, gc=False):
    call_id: str
    text: str
    name: str = ""
    """The tool's name, if the result gives it."""
    failed: bool = False


class Opaque(Struct, frozen=True, gc=False):
    """What the gateway passes on without using it, such as reasoning or a refusal."""

    label: str
    text: str = ""
    """What can be shown of it."""
    is_reasoning: bool = False
    is_output: bool = False
    """It is the call or the result of a tool that the provider ran, so its text is searched."""


Part = Text | Media | ToolCall | ToolResult | Opaque


class SetText(Struct, frozen=True):
    text: str
    result: int | None = None
    """Which of the message's tool results gets the text. None: the message itself."""


class Prepend(Struct, frozen=True):
    text: str
    apart: bool = False
    """The text becomes a part of its own, so that it can carry a cache mark."""


class RemoveMedia(Struct, frozen=True):
    """Each image, sound or file becomes a marker in its place."""


class RemoveReasoning(Struct, frozen=True):
    leave_empty: bool = False
    """The provider refuses a reply that has no reasoning at all, so an empty one is left."""
    leave_placeholder: bool = False
    """The provider that signed a call wants a signature on it, so it gets the one that it takes without checking."""


class RemoveOutputs(Struct, frozen=True):
    """Takes out the calls and results of the tools that the provider ran, leaving a reply that can be given a text."""


Edit = SetText | Prepend | RemoveMedia | RemoveReasoning | RemoveOutputs
