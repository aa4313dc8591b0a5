"""Turns a request into LiteLLM's arguments. Only the config says where it goes, with which key, and what is fetched.

LiteLLM takes the provider's fields and its own settings in one namespace. So a client's field becomes an argument
only if it is listed here; any other goes into the provider's body, or is refused if LiteLLM would act on it.
"""

import json
import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from gateway.core.api_errors import APIError, bad_request
from gateway.upstreams.headers import headers_for
from gateway.upstreams.reply import Outgoing
from gateway.upstreams.target import Target
from policies.dialects.data_controls import DataControls
from policies.dialects.dialect import Contents
from policies.dialects.known import MESSAGES, RESPONSES
from policies.text.jsontext import Json, loads

_TRANSLATED = {
    "chat/completions": frozenset(
        {"messages", "stream", "n", "stop", "seed", "max_tokens", "max_completion_tokens", "response_format"}
        | {"temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs"}
        | {"tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "web_search_options"}
        | {"modalities", "audio", "prediction", "reasoning_effort", "verbosity", "service_tier", "store", "user"}
        | {"safety_identifier", "prompt_cache_key", "prompt_cache_retention"}
        | {"thinking", "top_k", "cache_control", "context_management", "output_config", "safety_settings", "speed"}
    ),
    "responses": frozenset(
        {"input", "instructions", "stream", "include", "max_output_tokens", "temperature", "top_p", "top_logprobs"}
        | {"tools", "tool_choice", "parallel_tool_calls", "max_tool_calls", "reasoning", "text", "truncation"}
        | {"store", "user", "service_tier", "safety_identifier", "context_management"}
        | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
    ),
    "messages": frozenset(
        {"messages", "system", "stream", "max_tokens", "stop_sequences", "temperature", "top_p", "top_k"}
        | {"tools", "tool_choice", "thinking", "output_config", "output_format", "context_management"}
        | {"cache_control", "service_tier", "speed", "inference_geo", "safeguards", "compaction", "diagnostics"}
        | {"container"}
    ),
    "embeddings": frozenset({"input", "dimensions", "user", "input_type", "task_type"}),
    "rerank": frozenset({"query", "documents", "top_n", "return_documents", "rank_fields", "max_tokens_per_doc"}),
}
# LiteLLM would fail on another type as if the provider had.
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "a number": (
        (int, float),
        "max_tokens max_completion_tokens n seed temperature top_p top_k presence_penalty frequency_penalty "
        "top_logprobs max_output_tokens max_tool_calls dimensions top_n max_tokens_per_doc",
    ),
    "true or false": ((bool,), "stream parallel_tool_calls"),
    "a list": ((list,), "tools functions modalities documents include stop_sequences"),
    "an object": (
        (dict,),
        "response_format logit_bias thinking audio prediction web_search_options output_config reasoning text",
    ),
    "a string or a list": ((str, list), "stop input"),
    "a string or an object": ((str, dict), "tool_choice function_call reasoning_effort"),
}
_REQUIRED = {
    "chat/completions": ("messages",),
    "responses": ("input",),
    "messages": ("messages", "max_tokens"),
    "embeddings": ("input",),
    "rerank": ("query", "documents"),
}
_NEED_A_PROVIDERS_STATE = ("previous_response_id", "conversation", "background", "prompt")
# The gateway has acted on these. OpenAI's `metadata` only labels a request, but LiteLLM reads settings from it.
_LEFT_OUT = frozenset(
    {"model", "stream_options", "encoding_format", "metadata", "client_metadata", "session_id", "litellm_session_id"}
    | {"thread"}
)
# LiteLLM's list of its own arguments leaves these out.
_SETTINGS = (
    r"_|(?:aws|azure|vertex|watsonx|oci|s3|gcs|litellm|mock|extra|api)_"
    r"|(?:model_id|json_mode|fake_stream|is_vertex_request|.*headers|.*callbacks?|.*drop_params|.*openai_params)$"
)
# In Messages, LiteLLM drops a limit on where the conversation may go unless the provider is the one that defined it.
_KEEP_A_LIMIT = {"inference_geo": ("anthropic/", "claude"), "provider": ("openrouter/",)}
_HEADERS = ("anthropic-beta", "x-session-id")
_MEDIA_FIELDS = ("url", "uri", "file_id", "file_data")


def body_of(outgoing: Outgoing) -> Json:
    if outgoing.method != "POST" or outgoing.path not in _TRANSLATED:
        served = ", ".join(f"/v1/{path}" for path in _TRANSLATED)
        raise APIError(404, "no_such_endpoint", f"A model that goes through LiteLLM serves only {served}.")
    try:
        body = loads(outgoing.body)
        if re.search(rb"\\u[dD][89a-fA-F]", outgoing.body):
            # LiteLLM cannot encode half an emoji.
            body = loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise bad_request("The body must be a JSON object.")
    if missing := next((name for name in _REQUIRED[outgoing.path] if body.get(name) is None), None):
        raise bad_request(f'"{missing}" is required.', missing)
    if outgoing.path == "responses" and (name := next(filter(body.get, _NEED_A_PROVIDERS_STATE), None)):
        raise bad_request(
            f'A model that goes through LiteLLM cannot be sent this "{name}". Send the whole input.', name
        )
    return {name: value for name, value in body.items() if value or name not in _NEED_A_PROVIDERS_STATE}


