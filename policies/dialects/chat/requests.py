"""The body of a chat completions request."""

from collections.abc import Mapping
from typing import Any

from policies.dialects.base import Action, RequestOptions
from policies.dialects.fields import (
    check_body,
    constraint_in,
    emptied,
    joined_json,
    leading_system,
    number,
    with_tools,
    within,
)
from policies.text.jsontext import Json, with_fields

PATH, MESSAGES = "chat/completions", "messages"
ENDPOINTS: dict[str, Action] = {PATH: "reply"}
NO_CALLS: Json = {"tool_choice": "none"}
STREAMED: Json = {"stream": True, "stream_options": {"include_usage": True}}
OLDER_LIMIT, NEWER_LIMIT = "max_tokens", "max_completion_tokens"
_OUTPUT_LIMITS = (NEWER_LIMIT, OLDER_LIMIT)
_PROMPT_FIELDS = ("tools", "functions", "tool_choice", "function_call", "response_format")


def check(body: Json) -> None:
    check_body(body, MESSAGES, body.get(MESSAGES))


def split(body: Json) -> tuple[list[Json], list[Json]]:
    lead = leading_system(raws := body["messages"])
    return raws[:lead], raws[lead:]


def options(body: Json) -> RequestOptions:
    return RequestOptions(
        model=str(body.get("model") or ""),
        tools=body.get("tools") or None,
        declares_tools=bool(body.get("tools") or body.get("functions")),
        stream=bool(body.get("stream")),
        choices=number(body.get("n")) or 1,
        output_limit=number(*filter(None, map(body.get, _OUTPUT_LIMITS))) or 0,
        thinking_budget=number(within(body, "thinking", "budget_tokens")) or 0,
        keeps_reasoning=bool(
            body.get("preserve_thinking") or within(body, "chat_template_kwargs", "preserve_thinking")
        ),
        constraint=constraint_in(
            {
                "tool_choice": body.get("tool_choice") not in (None, "auto"),
                "response_format": within(body, "response_format", "type") not in (None, "text"),
                **{name: body.get(name) for name in ("functions", "audio", "prediction")},
            }
        ),
    )


def ids(body: Json) -> tuple[Any, Mapping[str, Any]]:
    """The session ids are OpenRouter's and LiteLLM's. `prompt_cache_key` is not read: it spans many conversations."""
    fields = {name: body.get(name) for name in ("session_id", "litellm_session_id")}
    return body.get("user"), fields | {"metadata.session_id": within(body, "metadata", "session_id")}


def prompt_text(body: Json) -> str:
    return joined_json(map(body.get, _PROMPT_FIELDS))


def tool(name: str, description: str, parameters: Json) -> Json:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def with_messages(body: Json, messages: list[Json]) -> Json:
    return body if messages == body.get("messages") else {**body, "messages": messages}


def with_options(
    body: Json,
    *,
    model: str | None = None,
    temperature: float | None = None,
    output_limit: int | None = None,
    newer: bool = False,
) -> Json:
    changes: Json = {
        name: value for name, value in (("model", model), ("temperature", temperature)) if value is not None
    }
    if output_limit is not None:
        # The client's own name for the limit is known to suit the model that the client asked for.
        usual = NEWER_LIMIT if newer else OLDER_LIMIT
        name = usual if model else next((name for name in _OUTPUT_LIMITS if body.get(name)), usual)
        changes |= dict.fromkeys(_OUTPUT_LIMITS) | {name: output_limit}
    return with_fields(body, changes)


def with_lower_limit(body: Json, output_limit: int) -> Json:
    return with_fields(body, {name: output_limit for name in _OUTPUT_LIMITS if body.get(name)})


def envelope(body: Json) -> Json:
    return emptied(body, "messages", "tools")


def from_envelope(envelope: Json, messages: list[Json], tools: Any) -> Json:
    return with_tools(envelope | {"messages": messages}, tools)
