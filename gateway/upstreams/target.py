"""Where a model's requests go, and with whose key."""

import re
from functools import cache, lru_cache
from urllib.parse import urlsplit

from msgspec import Struct

from gateway.config.providers import ModelSettings, Providers
from policies.text.jsontext import digest

_OPENAI_HOSTS = (".api.openai.com", ".openai.azure.com", ".cognitiveservices.azure.com")
_REASONING_MODELS = r"o[1-9](?:-|$)|gpt-[5-9]"


class Target(Struct, frozen=True):
    model: str
    """As clients and policies name it."""
    name: str
    """As its upstream does."""
    settings: ModelSettings
    base_url: str | None
    """None where LiteLLM knows the provider's address."""
    key: str | None
    callers_key: bool
    """The caller's own credential is passed on."""
    own_address: bool
    timeout: float

    __repr__ = object.__repr__  # It holds a key.

    @property
    def host(self) -> str:
        return _host_of(self.base_url or "")

    @property
    def account(self) -> str:
        """Names the place where a provider would remember this model's replies."""
        return digest(self.base_url or self.name)[:8]

    @property
    def wants_newer_limit(self) -> bool:
        """OpenAI's newer models refuse the output limit's old name, and many other servers ignore the new one."""
        return f".{self.host}".endswith(_OPENAI_HOSTS) or bool(re.match(_REASONING_MODELS, self.name))


@lru_cache(maxsize=256)
def _host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


@cache
def _no_settings() -> ModelSettings:
    return ModelSettings()


def target_for(providers: Providers, model: str | None) -> Target:
    """A request that names no model goes to `upstream`, whatever globs there are."""
    upstream = providers.upstream
    settings, model = (providers.model(model) if model else None) or _no_settings(), model or ""
    if settings.has_own_address:
        name = (settings.litellm or settings.name or "*").replace("*", model)
        return Target(model, name, settings, settings.base_url, settings.api_key, False, True, upstream.timeout)
    key = settings.api_key or upstream.api_key
    callers_key = key is None and not providers.keys
    return Target(model, settings.name or model, settings, upstream.base_url, key, callers_key, False, upstream.timeout)
