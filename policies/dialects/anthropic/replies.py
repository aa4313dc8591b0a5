"""Reads a copy of a Messages reply, streamed or not. It changes no byte, and nothing that it is given fails it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from policies.dialects.anthropic.messages import check
from policies.dialects.base import InvalidRequest, Usage
from policies.dialects.events import EventStream
from policies.dialects.fields import mapping, number, objects, parsed, string, without_nulls
from policies.text.jsontext import Json, dumps

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_IN_PIECES = ("text", "thinking", "signature", "partial_json")
_OF_THE_PROMPT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def reader(choices: int = 1) -> "MessageReader":
    return MessageReader()


def as_choice(reply: list[Json]) -> Any:
    return reply[0]


def error_body(status: int, code: str, message: str, param: str | None) -> bytes:
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return dumps({"type": "error", "error": {"type": kind, "message": message, "details": {"error_code": code}}})


def error_event(body: bytes) -> bytes:
    return b"\n\nevent: error\ndata: " + body + b"\n\n"


@dataclass(slots=True)
class MessageReader:
    usage: Usage = field(default_factory=Usage)
    error: bytes = b""
    done: bool = False
    has_token: bool = False
    confidence: float | None = None
    finish_reasons: dict[int, str] = field(default_factory=dict)
    id: str = ""
    is_kept: bool = False
    """The provider's threads lapse within minutes, and other servers ignore them in silence."""
    ran_tools: bool = False
    is_opening: bool = False
    _counts: Json = field(default_factory=dict)
    _blocks: dict[int, Json] = field(default_factory=dict)
    _pieces: defaultdict[tuple[int, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    _events: EventStream = field(default_factory=EventStream)

    @property
    def complete(self) -> bool:
        return not self.error and bool(self.finish_reasons or (self.done and self.has_token))

    @property
    def is_cut_off(self) -> bool:
        return self.finish_reasons.get(0) in ("max_tokens", "model_context_window_exceeded")

    @property
    def is_filtered(self) -> bool:
        return self.finish_reasons.get(0) == "refusal"

    def read_whole(self, body: bytes) -> None:
        self._take_message(parsed(body))
        self.done = True

    def feed(self, chunk: bytes) -> None:
        for data in self._events.data_in(chunk):
            self._take(self._events.event_of(data))

    def catch_up(self) -> None:
        pass

    def end(self) -> None:
        self.feed(b"\n")

    def choices(self) -> list[Any]:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, name), pieces in self._pieces.items():
            block, whole = blocks[index], "".join(pieces)
            if name != "partial_json":
                block[name] = string(block.get(name)) + whole
            elif whole:
                # A call that was cut off keeps the text that had come.
                block["input"] = parsed(whole) or ({} if "".join(whole.split()) == "{}" else whole)
        return [{"role": "assistant", "content": list(blocks.values())}] if blocks or self.finish_reasons else []

    def reply(self) -> list[Json]:
        """The provider refuses empty text, and a call whose input is not an object."""
        blocks = [
            without_nulls(block)
            for choice in self.choices()
            for block in choice["content"]
            if not (block.get("type") == "text" and not block.get("text")) and isinstance(block.get("input", {}), dict)
        ]
        try:
            check(reply := {"role": "assistant", "content": blocks})
        except InvalidRequest:
            return []
        return [reply]

    def _take(self, event: Json) -> None:
        kind, index, delta = event.get("type"), number(event.get("index")) or 0, mapping(event.get("delta"))
        if kind == "content_block_delta":
            self._take_delta(index, delta)
        elif kind == "content_block_start":
            self._begin(index, mapping(event.get("content_block")))
        elif kind == "message_start":
            self._take_message(mapping(event.get("message")))
        elif kind == "message_delta":
            self._take_message(delta | {"usage": event.get("usage")})
        elif kind == "message_stop":
            self.done = True
        elif event.get("error"):
            self.error = dumps(event)

    def _begin(self, index: int, block: Json) -> None:
        self._blocks[index], self.has_token = block, True
        self.ran_tools = self.ran_tools or block.get("type") in ("server_tool_use", "mcp_tool_use", "compaction")

    def _take_delta(self, index: int, delta: Json) -> None:
        if index not in self._blocks:
            self._begin(index, {"type": "thinking" if "thinking" in delta else "text"})
        block = self._blocks[index]
        for name, value in delta.items():
            if name in _IN_PIECES:
                self._pieces[index, name].append(string(value))
            elif name == "citation":
                block["citations"] = [*objects(block.get("citations")), value]
            elif name != "type":
                block[name] = value

    def _take_message(self, message: Json) -> None:
        if message.get("error"):
            self.error = dumps(message)
        self.id = string(message.get("id")) or self.id
        for index, block in enumerate(objects(message.get("content"))):
            self._begin(index, block)
        if reason := message.get("stop_reason"):
            self.finish_reasons[0] = str(reason)
        # A stream's later counts replace its earlier ones.
        self._counts |= without_nulls(mapping(message.get("usage")))
        fresh, cached, written = (number(self._counts.get(name)) for name in _OF_THE_PROMPT)
        prompt = None if fresh is None else fresh + (cached or 0) + (written or 0)
        self.usage = Usage(prompt, cached, written, number(self._counts.get("output_tokens")))
