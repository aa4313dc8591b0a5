"""Reads a copy of the upstream's reply, streamed or not. It changes no byte, and nothing that it is given fails it."""

import re
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from policies.dialects.base import InvalidRequest, Usage
from policies.dialects.chat.messages import check
from policies.dialects.events import EventStream
from policies.dialects.fields import mapping, number, parsed
from policies.text.jsontext import Json, dumps

_IN_PIECES = frozenset(
    {"content", "refusal", "reasoning", "reasoning_content", "arguments", "input", "text", "thinking", "summary"}
    | {"transcript"}
)
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_DEEPEST = 8
_FINISHES = re.compile(rb'"finish_reason"\s*+:\s*+(?!null)|\[DONE\]')
_MOST_UNREAD = 64


def reader(choices: int = 1) -> "ChatReplyReader":
    return ChatReplyReader(choices)


def as_choice(reply: list[Json]) -> Any:
    return reply[0]


def error_body(status: int, code: str, message: str, param: str | None) -> bytes:
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return dumps({"error": {"message": message, "type": kind, "param": param, "code": code}})


def error_event(body: bytes) -> bytes:
    return b"\n\ndata: " + body + b"\n\n"


def usage_in(answer: Any) -> Usage:
    """Of a reply or an event. Embeddings and rerankers report theirs in the same way."""
    usage = mapping(mapping(answer).get("usage"))
    details = mapping(usage.get("prompt_tokens_details"))
    return Usage(
        number(usage.get("prompt_tokens"), None if "completion_tokens" in usage else usage.get("total_tokens")),
        number(details.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"), usage.get("cached_tokens")),
        number(
            details.get("cache_write_tokens"),
            details.get("cache_creation_input_tokens"),
            usage.get("cache_creation_input_tokens"),
        ),
        number(usage.get("completion_tokens")),
    )


class _Pieces(list[str]):
    """A string that is still arriving."""


@dataclass(slots=True)
class ChatReplyReader:
    expected: int = 1
    """How many choices were asked for."""
    usage: Usage = field(default_factory=Usage)
    error: bytes = b""
    """An error that the upstream sent after its 200."""
    done: bool = False
    """The upstream has said that there is no more."""
    ended: bool = False
    has_token: bool = False
    confidence: float | None = None
    finish_reasons: dict[int, str] = field(default_factory=dict)
    id: str = ""
    is_kept: bool = False
    ran_tools: bool = False
    is_opening: bool = False
    _choices: dict[int, Json] = field(default_factory=dict)
    _events: EventStream = field(default_factory=EventStream)
    _unread: list[bytes] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        """Every choice has finished. Some servers ignore `n`, or give no reason, which shows only when they stop."""
        finished = len(self._choices) if self.done and self.has_token else len(self.finish_reasons)
        least = 1 if self.done or self.ended else self.expected
        return not self.error and finished == len(self._choices) and finished >= least

    def read_whole(self, body: bytes) -> None:
        self._take(parsed(body), "message")
        self.done = True

    def feed(self, chunk: bytes) -> None:
        """Whole events between the first token and the first finish wait for `catch_up`, which reads many for less."""
        self._unread.append(chunk)
        in_the_middle = self.has_token and not self.finish_reasons and self._events.is_between_events
        may_wait = in_the_middle and chunk.endswith((b"\n\n", b"\r\n\r\n")) and not _FINISHES.search(chunk)
        if not may_wait or len(self._unread) == _MOST_UNREAD:
            self.catch_up()

    def catch_up(self) -> None:
        chunk, self._unread = b"".join(self._unread), []
        for data in self._events.data_in(chunk):
            if data == b"[DONE]":
                self.done = True
            else:
                self._take(self._events.event_of(data), "delta")

    def end(self) -> None:
        self.feed(b"\n")
        self.ended = True

    def choices(self) -> list[Any]:
        """Each choice so far, as the upstream wrote it."""
        return [_joined(self._choices[index]) for index in sorted(self._choices)]

    def reply(self) -> list[Json]:
        """The first choice as it may be sent back: strict providers refuse the empty fields that they send."""
        written: Json = next(iter(self.choices()), {})
        reply = {"role": "assistant", "content": written.get("content")}
        reply |= {k: v for k, v in written.items() if v and k not in ("role", "annotations", "refusal", "audio")}
        # DeepSeek wants this key back even when it is empty.
        reply |= {"reasoning_content": ""} if written.get("reasoning_content") == "" else {}
        if isinstance(calls := reply.get("tool_calls"), list):
            reply["tool_calls"] = [{k: v for k, v in mapping(call).items() if k != "index"} for call in calls]
        elif not reply["content"] and "function_call" not in reply:
            reply["content"] = written.get("refusal") or mapping(written.get("audio")).get("transcript") or ""
        try:
            check(reply)
        except InvalidRequest:
            return []
        return [reply]

    @property
    def is_cut_off(self) -> bool:
        return "length" in self.finish_reasons.values()

    @property
    def is_filtered(self) -> bool:
        return "content_filter" in self.finish_reasons.values()

    def _take(self, event: Json, part: str) -> None:
        if event.get("error"):
            self.error = dumps(event)
        if event.get("usage"):
            self.usage = usage_in(event)
        choices = event.get("choices")
        for n, choice in enumerate(choices if isinstance(choices, list) else ()):
            if not isinstance(choice, dict):
                continue
            index = choice["index"] if isinstance(choice.get("index"), int) else n
            held = self._choices.setdefault(index, {})
            if isinstance(delta := choice.get(part), dict):
                self.has_token = self.has_token or any(value for key, value in delta.items() if key != "role")
                if part == "delta":
                    _merge(held, delta, 0)
                else:
                    held |= delta
            if (reason := choice.get("finish_reason")) == "error":
                self.error = dumps(event)
            elif reason:
                self.finish_reasons[index] = str(reason)
            if part == "message" and n == 0:
                self.confidence = _mean_logprob(choice)


def _merge(held: Json, delta: Json, depth: int) -> None:
    for key, value in delta.items():
        before = held.get(key)
        if key == "content" and not depth and list in (type(before), type(value)):
            _merge_content(held, value)
        elif isinstance(value, str) and key in _IN_PIECES:
            if not isinstance(before, _Pieces):
                before = held[key] = _Pieces()
            before.append(value)
        elif isinstance(value, dict) and depth < _DEEPEST:
            _merge(held.setdefault(key, {}) if isinstance(before, dict | None) else {}, value, depth + 1)
        elif isinstance(value, list) and depth < _DEEPEST and (before is None or type(before) is list):
            merge = _merge_call if key == "tool_calls" else _merge_item
            for item in value:
                merge(held.setdefault(key, []), item, depth + 1)
        elif value is not None and (value or before is None):
            held[key] = value


def _merge_content(held: Json, value: Any) -> None:
    """Some servers stream a reply's thinking as parts and then its text as a string."""
    if type(parts := held.get("content")) is not list:
        text = "".join(parts) if isinstance(parts, _Pieces) else ""
        parts = held["content"] = [{"type": "text", "text": _Pieces([text])}] if text else []
    new = [{"type": "text", "text": value}] if value and isinstance(value, str) else value
    for part in new if isinstance(new, list) else ():
        _merge_item(parts, part, 1)


def _merge_call(calls: list[Any], piece: Any, depth: int) -> None:
    """Pieces of one call share an index. Some servers give every call index 0, or none, but a new id.

    A piece with no index, such as Gemini's signature, belongs to the call that it names, or else to the latest.
    """
    if not isinstance(piece, dict):
        return
    index, id = piece.get("index"), piece.get("id")
    placed = [call for call in reversed(calls) if index is None or call.get("index") in (None, index)]
    # A new call may repeat an old one's id, so only a piece that is no call by itself looks further back.
    candidates = placed[:1] if "function" in piece or "custom" in piece else placed
    held = next((call for call in candidates if not id or call.get("id") in (None, "", id)), None)
    if held is None:
        calls.append(held := {})
    _merge(held, piece, depth)


def _merge_item(items: list[Any], item: Any, depth: int) -> None:
    """Pieces of one part share an index, or follow each other."""
    if not isinstance(item, dict):
        items.append(item)
        return
    if "index" in item:
        same = (old for old in reversed(items) if isinstance(old, dict) and old.get("index") == item.get("index"))
        held = next(same, None)
    else:
        held = items[-1] if items and _goes_on(items[-1], item) else None
    if held is None or any(item.get(key) and held.get(key) not in (None, "", item[key]) for key in ("id", "type")):
        items.append(held := {})
    elif (whole := item.get("thinking")) and item.get("signature") and whole == _joined(held.get("thinking")):
        # LiteLLM repeats all of a block's thinking with its signature.
        del held["thinking"]
    _merge(held, item, depth)


def _goes_on(last: Any, item: Json) -> bool:
    """Whether `item` is a further piece of a text or a thought. A signature ends its block."""
    kinds = ("text", "thinking", "reasoning.text", "reasoning.summary")
    return (
        isinstance(last, dict)
        and last.get("type") in kinds
        and item.get("type") in (None, last["type"])
        and not last.get("signature")
    )


def _joined(value: Any, depth: int = 0) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if depth > 2 * _DEEPEST + 1:
        return value
    if isinstance(value, dict):
        return {key: _joined(inner, depth + 1) for key, inner in value.items()}
    return [_joined(inner, depth + 1) for inner in value] if isinstance(value, list) else value


def _mean_logprob(choice: Json) -> float | None:
    tokens = mapping(choice.get("logprobs")).get("content")
    values = [mapping(token).get("logprob") for token in tokens] if isinstance(tokens, list) else []
    numbers = [value for value in values if isinstance(value, int | float)]
    return fmean(numbers) if numbers else None
