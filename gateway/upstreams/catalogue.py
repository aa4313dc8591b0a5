"""LiteLLM's table of windows and prices, read as data."""

from functools import cache, lru_cache

import msgspec
from msgspec import Struct

from gateway.core.bundled import model_table_path
from gateway.upstreams.target import Target
from policies.text.jsontext import Json

_PROVIDERS = {
    "openai.com": "openai",
    "openai.azure.com": "azure",
    "anthropic.com": "anthropic",
    "googleapis.com": "gemini",
    "deepseek.com": "deepseek",
    "aliyuncs.com": "dashscope",
    "moonshot.cn": "moonshot",
    "moonshot.ai": "moonshot",
    "bigmodel.cn": "zai",
    "z.ai": "zai",
    "volces.com": "volcengine",
    "minimax.io": "minimax",
    "mistral.ai": "mistral",
    "groq.com": "groq",
    "x.ai": "xai",
    "openrouter.ai": "openrouter",
    "together.xyz": "together_ai",
    "fireworks.ai": "fireworks_ai",
    "deepinfra.com": "deepinfra",
    "cerebras.ai": "cerebras",
}


class Listing(Struct, frozen=True, gc=False):
    max_input_tokens: int | float | str | None = None
    supports_reasoning: bool | None = None
    supports_prompt_caching: bool | None = None
    litellm_provider: str | None = None
    mode: str | None = None

    @property
    def window(self) -> int | None:
        return int(self.max_input_tokens) or None if isinstance(self.max_input_tokens, int | float) else None


_UNLISTED = Listing()


def provider_of(target: Target) -> str | None:
    """The hosted provider that the address implies."""
    return _provider_at(target.host)


@lru_cache(maxsize=256)
def _provider_at(host: str) -> str | None:
    labels = host.split(".")
    return _PROVIDERS.get(".".join(labels[-2:])) or _PROVIDERS.get(".".join(labels[-3:]))


def listing_for(target: Target) -> Listing:
    return table().get(_name(provider_of(target), target.name), _UNLISTED)


def row_for(target: Target) -> Json:
    """All that the table says of a model. Only prices need it."""
    written = _rows().get(_name(provider_of(target), target.name))
    return msgspec.json.decode(written, type=Json) if written else {}


@lru_cache(maxsize=1024)
def _name(provider: str | None, model: str) -> str:
    names = [f"{provider}/{model}", model, model.partition("/")[2]]
    if model.startswith("bedrock/"):
        # A route such as `converse/` may stand before the name.
        names.append(model.rpartition("/")[2])
    return next((name for name in names if name in table()), "")


def chat_models_of(provider: str) -> list[str]:
    """As LiteLLM names them, with the provider in front."""
    kinds = (provider, f"{provider}_converse")
    return [
        f"{provider}/{name.removeprefix(f'{provider}/')}"
        for name, listing in table().items()
        if listing.mode == "chat" and (listing.litellm_provider or "").partition("-")[0] in kinds
    ]


@cache
def _rows() -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(model_table_path().read_bytes(), type=dict[str, msgspec.Raw])


@cache
def table() -> dict[str, Listing]:
    return msgspec.json.decode(model_table_path().read_bytes(), type=dict[str, Listing])
