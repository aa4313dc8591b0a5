"""LiteLLM's table of windows and prices, read as data."""

from functools import cache, lru_cache

import msgspec
from msgspec import Struct

from gateway.bundled import model_table_path
from gateway.config.providers import Price
from gateway.upstreams.target import Target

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
    input_cost_per_token: float | None = None
    output_cost_per_token: float | None = None
    cache_read_input_token_cost: float | None = None
    cache_creation_input_token_cost: float | None = None
    supports_reasoning: bool | None = None
    supports_prompt_caching: bool | None = None
    litellm_provider: str | None = None
    mode: str | None = None

    @property
    def window(self) -> int | None:
        return int(self.max_input_tokens) or None if isinstance(self.max_input_tokens, int | float) else None


def provider_of(target: Target) -> str | None:
    """The hosted provider that the address implies."""
    labels = target.host.split(".")
    return _PROVIDERS.get(".".join(labels[-2:])) or _PROVIDERS.get(".".join(labels[-3:]))


def listing_for(target: Target) -> Listing:
    return _listing(provider_of(target), target.name)


@lru_cache(maxsize=1024)
def _listing(provider: str | None, model: str) -> Listing:
    names = [f"{provider}/{model}", model, model.partition("/")[2]]
    if model.startswith("bedrock/"):
        # A route such as `converse/` may stand before the name.
        names.append(model.rpartition("/")[2])
    return next((table()[name] for name in names if name in table()), Listing())


def chat_models_of(provider: str) -> list[str]:
    """As LiteLLM names them, with the provider in front."""
    kinds = (provider, f"{provider}_converse")
    return [
        f"{provider}/{name.removeprefix(f'{provider}/')}"
        for name, listing in table().items()
        if listing.mode == "chat" and (listing.litellm_provider or "").partition("-")[0] in kinds
    ]


def price_of(target: Target) -> Price | None:
    if target.settings.price:
        return target.settings.price
    listing = listing_for(target)
    if listing.input_cost_per_token is None:
        return None
    read, write = listing.cache_read_input_token_cost, listing.cache_creation_input_token_cost
    return Price(
        input=listing.input_cost_per_token * 1e6,
        output=(listing.output_cost_per_token or 0) * 1e6,
        cache_read=None if read is None else read * 1e6,
        cache_write=write * 1e6 if write else None,
    )


@cache
def table() -> dict[str, Listing]:
    return msgspec.json.decode(model_table_path().read_bytes(), type=dict[str, Listing])
