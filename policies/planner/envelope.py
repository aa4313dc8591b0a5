"""A request's fields other than its messages, as a policy wants them."""

from collections.abc import Mapping
from typing import Any

from policies.planner.budget import OUTPUT_LIMITS
from policies.schema.policy import RequestSettings
from policies.text.jsontext import Json


def with_settings(body: Json, settings: RequestSettings, limit_name: str) -> Json:
    """`body` itself if nothing changes. `limit_name` is what the upstream calls the output limit."""
    changes: Json = {}
    if settings.model is not None:
        changes["model"] = settings.model
    if settings.temperature is not None:
        changes["temperature"] = settings.temperature
    if settings.max_tokens is not None:
        used = next((name for name in OUTPUT_LIMITS if body.get(name)), limit_name)
        name = limit_name if settings.model else used
        changes |= dict.fromkeys(OUTPUT_LIMITS) | {name: settings.max_tokens}
    return with_fields(body, changes | settings.extra)


def with_fields(body: Json, fields: Mapping[str, Any]) -> Json:
    """A null removes its field. Returns `body` itself if nothing changes."""
    if all(body.get(name) == value for name, value in fields.items()):
        return body
    return {name: value for name, value in {**body, **fields}.items() if value is not None or name not in fields}
