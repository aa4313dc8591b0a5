"""What may be written at the top of a config file."""

import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from policies.budget import USABLE_SHARE
from policies.schema.policy import Policy
from policies.schema.routes import RoutingSettings, Rule
from policies.schema.values import Bytes, Seconds, Settings, Share, Texts, Tokens


def _base_url(value: str) -> str:
    parts = urlsplit(value := value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// address, such as http://127.0.0.1:8080/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("must hold no credentials or query; give the key as api_key")
    if parts.path.rstrip("/").endswith("/chat/completions"):
        raise ValueError("must end before /chat/completions")
    return value.rstrip("/")


def _key(value: str) -> str:
    if not (value := value.strip()) or not (value.isascii() and value.isprintable()):
        raise ValueError("a key must be printable ASCII, and not empty")
    if found := re.fullmatch(r"\$([A-Z_][A-Z0-9_]*)|%(\w+)%|\$?\{+ ?(\w+) ?\}+", value):
        raise ValueError(f"this text itself would be the key. For a variable, write ${{{found[found.lastindex or 0]}}}")
    return value


BaseUrl = Annotated[str, AfterValidator(_base_url)]
Key = Annotated[str, AfterValidator(_key)]
Keys = Annotated[Texts, Field(min_length=1), AfterValidator(lambda keys: tuple(map(_key, keys)))]


class UpstreamSettings(Settings):
    base_url: BaseUrl = "https://api.openai.com/v1"
    """Any OpenAI-compatible address, as you would give it to a client."""
    api_key: Key | None = Field(default=None, repr=False)
    """The key that the gateway holds. Left out: the caller's own is passed on, unless `keys` is set."""
    timeout: Seconds = 600
    """How long an upstream may stay silent, before its first byte or between two."""
    relay: Texts = ()
    """Further paths under `/v1` to relay with a held key, as globs. They may show one tenant another's data."""


class Price(Settings):
    input: float = Field(ge=0)
    """Per million input tokens."""
    output: float = Field(default=0, ge=0)
    """Per million output tokens."""
    cache_read: float | None = Field(default=None, ge=0)
    """Per million tokens read from the cache. Left out: as `input`."""
    cache_write: float | None = Field(default=None, ge=0)
    """Per million tokens written to the cache. Left out: as `input`."""


class ModelSettings(Settings):
    base_url: BaseUrl | None = None
    """This model's own address. The caller's key and `upstream.api_key` never go there."""
    litellm: str | None = None
    """Call it through LiteLLM under this name, such as `anthropic/claude-sonnet-4-5`. A `*` is the client's name."""
    api_key: Key | None = Field(default=None, repr=False)
    """This model's own key."""
    name: str | None = None
    """What its upstream calls it, if not what clients do."""
    params: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Further arguments for LiteLLM, such as `api_version` or `aws_region_name`."""
    context_window: Tokens | None = None
    """Left out: asked of the upstream, or looked up in LiteLLM's table."""
    usable_share: Share = Field(default=USABLE_SHARE, gt=0)
    """The part of the window that a request may fill."""
    one_at_a_time: bool | None = None
    """Its server has one slot, so the summariser gives way to users. Left out: true of Ollama; llama.cpp is asked."""
    price: Price | None = None
    """Left out: LiteLLM's."""
    cache_marks: bool | None = None
    """Whether to add `cache_control` marks. Left out: for Claude, through LiteLLM or OpenRouter."""
    remote_media: bool = False
    """Let requests name images and files by URL, which LiteLLM may then download from the gateway's own network."""

    @property
    def has_own_address(self) -> bool:
        return bool(self.base_url or self.litellm)

    @model_validator(mode="after")
    def _suit_the_kind_of_upstream(self) -> Self:
        if self.params and not self.litellm:
            raise ValueError("params are for LiteLLM, so they need `litellm`")
        if self.name and self.litellm:
            raise ValueError("`litellm` already gives the provider's name for the model, so leave `name` out")
        return self


def _providers_are_fixed(models: dict[str, ModelSettings]) -> dict[str, ModelSettings]:
    """A client that could choose the provider could have the model's key sent to any of them."""
    for glob, model in models.items():
        if "*" in (model.litellm or "") and set((model.litellm or "").replace("*", glob).partition("/")[0]) & set(
            "*?["
        ):
            raise ValueError(f'"{glob}" lets clients choose the provider. Name it, as in `litellm: "anthropic/*"`')
    return models


class ServerSettings(Settings):
    host: str = "127.0.0.1"
    """The address to listen on. A change takes a restart."""
    port: int = Field(default=8000, ge=0, le=65535)
    """A change takes a restart."""
    allowed_origins: Texts = ()
    """Web pages that may call the gateway from a browser, such as `https://chat.example.com`."""
    allowed_hosts: Texts = ()
    """`Host` names to accept on loopback, beside localhost: that of a reverse proxy, say."""
    session_headers: Texts = ()
    """Further headers that carry a conversation id. Their clients are taken to resend the whole history."""
    max_body: Bytes = 64 * 2**20
    """The largest request body."""
    max_requests: int = Field(default=10_000, gt=0)
    """The most requests and streams at once, in each worker."""
    max_summaries: int = Field(default=4, gt=0)
    """The most summariser calls at once, in each worker."""
    cache: Bytes = 256 * 2**20
    """Roughly the memory that each worker gives to recent sessions. A change takes a restart."""
    drain: Seconds = 30
    """How long open requests get to finish after SIGTERM."""


class CollectionSettings(Settings):
    tenants: Texts | None = None
    """The only tenants that may search it. Left out: all."""


class ConfigFile(Settings):
    upstream: UpstreamSettings = Field(default_factory=UpstreamSettings)
    """Where requests go, unless `models` says otherwise."""
    models: Annotated[dict[str, ModelSettings], AfterValidator(_providers_are_fixed)] = Field(default_factory=dict)
    """Settings by model name or glob. An exact name wins, then the first glob that matches."""
    store: str | None = Field(default=None, repr=False)
    """`sqlite:///FILE` or `postgresql://…`. Left out: a file in your data folder. A change takes a restart."""
    retention: Seconds | None = None
    """Delete a session when it has been idle this long. Left out: nothing expires."""
    keys: dict[str, Keys] = Field(default_factory=dict, repr=False)
    """Each tenant's name and its gateway key, or a list of keys. Removing them all takes a restart."""
    admin_token: Key | None = Field(default=None, min_length=16, repr=False)
    """For the inspector and the admin API. Left out: one is made at first start."""
    server: ServerSettings = Field(default_factory=ServerSettings)
    """Listening, and limits."""
    default_policy: str | None = None
    """For requests that match no route. Left out: `agent` for those that declare tools, and `hybrid` for others."""
    policies: dict[str, Policy] = Field(default_factory=dict)
    """Your policies, beside `full`, `window`, `summary`, `retrieval`, `hybrid` and `agent`."""
    routes: tuple[Rule, ...] = ()
    """In order; the first that matches chooses the policy."""
    routing: RoutingSettings = Field(default_factory=RoutingSettings)
    """How sessions move between policies."""
    collections: dict[str, CollectionSettings] = Field(default_factory=dict)
    """Limits on collections of documents."""

    @property
    def holds_a_key(self) -> bool:
        """LiteLLM finds keys in the environment by itself, so any model that goes through it counts."""
        return bool(self.upstream.api_key or any(model.api_key or model.litellm for model in self.models.values()))
