"""What families of models need of a request that a gateway has changed: cache marks, and care for thinking."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib.resources import files
from typing import Literal

from gateway.upstreams.catalogue import listing_for, provider_of
from gateway.upstreams.target import Target
from policies.dialects.anthropic.thinking import may_ask_to_drop
from policies.dialects.dialect import Dialect
from policies.dialects.known import CHAT, MESSAGES
from policies.text.jsontext import Json

_CLAUDE = r"claude-[a-z]+-(?:(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?|latest)"
_GPT = r"gpt-(\d)(?!\d)(?:\.(\d+))?"
_FIRST_TO_BIND_THINKING, _FIRST_WITH_BREAKPOINTS = (5, 1), (5, 6)


def cache_marks_of(target: Target, dialect: Dialect = CHAT) -> Literal["", "anthropic", "openai"]:
    """Whose kind of cache marks the model takes, if any."""
    written = target.settings.cache_marks
    if written is False:
        return ""
    if dialect is not MESSAGES and _version(_GPT, target.name) >= _FIRST_WITH_BREAKPOINTS:
        return "openai"
    return "anthropic" if written or _has_claudes_cache(target, dialect) else ""


def stale_thinking_in(target: Target, dialect: Dialect, body: Json) -> Literal["", "drop", "strip"]:
    """Whether the provider is to drop it, or the gateway. Empty for a model that does not bind its thinking."""
    binds = target.settings.binds_thinking
    if not (_version(_CLAUDE, target.name) >= _FIRST_TO_BIND_THINKING if binds is None else binds):
        return ""
    # Only Anthropic's own API has the field, and LiteLLM carries it there from chat completions.
    reaches_it = dialect is MESSAGES or (dialect is CHAT and bool(target.settings.litellm))
    return "drop" if reaches_it and may_ask_to_drop(body, target.name) else "strip"


def is_good_with_tools(target: Target) -> bool:
    written = target.settings.good_with_tools
    return _is_listed_tool_user(target.name.lower()) if written is None else written


@lru_cache(maxsize=1024)
def _is_listed_tool_user(name: str) -> bool:
    lines = (files("gateway.upstreams") / "tool_users.txt").read_text("utf-8").splitlines()
    matching = [line for line in lines if fnmatchcase(name, line.removeprefix("!"))]
    return bool(matching) and not matching[-1].startswith("!")


def _has_claudes_cache(target: Target, dialect: Dialect) -> bool:
    is_claude = "claude" in target.name.lower()
    if not target.settings.litellm:
        # Anthropic's own OpenAI-compatible endpoint has no cache, and an unknown server may refuse the field.
        return is_claude and (dialect is MESSAGES or (dialect is CHAT and provider_of(target) == "openrouter"))
    if target.name.startswith(("anthropic/", "claude")):
        return True
    if is_claude and target.name.startswith("bedrock/"):
        # Bedrock refuses a mark for a model that has no cache.
        listing = listing_for(target)
        return listing.window is None or bool(listing.supports_prompt_caching)
    return is_claude and target.name.startswith(("vertex_ai/", "azure_ai/", "openrouter/"))


@lru_cache(maxsize=1024)
def _version(family: str, name: str) -> tuple[int, int]:
    """(0, 0) for a model of another family. `latest` counts as later than any."""
    found = re.search(family, name.lower())
    return (int(found[1] or 99), int(found[2] or 0)) if found else (0, 0)
