"""The body of a Messages request."""

from collections.abc import Mapping
from typing import Any

from policies.dialects.anthropic.messages import SYSTEM
from policies.dialects.base import Action, InvalidRequest, RequestOptions
from policies.dialects.fields import (
    check_body,
    check_content,
    constraint_in,
    emptied,
    joined_json,
    loaded_tools,
    number,
    with_tools,
    within,
)
from policies.text.jsontext import Json, with_fields

PATH, MESSAGES = "messages", "messages"
ENDPOINTS: dict[str, Action] = {PATH: "reply", "messages/count_tokens": "count"}
NO_CALLS: Json = {"tool_choice": {"type": "none"}}
STREAMED: Json = {"stream": True}


def check(body: Json) -> None:
    check_body(body, MESSAGES, body.get(MESSAGES), may_be_empty=bool(body.get("thread")))
    try:
        check_content(body.get("system"), ("text",), "system")
    except InvalidRequest as error:
        raise InvalidRequest(f"system: {error}.", "system") from None


def split(body: Json) -> tuple[list[Json], list[Json]]:
    system = [{"role": "system", "content": body["system"], "type": SYSTEM}] if body.get("system") else []
    return system, body["messages"]


def options(body: Json) -> RequestOptions:
    return RequestOptions(
        model=str(body.get("model") or ""),
        tools=body.get("tools") or None,
        declares_tools=bool(body.get("tools")),
        stream=bool(body.get("stream")),
        choices=1,
        output_limit=number(body.get("max_tokens")) or 0,
        thinking_budget=number(within(body, "thinking", "budget_tokens")) or 0,
        keeps_reasoning=False,
        constraint=constraint_in(
            {
                "tool_choice": within(body, "tool_choice", "type") not in (None, "auto"),
                "output_config.format": within(body, "output_config", "format") or body.get("output_format"),
            }
        ),
    )


def ids(body: Json) -> tuple[Any, Mapping[str, Any]]:
    return within(body, "metadata", "user_id"), {"session_id": body.get("session_id")}


def prompt_text(body: Json) -> str:
    shape = within(body, "output_config", "format")
    return joined_json([loaded_tools(body.get("tools")), body.get("tool_choice"), shape])


def tool(name: str, description: str, parameters: Json) -> Json:
    return {"name": name, "description": description, "input_schema": parameters}


def with_messages(body: Json, messages: list[Json]) -> Json:
    whole = with_fields(body, _parted(messages))
    if whole is body and within(body, "thread", "type") != "continue":
        return body
    return with_fields(whole, {"thread": None})


def with_options(
    body: Json,
    *,
    model: str | None = None,
    temperature: float | None = None,
    output_limit: int | None = None,
    newer: bool = False,
) -> Json:
    given = {"model": model, "temperature": temperature, "max_tokens": output_limit}
    return with_fields(body, {name: value for name, value in given.items() if value is not None})


def with_lower_limit(body: Json, output_limit: int) -> Json:
    return with_options(body, output_limit=output_limit)


def envelope(body: Json) -> Json:
    return emptied(body, "messages", "system", "tools")


def from_envelope(envelope: Json, messages: list[Json], tools: Any) -> Json:
    return with_tools(envelope | _parted(messages), tools)


def _parted(messages: list[Json]) -> Json:
    """A request's own system prompt comes before one that it has inherited, and replaces it."""
    lead = next((n for n, raw in enumerate(messages) if raw.get("type") != SYSTEM), len(messages))
    return ({"system": messages[0]["content"]} if lead else {}) | {"messages": messages[lead:]}
