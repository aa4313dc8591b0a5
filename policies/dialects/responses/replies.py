"""Reads a copy of a response, streamed or not. It changes no byte, and nothing that it is given fails it."""

import re
from dataclasses import dataclass, field
from typing import Any

from policies.dialects.base import InvalidRequest, Usage
from policies.dialects.chat.replies import error_body as error_body
from policies.dialects.events import EventStream, named_event
from policies.dialects.fields import mapping, number, objects, parsed, string, within, without_nulls
from policies.dialects.responses.items import check, kind_of, new, without_reasoning
from policies.text.jsontext import Json, dumps

_IS_DELTA = re.compile(rb'\{\s*"type"\s*:\s*"response\.[\w.]+\.delta"')
OPENING_EVENTS = ("response.created", "response.queued", "response.in_progress")
ENDING_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_SMALL_ITEMS = ("message", "reasoning")


def reader(choices: int = 1) -> "ResponseReader":
    return ResponseReader()


def as_choice(reply: list[Json]) -> Any:
    return reply


def error_event(body: bytes) -> bytes:
    """The protocol has the error's fields at the top, and the official clients raise only for a nested `error`."""
    error = mapping(parsed(body).get("error"))
    return b"\n\n" + named_event(error | {"type": "error", "error": error})


@dataclass(slots=True)
class ResponseReader:
    usage: Usage = field(default_factory=Usage)
    error: bytes = b""
    done: bool = False
    has_token: bool = False
    confidence: float | None = None
    finish_reasons: dict[int, str] = field(default_factory=dict)
    id: str = ""
    is_kept: bool = True
    ran_tools: bool = False
    _begun: bool = False
    _is_compaction: bool = False
    _items: list[Json] = field(default_factory=list)
    _deltas: list[bytes] = field(default_factory=list)
    """Of the item that is arriving. They are read only if it never does."""
    _events: EventStream = field(default_factory=EventStream)

    @property
    def complete(self) -> bool:
        return bool(self.finish_reasons) and not self.error

    @property
    def is_cut_off(self) -> bool:
        return "max_output_tokens" in self.finish_reasons.values()

    @property
    def is_filtered(self) -> bool:
        return "content_filter" in self.finish_reasons.values()

    @property
    def is_opening(self) -> bool:
        return not (self._begun or self._events.has_comment)

    def read_whole(self, body: bytes) -> None:
        self._finish(parsed(body))

    def feed(self, chunk: bytes) -> None:
        for data in self._events.data_in(chunk):
            if _IS_DELTA.match(data) and data.endswith(b"}"):
                self._deltas.append(data)
                self.has_token = self._begun = True
            elif data != b"[DONE]":
                self._take(self._events.event_of(data), data)

    def catch_up(self) -> None:
        pass

    def end(self) -> None:
        self.feed(b"\n")

    def choices(self) -> list[Any]:
        deltas = (event for event in map(parsed, self._deltas) if event.get("type") == "response.output_text.delta")
        begun = "".join(string(event.get("delta")) for event in deltas)
        items = [*self._items, *([new("assistant", begun)] if begun else ())]
        return [items] if items else []

    def reply(self) -> list[Json]:
        """A provider refuses reasoning that nothing follows, and reasoning that it has neither kept nor been given."""
        items = [] if self._is_compaction else list(map(without_nulls, self._items))
        while items and kind_of(items[-1]) == "reasoning":
            items.pop()
        thoughts = (item for item in items if kind_of(item) == "reasoning")
        if not self.is_kept and not all(item.get("encrypted_content") or item.get("content") for item in thoughts):
            items = without_reasoning(items)
        try:
            for item in items:
                check(item)
        except InvalidRequest:
            return []
        has_ended = self.finish_reasons.get(0) not in ("queued", "in_progress")
        return items or ([new("assistant", "")] if has_ended and not self._is_compaction else [])

    def _take(self, event: Json, data: bytes) -> None:
        kind = string(event.get("type"))
        if kind == "error" or event.get("error"):
            self.error = dumps(event)
        elif kind in ENDING_EVENTS:
            self._finish(mapping(event.get("response")))
        elif kind in OPENING_EVENTS:
            self.id = string(within(event, "response", "id"))
        elif kind == "response.output_item.done" and isinstance(event.get("item"), dict):
            self._items.append(event["item"])
            self._deltas.clear()
            self.has_token = True
        elif kind.endswith(".delta"):
            self._deltas.append(data)
            self.has_token = True
        self._begun = self._begun or bool(kind and kind not in OPENING_EVENTS)

    def _finish(self, response: Json) -> None:
        self.done, self.id = True, string(response.get("id")) or self.id
        self.is_kept = response.get("store") is not False
        self._is_compaction = response.get("object") == "response.compaction"
        status, usage = string(response.get("status")), mapping(response.get("usage"))
        if response.get("error") or status in ("failed", "cancelled"):
            self.error = dumps({"error": response.get("error") or status})
        elif status or isinstance(response.get("output"), list):
            self.finish_reasons[0] = string(within(response, "incomplete_details", "reason")) or status or "completed"
        # Some clients have the provider leave `output` out of the last event.
        if len(output := objects(response.get("output"))) > len(self._items):
            self._items, self._deltas = output, []
        self.has_token = self.has_token or bool(self._items)
        self.ran_tools = any(kind_of(item) not in _SMALL_ITEMS and "call_id" not in item for item in self._items)
        details = mapping(usage.get("input_tokens_details"))
        self.usage = Usage(
            number(usage.get("input_tokens")),
            number(details.get("cached_tokens")),
            number(details.get("cache_write_tokens")),
            number(usage.get("output_tokens")),
        )
