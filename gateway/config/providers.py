"""The part of a config that says where each model is, what it costs, and whose key it is sent."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from gateway.config.source import Source
from gateway.config.validation import validated
from policies.planner.budget import USABLE_SHARE
from policies.schema.values import Bytes, Seconds, Settings, Share, Texts, Tokens


def checked_base_url(value: str) -> str:
    parts = urlsplit(value := value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// address, such as http://127.0.0.1:8080/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("must hold no credentials or query; give the key as api_key")
    if endpoint := re.search("/(chat/completions|responses|messages)/*$", parts.path):
        raise ValueError(f"must end before /{endpoint[1]}")
    return value.rstrip("/")


def _key(value: str) -> str:
    if not (value := value.strip()) or not (value.isascii() and value.isprintable()):
        raise ValueError("a key must be printable ASCII, and not empty")
    if found := re.fullmatch(r"\$([A-Z_][A-Z0-9_]*)|%(\w+)%|\$?\{+ ?(\w+) ?\}+", value):
        raise ValueError(f"this text itself would be the key. For a variable, write ${{{found[found.lastindex or 0]}}}")
    return value


BaseUrl = Annotated[str, AfterValidator(checked_base_url)]
Key = Annotated[str, AfterValidator(_key)]
Keys = Annotated[Texts, Field(min_length=1), AfterValidator(lambda keys: tuple(map(_key, keys)))]


class UpstreamSettings(Settings):
    base_url: BaseUrl = "https://api.openai.com/v1"
    """The provider's address, up to and including its `/v1`."""
    api_key: Key | None = Field(default=None, repr=False)
    """The key that the gateway holds. Left out: the caller's own is passed on, unless `keys` is set."""
    timeout: Seconds = 600
    """How long an upstream may stay silent, before its first byte or between two."""
    relay: Texts = ()
    """Further paths under `/v1` to relay with a held key, as globs. They may show one tenant another's data."""

    def relays(self, path: str) -> bool:
        return any(fnmatchcase(path, glob.removeprefix("/v1").lstrip("/")) for glob in self.relay)


class Price(Settings):
    input: float = Field(ge=0)
    """Per million input tokens."""
    output: float = Field(default=0, ge=0)
    """Per million output tokens."""
    cache_read: float | None = Field(default=None, ge=0)
    """Per million tokens read from the cache. Left out: as `input`."""
    cache_write: float | None = Field(default=None, ge=0)
    """Per million tokens written to the cache. Left out: as `input`."""
    cache_write_long: float | None = Field(default=None, ge=0)
    """The same, where the request's marks ask for 1 or 12 hours. Left out: as `cache_write`."""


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
    max_request: Bytes = 30_000_000
    """The largest body that its provider takes. Beyond it, the oldest images, sounds and files become markers."""
    good_with_tools: bool | None = None
    """Whether `hybrid` offers it the recall tool. Left out: only if it is a model that is known to use tools well."""
    drops_reasoning: bool | None = None
    """Its chat template leaves out earlier turns' reasoning. Left out: true of Qwen, and learned from `usage`."""
    one_at_a_time: bool | None = None
    """Its server has one slot, so the summariser gives way to users. Left out: true of Ollama; llama.cpp is asked."""
    price: Price | None = None
    """Left out: LiteLLM's, for this model or for the newest of its family."""
    cache_minimum: Tokens | None = None
    """For working out costs, the shortest prefix that it caches. Left out: LiteLLM's figure, or 1,024."""
    cache_lifetime: Seconds | None = None
    """For working out costs, how long it keeps a prefix. Left out: what its marks ask for, or the provider's usual."""
    cache_marks: bool | None = None
    """Whether to add cache marks. Left out: for Claude where its API has a cache, and from GPT-5.6 on."""
    binds_thinking: bool | None = None
    """Its thinking holds only while all before it is unchanged. Left out: true of Claude from 5.1 on."""
    key_header: Literal["authorization", "x-api-key", "api-key"] | None = None
    """The header for a held key. Left out: `x-api-key` for the Messages API, and otherwise a bearer token."""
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


def is_glob(name: str) -> bool:
    return bool(set(name) & set("*?["))


def _providers_are_fixed(models: dict[str, ModelSettings]) -> dict[str, ModelSettings]:
    """A client that could choose the provider could have the model's key sent to any of them."""
    for glob, model in models.items():
        if model.litellm and "*" in model.litellm and is_glob(model.litellm.replace("*", glob).partition("/")[0]):
            raise ValueError(f'"{glob}" lets clients choose the provider. Name it, as in `litellm: "anthropic/*"`')
    return models


class Providers(Settings):
    upstream: UpstreamSettings = Field(default_factory=UpstreamSettings)
    """Where requests go, unless `models` says otherwise."""
    models: Annotated[dict[str, ModelSettings], AfterValidator(_providers_are_fixed)] = Field(default_factory=dict)
    """Settings by model name or glob. An exact name wins, then the first glob that matches."""
    keys: dict[str, Keys] = Field(default_factory=dict, repr=False)
    """Each tenant's name and its gateway key, or a list of keys. Removing them all takes a restart."""

    @property
    def holds_a_key(self) -> bool:
        """LiteLLM finds keys in the environment by itself, so any model that goes through it counts."""
        return bool(self.upstream.api_key or any(model.api_key or model.litellm for model in self.models.values()))

    def for_one_user(self, base_url: str) -> Self:
        """With that upstream, and without gateway keys. A key that is held for another upstream is left out."""
        if base_url == self.upstream.base_url:
            return self.model_copy(update={"keys": {}})
        upstream = self.upstream.model_copy(update={"base_url": base_url, "api_key": None})
        models = {
            name: model if model.has_own_address else model.model_copy(update={"api_key": None})
            for name, model in self.models.items()
        }
        return self.model_copy(update={"upstream": upstream, "models": models, "keys": {}})

    def model(self, name: str) -> ModelSettings | None:
        models = self.models
        return models.get(name) or next((entry for glob, entry in models.items() if fnmatchcase(name, glob)), None)


def load_providers(source: Source) -> Providers:
    """Enough to price a model by, and much quicker than the whole config."""
    document = source.document(source.read(), only=Providers.model_fields)
    return validated(Providers, document.values, document)
