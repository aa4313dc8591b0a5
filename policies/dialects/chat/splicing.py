"""Joins the rounds of a chat completion that has one choice."""

from collections.abc import Hashable, Iterator

from policies.dialects.fields import mapping, objects, within
from policies.dialects.splicing import OPENING, Splicer
from policies.text.jsontext import Json, dumps

_SIGNED = ("thinking_blocks", "reasoning_details")
"""Plain `reasoning_content` is tied to no call, so it need not wait."""
_PLAIN, _PLAIN_KEPT = ("reasoning_content", "reasoning"), 100
"""Some providers refuse a call that comes back with no plain reasoning at all, so its first characters stay."""


class ChatSplicer(Splicer):
    def __init__(self, tool: str) -> None:
        self._id, self._has_role, self._has_text = None, False, False
        super().__init__(tool)

    def begin_round(self, *, is_last: bool) -> None:
        super().begin_round(is_last=is_last)
        self._calls: dict[str, tuple[str, str]] = {}
        self._unnamed: list[Json] = []
        self._gap = "\n\n" * self._has_text

    def take(self, event: Json) -> None:
        event = self.with_usage(event)
        choice = next(iter(objects(event.get("choices"))), {})
        delta, reason = dict(mapping(choice.get("delta"))), choice.get("finish_reason")
        calls = objects(delta.pop("tool_calls", None))

        def chunk(delta: Json, reason: object = None) -> Json:
            return event | {"choices": [choice | {"delta": delta, "finish_reason": reason}]}

        if any(delta.get(name) for name in _SIGNED) and not delta.get("content"):
            self.begin("thought", "reasoning")
            self.put(chunk(delta), "thought")
        elif any(value for name, value in delta.items() if name != "role"):
            self.begin("text", "output")
            self.put(chunk(delta), "text")
        elif delta.get("role"):
            self.put(chunk(delta), OPENING)
        for call in calls:
            self._take_call(call, chunk({"tool_calls": [call]}))
        if reason:
            self.release()
            self.put(chunk({}, self._reason(reason)))
        elif event.get("usage") and not (calls or any(delta.values())):
            self.put(event)

    def without_own_calls(self, reply: Json) -> Json:
        choice = next(iter(objects(reply.get("choices"))), {})
        message = mapping(choice.get("message"))
        for n, call in enumerate(calls := objects(message.get("tool_calls"))):
            self.begin(n, "call", within(call, "function", "name"))
        if len(shown := [call for n, call in enumerate(calls) if self.is_shown(n)]) < len(calls):
            message = {name: value for name, value in message.items() if name != "tool_calls"}
            message |= {"tool_calls": shown} if shown else {"content": message.get("content") or ""}
            changed = {"message": message, "finish_reason": self._reason(choice.get("finish_reason"))}
            reply = reply | {"choices": [choice | changed]}
        return self.with_usage(reply)

    def renumbered(self, event: Json, key: Hashable) -> Json:
        self._id = self._id or event.get("id")
        event = event | ({"id": self._id} if self._id else {})
        if not (choices := objects(event.get("choices"))):
            return event
        # Clients join the pieces of every field, so the role is given once.
        delta = {name: value for name, value in mapping(choices[0].get("delta")).items() if name != "role"}
        if not self._has_role:
            delta, self._has_role = {"role": "assistant"} | delta, True
        if isinstance(key, tuple):
            delta["tool_calls"] = [delta["tool_calls"][0] | {"index": self.place(key)}]
        if delta.get("content") and isinstance(delta["content"], str):
            delta["content"], self._gap, self._has_text = self._gap + delta["content"], "", True
        return event | {"choices": [choices[0] | {"delta": delta}]}

    def reduced(self, step: list[Json], arguments: Iterator[str | None]) -> list[Json]:
        def kept(raw: Json) -> Json:
            pairs = zip(objects(raw.get("tool_calls")), arguments, strict=False)
            calls = [
                call | {"function": call["function"] | {"arguments": new}} for call, new in pairs if new is not None
            ]
            plain = {name: raw[name][:_PLAIN_KEPT] for name in _PLAIN if isinstance(raw.get(name), str)}
            return raw | plain | {"tool_calls": calls}

        return list(map(kept, step))

    def encoded(self, event: Json) -> bytes:
        return b"data: %b\n\n" % dumps(event)

    def _take_call(self, call: Json, chunk: Json) -> None:
        """Some servers give every call the same index and a new id, and some name a call only in its second piece."""
        index, name = str(call.get("index")), within(call, "function", "name") or within(call, "custom", "name")
        if call.get("index") is None and not name and (key := self._continued(call.get("id"))):
            self.put(chunk, key)
        elif index not in self._calls or (call.get("id") and self._calls[index][1] not in ("", call["id"])):
            self._unnamed.append(chunk)
            if name:
                key = self._calls[index] = index, str(call.get("id") or self._first_id())
                self.begin(key, "call", name)
                pieces, self._unnamed = self._unnamed, []
                for piece in pieces:
                    self.put(piece, key)
            else:
                self._calls.pop(index, None)
        else:
            self.put(chunk, self._calls[index])

    def _continued(self, id: object) -> tuple[str, str] | None:
        """A piece with no index, such as Gemini's signature, is part of the call that it names, or of the latest."""
        return next((key for key in reversed(self._calls.values()) if not id or id == key[1]), None)

    def _first_id(self) -> str:
        return str(self._unnamed[0]["choices"][0]["delta"]["tool_calls"][0].get("id") or "")

    def _reason(self, given: object) -> object:
        return "stop" if given == "tool_calls" and not self.calls_client else given
