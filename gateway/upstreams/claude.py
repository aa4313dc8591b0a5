"""What Claude needs of a request that a gateway has changed: marks for its cache, and leave to drop stale thinking."""

import re

from gateway.upstreams.catalogue import listing_for, provider_of
from gateway.upstreams.target import Target
from policies.dialects.chat import requests
from policies.text.jsontext import Json

_FIRST_TO_BIND_THINKING = (5, 1)


def takes_cache_marks(target: Target) -> bool:
    if target.settings.cache_marks is not None:
        return target.settings.cache_marks
    if not target.settings.litellm:
        # Anthropic's own OpenAI-compatible endpoint has no cache, and an unknown server may refuse the field.
        return "claude" in target.name.lower() and provider_of(target) == "openrouter"
    if target.name.startswith(("anthropic/", "claude")):
        return True
    if "claude" not in target.name.lower():
        return False
    if target.name.startswith("bedrock/"):
        # Bedrock refuses a mark for a model that has no cache.
        listing = listing_for(target)
        return listing.window is None or bool(listing.supports_prompt_caching)
    return target.name.startswith(("vertex_ai/", "azure_ai/", "openrouter/"))


def with_unbound_thinking(body: Json, target: Target) -> Json:
    """Newer models refuse a thinking block once anything before it has changed, which every cut and fresh block does.

    Which blocks are stale depends on requests long past, so the provider is asked to drop the ones that are.
    """
    version = re.search(r"claude-[a-z]+-(\d+)(?:[-.](\d{1,2})(?!\d))?", target.name)
    if not version or (int(version[1]), int(version[2] or 0)) < _FIRST_TO_BIND_THINKING:
        return body
    return requests.with_unbound_thinking(body)
