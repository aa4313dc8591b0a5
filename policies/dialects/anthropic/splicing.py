"""Joins the rounds of a Messages reply."""

from collections.abc import Hashable, Iterator

from policies.dialects.fields import mapping, number, objects, parsed
from policies.dialects.splicing import OPENING, Kind, Splicer
from policies.text.jsontext import Json

_KINDS: dict[str, Kind] = {"thinking": "reasoning", "redacted_thinking": "reasoning", "tool_use": "call"}


class MessageSplicer(Splicer):
    def take(self, event: Json) -> None:
        kind, index = event.get("type"), number(event.get("index"))
        if kind == "message_start":
            self.with_usage(mapping(event.get("message")))
            self.put(event, OPENING)
        elif index is not None:
            self._begin(index, mapping(event.get("content_block")))
            self.put(event, index)
        elif kind == "message_delta":
            self.release()
            self.put(self.with_usage(event | {"delta": self._ended(mapping(event.get("delta")))}))
        elif kind != "ping" or self.has_begun:
            self.put(event)

    def without_own_calls(self, reply: Json) -> Json:
        for n, block in enumerate(blocks := objects(reply.get("content"))):
            self._begin(n, block)
        shown = [block for n, block in enumerate(blocks) if self.is_shown(n)]
        return self.with_usage(self._ended(reply | {"content": shown}) if shown != blocks else reply)

    def renumbered(self, event: Json, key: Hashable) -> Json:
        return event | {"index": self.place(key)} if isinstance(key, int) else event

    def reduced(self, step: list[Json], arguments: Iterator[str | None]) -> list[Json]:
        def kept(block: Json) -> Json | None:
            if block.get("type") == "tool_use":
                given = next(arguments, None)
                return None if given is None else block | {"input": parsed(given)}
            return None if block.get("type") == "thinking" and not block.get("signature") else block

        return [raw | {"content": list(filter(None, map(kept, objects(raw.get("content")))))} for raw in step]

    def _begin(self, index: int, block: Json) -> None:
        self.begin(index, _KINDS.get(str(block.get("type")), "output"), block.get("name"))

    def _ended(self, message: Json) -> Json:
        is_ours = message.get("stop_reason") == "tool_use" and not self.calls_client
        return message | {"stop_reason": "end_turn"} if is_ours else message
