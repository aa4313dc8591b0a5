"""Asks Claude to drop the thinking that a change to the prefix has made stale, instead of refusing the request."""

from policies.dialects.fields import mapping
from policies.text.jsontext import Json

FIELD = "block_binding"
BETA = "thinking-binding-controls-2026-08-01"


def may_ask_to_drop(body: Json, model: str) -> bool:
    """The field that asks for it goes only with some kinds of thinking."""
    kind = mapping(body.get("thinking")).get("type", "adaptive")
    if body.get("reasoning_effort") == "none":
        return False
    return kind == "adaptive" or (kind == "enabled" and "sonnet" not in model and "haiku" not in model)


def dropping_stale(body: Json) -> Json:
    thinking = {"type": "adaptive"} | mapping(body.get("thinking"))
    binding = mapping(thinking.get(FIELD)) | {"prefix_mismatch_behavior": "drop_block"}
    return body | {"thinking": thinking | {FIELD: binding}}
