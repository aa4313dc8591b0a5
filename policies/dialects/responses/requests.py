"""The body of a Responses request."""

from collections.abc import Mapping
from typing import Any

from policies.dialects.base import Action, InvalidRequest, RequestOptions
from policies.dialects.fields import (
    check_body,
    constraint_in,
    emptied,
    joined_json,
    leading_system,
    loaded_tools,
    mapping,
    number,
    with_tools,
    within,
)
from policies.dialects.responses.items import INSTRUCTIONS, RESOLVED, new
from policies.text.jsontext import Json, with_fields

PATH, MESSAGES = "responses", "input"
ENDPOINTS: dict[str, Action] = {PATH: "reply", "responses/input_tokens": "count", "responses/compact": "compact"}
NO_CALLS: Json = {"tool_choice": "none"}
STREAMED: Json = {"stream": True}
_LIMIT = "max_output_tokens"
_LEAST_LIMIT = 16


def check(body: Json) -> None:
    if not isinstance(body.get("input"), str | list | None):
        raise InvalidRequest('"input" must be a string or a list of items.', "input")
    if not isinstance(body.get("instructions"), str | None):
        raise InvalidRequest('"instructions" must be a string.', "instructions")
    check_body(body, MESSAGES, _items(body), may_be_empty=True)


def split(body: Json) -> tuple[list[Json], list[Json]]:
    items, instructions = _items(body), body.get("instructions")
    lead = 0 if body.get("previous_response_id") else leading_system(items)
    own = [{"type": INSTRUCTIONS, **new("system", instructions)}] if instructions else []
    return [*own, *items[:lead]], items[lead:]


def options(body: Json) -> RequestOptions:
    opening = _items(body)[:4]
    return RequestOptions(
        model=str(body.get("model") or ""),
        tools=body.get("tools") or None,
        declares_tools=bool(body.get("tools")) or any(item.get("type") == "additional_tools" for item in opening),
        stream=bool(body.get("stream")),
        choices=1,
        output_limit=number(body.get(_LIMIT)) or 0,
        thinking_budget=0,
        keeps_reasoning=within(body, "reasoning", "context") == "all_turns",
        constraint=constraint_in(
            {
                "tool_choice": body.get("tool_choice") not in (None, "auto"),
                "text.format": mapping(within(body, "text", "format")).get("type") not in (None, "text"),
                "background": body.get("background"),
                "prompt": body.get("prompt"),
                "compaction_trigger": any(item.get("type") == "compaction_trigger" for item in _items(body)[-1:]),
            }
        ),
    )


def ids(body: Json) -> tuple[Any, Mapping[str, Any]]:
    fields = {"session_id": body.get("session_id"), "metadata.session_id": within(body, "metadata", "session_id")}
    return body.get("user") or body.get("safety_identifier"), fields


def prompt_text(body: Json) -> str:
    return joined_json([loaded_tools(body.get("tools")), body.get("tool_choice"), within(body, "text", "format")])


def tool(name: str, description: str, parameters: Json) -> Json:
    return {"type": "function", "name": name, "description": description, "parameters": parameters, "strict": False}


def with_messages(body: Json, messages: list[Json]) -> Json:
    instructions, items = _parted(messages)
    changes: Json = {"instructions": instructions} if instructions else {}
    changes |= {} if items == _items(body) else {"input": items}
    return with_fields(body, changes | {"previous_response_id": None})


def with_options(
    body: Json,
    *,
    model: str | None = None,
    temperature: float | None = None,
    output_limit: int | None = None,
    newer: bool = False,
) -> Json:
    given = {"model": model, "temperature": temperature, _LIMIT: output_limit and max(output_limit, _LEAST_LIMIT)}
    return with_fields(body, {name: value for name, value in given.items() if value is not None})


def with_lower_limit(body: Json, output_limit: int) -> Json:
    return with_options(body, output_limit=output_limit)


def envelope(body: Json) -> Json:
    """An empty string says that the input was one."""
    return emptied(body, "input", "instructions", "tools") | (
        {"input": ""} if isinstance(body.get("input"), str) else {}
    )


def from_envelope(envelope: Json, messages: list[Json], tools: Any) -> Json:
    instructions, items = _parted(messages)
    body = envelope | ({"instructions": instructions} if instructions else {})
    if items:
        body["input"] = items[0]["content"] if envelope.get("input") == "" else items
    return with_tools(body, tools)


def _items(body: Json) -> list[Json]:
    given = body.get("input")
    return [new("user", given)] if isinstance(given, str) else given or []


def _parted(messages: list[Json]) -> tuple[str, list[Json]]:
    """The instructions, and the items as they are written in a request."""
    has_instructions = bool(messages) and messages[0].get("type") == INSTRUCTIONS
    items = [
        {name: value for name, value in item.items() if name != RESOLVED} if RESOLVED in item else item
        for item in messages[has_instructions:]
    ]
    return messages[0]["content"] if has_instructions else "", items
