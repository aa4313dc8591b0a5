"""The body of a chat completions request."""

from collections.abc import Mapping
from typing import Any

from policies.dialects.base import MAX_NESTING, InvalidRequest, RequestOptions
from policies.dialects.chat.messages import SYSTEM_ROLES
from policies.text.jsontext import Json, deeper_than, dumps, with_fields

PATH, MESSAGES = "chat/completions", "messages"
OLDER_LIMIT, NEWER_LIMIT = "max_tokens", "max_completion_tokens"
_OUTPUT_LIMITS = (NEWER_LIMIT, OLDER_LIMIT)
_PROMPT_FIELDS = ("tools", "functions", "tool_choice", "function_call", "response_format")
_LONGEST_NAME = 256


def check(body: Json) -> None:
    messages, model = body.get("messages"), body.get("model") or ""
    if not isinstance(messages, list) or not messages:
        raise InvalidRequest('"messages" must be a list of at least one message.', "messages")
    if set(map(type, messages)) != {dict}:
        wrong = next(n for n, message in enumerate(messages) if not isinstance(message, dict))
        raise InvalidRequest(f"messages[{wrong}] must be an object.", f"messages[{wrong}]")
    if not isinstance(model, str) or len(model) > _LONGEST_NAME or not model.isprintable():
        raise InvalidRequest(f'"model" must be a name of at most {_LONGEST_NAME} printable characters.', "model")
    if deeper_than({**body, "messages": None}, MAX_NESTING):
        raise InvalidRequest(f"The body is nested more than {MAX_NESTING} levels deep.")


def split(body: Json) -> tuple[list[Json], list[Json]]:
    """Only the leading run is the system prompt. Later system messages keep their place in the thread."""
    raws = body["messages"]
    lead = next((n for n, raw in enumerate(raws) if raw.get("role") not in SYSTEM_ROLES), len(raws))
    return raws[:lead], raws[lead:]


def options(body: Json) -> RequestOptions:
    return RequestOptions(
        model=str(body.get("model") or ""),
        tools=body.get("tools") or None,
        declares_tools=bool(body.get("tools") or body.get("functions")),
        stream=bool(body.get("stream")),
        choices=max(_number(body.get("n")), 1),
        output_limit=_number(next(filter(None, map(body.get, _OUTPUT_LIMITS)), 0)),
        thinking_budget=_number(_within(body, "thinking", "budget_tokens")),
        keeps_reasoning=bool(
            body.get("preserve_thinking") or _within(body, "chat_template_kwargs", "preserve_thinking")
        ),
    )


def ids(body: Json) -> tuple[Any, Mapping[str, Any]]:
    """The session ids are OpenRouter's and LiteLLM's. `prompt_cache_key` is not read: it spans many conversations."""
    fields = {name: body.get(name) for name in ("session_id", "litellm_session_id")}
    return body.get("user"), fields | {"metadata.session_id": _within(body, "metadata", "session_id")}


def prompt_text(body: Json) -> str:
    return "".join(dumps(body[name]).decode() for name in _PROMPT_FIELDS if body.get(name))


def tool_names(tools: Any) -> list[str]:
    def name_of(tool: Any) -> str:
        described = tool.get("function") or tool.get("custom") or tool if isinstance(tool, dict) else None
        return str(described.get("name") or described.get("type")) if isinstance(described, dict) else "?"

    return list(map(name_of, tools)) if isinstance(tools, list) else []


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
    return {**body, "messages": None} | ({"tools": None} if body.get("tools") else {})


def from_envelope(envelope: Json, messages: list[Json], tools: Any) -> Json:
    return envelope | {"messages": messages} | ({"tools": tools} if tools and "tools" in envelope else {})


def with_unbound_thinking(body: Json) -> Json:
    """Asks Claude to drop the thinking blocks that a change to an earlier message has made stale."""
    messages, thinking = body["messages"], body.get("thinking") or {"type": "adaptive"}
    if not isinstance(thinking, dict) or not any(message.get("thinking_blocks") for message in messages):
        return body
    if thinking.get("type") == "disabled" or body.get("reasoning_effort") == "none":
        return body | {"messages": [{k: v for k, v in m.items() if k != "thinking_blocks"} for m in messages]}
    return body | {"thinking": {"block_binding": {"prefix_mismatch_behavior": "drop_block"}} | thinking}


def _within(body: Json, outer: str, inner: str) -> Any:
    return body[outer].get(inner) if isinstance(body.get(outer), dict) else None


def _number(value: Any) -> int:
    return max(value, 0) if isinstance(value, int) else 0