def arguments_for(target: Target, outgoing: Outgoing, body: Json, own_arguments: frozenset[str]) -> Json:
    _check_name(target)
    fields = {name: value for name, value in body.items() if value is not None and name not in _LEFT_OUT}
    arguments = {name: fields.pop(name) for name in _TRANSLATED[outgoing.path] & fields.keys()}
    if name := next((name for name in fields if name in own_arguments or re.match(_SETTINGS, name)), None):
        raise bad_request(f'"{name[:100]}" is a setting of LiteLLM\'s, which a request cannot make.', name[:100])
    for kind, (types, names) in _TYPES.items():
        if name := next((n for n in names.split() if n in arguments and type(arguments[n]) not in types), None):
            raise bad_request(f'"{name}" must be {kind}.', name)
    if not target.settings.remote_media and any(_references(target, outgoing.path, arguments)):
        problem = "The gateway would have to fetch an address in this request"
        raise bad_request(f"{problem}. Send the file as a base64 data: URL, or set remote_media for the model.")

    limit = DataControls.of(MESSAGES, body).limit if outgoing.path == "messages" else ""
    if limit and not target.name.startswith(_KEEP_A_LIMIT[limit]):
        raise bad_request(f'This model\'s provider cannot be sent "{limit}", so the request was not sent.', limit)

    if outgoing.path not in ("embeddings", "rerank"):
        _check_tools(arguments.get("tools"))
        if arguments.get("stream") and outgoing.path == "chat/completions":
            arguments["stream_options"] = {"include_usage": True}
        if headers := {
            name: value for name, value in headers_for(target, outgoing.headers).items() if name in _HEADERS
        }:
            arguments["extra_headers"] = headers
    arguments |= {"extra_body": fields} if fields else {}
    # Chat UIs send fields such as presence_penalty to every model, and most providers have no equivalent.
    arguments |= {"drop_params": True, "num_retries": 0, "max_retries": 0, "timeout": target.timeout}
    for name, value in deepcopy(target.settings.params).items():
        merged = name in ("extra_body", "extra_headers") and isinstance(value, dict)
        arguments[name] = arguments.get(name, {}) | value if merged else value
    # For Anthropic alone, LiteLLM adds the /v1.
    base = re.sub("/v1/?$", "", target.base_url or "") if target.name.startswith("anthropic/") else target.base_url
    address = {"model": target.name, "api_base": base, "api_key": target.key}
    return arguments | {name: value for name, value in address.items() if value}


def _check_name(target: Target) -> None:
    """Some providers put the name in the URL, and some take a whole URL for a name."""
    if "*" in (target.settings.litellm or "") and re.search(r"\.\.|//|https?:|[?#%\\\s]", target.model):
        raise bad_request("That is not a model's name.", "model")


def _check_tools(tools: Any) -> None:
    for tool in tools if isinstance(tools, list) else ():
        runs_here = isinstance(tool, dict) and str(tool.get("type")).startswith(("mcp", "advisor"))
        if runs_here or (isinstance(tool, dict) and "vector_store_ids" in tool):
            raise bad_request(
                "MCP, advisor and vector store tools would be run by LiteLLM, inside the gateway.", "tools"
            )


def _references(target: Target, path: str, arguments: Json) -> Iterator[bool]:
    """For each value that may name a file, whether it points outside the request."""
    if dialect := {"responses": RESPONSES, "messages": MESSAGES}.get(path):
        # Calls and citations hold addresses too, which nobody fetches.
        for raws in dialect.requests.split(arguments):
            yield from _in_media([part.wire for content in Contents(dialect, raws) for part in content.media], "")
        return
    messages = arguments.get("messages")
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, dict):
            yield from _in_media([message.get("content"), message.get("images"), message.get("audio")], "")
    for name in ("input", "query", "documents"):
        yield from _in_media(arguments.get(name), "")
    if target.name.startswith(("gemini/", "vertex_ai")):
        texts = arguments["input"] if isinstance(arguments.get("input"), list) else [arguments.get("input")]
        yield from (isinstance(text, str) and text.startswith(("gs://", "files/")) for text in texts)


def _in_media(value: Any, field: str) -> Iterator[bool]:
    if isinstance(value, list):
        for item in value:
            yield from _in_media(item, field)
    elif isinstance(value, dict) and value.get("type") != "text":
        for name, inner in value.items():
            yield from _in_media(inner, name)
    elif isinstance(value, str) and field.endswith(_MEDIA_FIELDS):
        inline = field.startswith("file_") or re.match(r"data:[^,]{0,200};base64,", value)
        yield not inline or "://" in value
