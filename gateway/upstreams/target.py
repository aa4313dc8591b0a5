"""Where a model's requests go. Each credential is sent to its own upstream and to no other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import urlsplit

from gateway.access import CREDENTIAL_HEADERS
from gateway.config.loading import Config
from gateway.config.schema import ModelSettings
from gateway.sessions.identity import CLIENT_SESSION_HEADERS

HOP_BY_HOP = frozenset(
    [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "content-length",
    ]
)
_OURS = HOP_BY_HOP | {"host", "expect", "accept-encoding", "cookie", "origin", "referer", "forwarded", "x-real-ip"}
_OUR_PREFIXES = ("x-context-", "x-forwarded-", "sec-", "x-user-id", "x-agent-id")
_OF_THE_KEY = frozenset({*CREDENTIAL_HEADERS, "openai-organization", "openai-project"})
# A header that we do not know may be a credential for `upstream`, so another address gets only these.
_HARMLESS = frozenset(
    {"accept", "content-type", "content-encoding", "user-agent", "anthropic-beta", "openai-beta", "traceparent"}
    | {"x-session-id", *CLIENT_SESSION_HEADERS}
)


@dataclass(frozen=True, slots=True)
class Target:
    model: str
    """As clients and policies name it."""
    name: str
    """As its upstream does."""
    settings: ModelSettings
    base_url: str | None
    """None where LiteLLM knows the provider's address."""
    key: str | None = field(repr=False)
    callers_key: bool
    """The caller's own credential is passed on."""
    own_address: bool
    timeout: float

    @property
    def host(self) -> str:
        return urlsplit(self.base_url or "").hostname or ""

    @property
    def output_limit_field(self) -> str:
        """OpenAI's newer models refuse the old name, and many other servers ignore the new one."""
        openai = f".{self.host}".endswith((".api.openai.com", ".openai.azure.com"))
        return "max_completion_tokens" if openai else "max_tokens"

    def headers(self, received: Mapping[str, str]) -> dict[str, str]:
        """What to send, given what the caller sent."""
        if self.own_address:
            sent = {name: value for name, value in received.items() if name in _HARMLESS}
        else:
            withheld = _OURS if self.callers_key else _OURS | _OF_THE_KEY
            sent = {n: v for n, v in received.items() if n not in withheld and not n.startswith(_OUR_PREFIXES)}
        # Header bytes arrive read as Latin-1 and leave written as UTF-8.
        sent = {n: v if v.isascii() else v.encode("latin-1").decode(errors="replace") for n, v in sent.items()}
        return sent | ({"authorization": f"Bearer {self.key}"} if self.key else {})


@cache
def _no_settings() -> ModelSettings:
    return ModelSettings()


def target_for(config: Config, model: str | None) -> Target:
    """A request that names no model goes to `upstream`, whatever globs there are."""
    upstream = config.settings.upstream
    settings, model = (config.model(model) if model else None) or _no_settings(), model or ""
    if settings.has_own_address:
        name = (settings.litellm or settings.name or "*").replace("*", model)
        return Target(model, name, settings, settings.base_url, settings.api_key, False, True, upstream.timeout)
    key = settings.api_key or upstream.api_key
    callers_key = key is None and not config.settings.keys
    return Target(model, settings.name or model, settings, upstream.base_url, key, callers_key, False, upstream.timeout)
