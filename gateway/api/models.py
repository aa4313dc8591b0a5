"""`GET /v1/models`: the names in `models`, then those that the upstreams in use list and would be sent."""

import asyncio
from collections.abc import Mapping

from gateway.config.loader import Config
from gateway.config.providers import is_glob
from gateway.upstreams.catalogue import chat_models_of
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.target import Target, target_for
from policies.text.jsontext import Json

_TIMEOUT = 5


def model_row(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "context-mode-gateway"}


async def model_list(config: Config, upstreams: Upstreams, headers: Mapping[str, str]) -> Json:
    """An upstream that fails leaves only its own names out."""
    models = config.settings.models
    rows = {name: model_row(name) for name in models if not is_glob(name)}
    asked = [
        target_for(config.settings, glob) for glob, entry in models.items() if is_glob(glob) and entry.has_own_address
    ]
    # The default address is OpenAI's. A config that never mentions it should not send the caller's key there.
    if "upstream" in config.settings.model_fields_set or not all(entry.has_own_address for entry in models.values()):
        asked.append(target_for(config.settings, None))
    listings = await asyncio.gather(*(_listed(upstreams, target, headers) for target in asked))
    for target, listed in zip(asked, listings, strict=True):
        for row in listed:
            routed = target_for(config.settings, row["id"])
            if routed.settings is target.settings or not (routed.own_address or target.own_address):
                rows[row["id"]] = row
    return {"object": "list", "data": list(rows.values())}


async def _listed(upstreams: Upstreams, target: Target, headers: Mapping[str, str]) -> list[Json]:
    if template := target.settings.litellm:
        before, star, after = template.partition("*")
        known = chat_models_of(target.name.partition("/")[0]) if star else []
        names = (name for name in known if name.startswith(before) and name.endswith(after))
        return [model_row(name.removeprefix(before).removesuffix(after)) for name in names]
    try:
        answer = (await upstreams.fetch(target, "models", None, headers, _TIMEOUT)).json()
    except CallFailed:
        return []
    rows = answer.get("data") if isinstance(answer, dict) else answer
    rows = rows if isinstance(rows, list) else []
    return [row for row in rows if isinstance(row, dict) and isinstance(row.get("id"), str)]
