"""Joins the rounds of a response."""

from collections.abc import Hashable, Iterator
from itertools import count

from policies.dialects.fields import mapping, number, objects
from policies.dialects.responses.replies import ENDING_EVENTS, OPENING_EVENTS
from policies.dialects.splicing import OPENING, Kind, Splicer
from policies.text.jsontext import Json


class ResponseSplicer(Splicer):
    def __init__(self, tool: str) -> None:
        super().__init__(tool)
        self._id, self._earlier, self._sequence = None, list[Json](), count()

    def take(self, event: Json) -> None:
        kind, index, response = event.get("type"), number(event.get("output_index")), mapping(event.get("response"))
        if kind in OPENING_EVENTS:
            self.put(event | {"response": self._without_tool(response)}, OPENING)
        elif kind in ENDING_EVENTS:
            shown = self.without_own_calls(response)
            self.asks = self.asks and kind != "response.failed"
            self._earlier += objects(shown.get("output"))
            self.release()
            self.put(event | {"response": shown | ({"output": self._earlier} if response.get("output") else {})})
        elif index is not None:
            self._begin(index, mapping(event.get("item")))
            self.put(event, index)
        elif self.has_begun:
            self.put(event)

    def without_own_calls(self, reply: Json) -> Json:
        for n, item in enumerate(items := objects(reply.get("output"))):
            self._begin(n, item)
        shown = [item for n, item in enumerate(items) if self.is_shown(n)]
        return self.with_usage(self._without_tool(reply | {"output": shown} if shown != items else reply))

    def renumbered(self, event: Json, key: Hashable) -> Json:
        event = event | ({"sequence_number": next(self._sequence)} if "sequence_number" in event else {})
        if response := mapping(event.get("response")):
            self._id = self._id or response.get("id")
            return event | {"response": response | {"id": self._id}}
        return event | {"output_index": self.place(key)} if isinstance(key, int) else event

    def reduced(self, step: list[Json], arguments: Iterator[str | None]) -> list[Json]:
        """Reasoning is tied to the item after it, so it goes with a call that goes."""
        kept: list[Json] = []
        reasoning: list[Json] = []
        for item in step:
            if item.get("type") == "reasoning":
                reasoning += [item] if item.get("encrypted_content") or not item.get("content") else []
                continue
            if "call_id" not in item:
                kept += [*reasoning, item]
            elif (given := next(arguments, None)) is not None:
                kept += [*reasoning, item | {"arguments": given}]
            reasoning = []
        return kept

    def _begin(self, index: int, item: Json) -> None:
        is_call = "call_id" in item or item.get("type") == "mcp_approval_request"
        kind: Kind = "call" if is_call else "reasoning" if item.get("type") == "reasoning" else "output"
        self.begin(index, kind, item.get("name"))

    def _without_tool(self, response: Json) -> Json:
        """A response repeats the settings of its request."""
        tools = objects(response.get("tools"))
        if len(others := [tool for tool in tools if tool.get("name") != self.tool]) == len(tools):
            return response
        return response | {"tools": others, "tool_choice": "auto"}
