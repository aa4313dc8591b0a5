"""LiteLLM's table of windows and prices, read as data. A model that it lacks is taken for its nearest relative."""

import re
from collections import defaultdict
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
_RELEASE = r"[-@](?:20\d{6}|20\d\d-\d\d-\d\d|v\d(?::\d)?$|latest$|preview$|default$)|\[1m\]$"
"""What tells one release of a model from another."""
_VERSION = r"(?<![\d.])(\d)(?:[-.](\d\d?))?(?=-|$)"
"""The `5-6` of `claude-opus-5-6`, and not a size such as the `8b` of `qwen3-8b`."""
_LONGEST_NAME = 200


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


def stand_in_for(target: Target) -> str:
    """The model whose row is used because the table lacks this one, if there is such a model."""
    name = _name(provider := provider_of(target), target.name)
    return "" if name in _spellings(provider, target.name) else name


@lru_cache(maxsize=1024)
def _name(provider: str | None, model: str) -> str:
    names = _spellings(provider, model)
    listed = next((name for name in names if name in table()), "")
    return listed or next(filter(None, map(_nearest_relative, names)), "")


def _spellings(provider: str | None, model: str) -> list[str]:
    names = [f"{provider}/{model}", model, model.partition("/")[2]]
    if model.startswith("bedrock/"):
        # A route such as `converse/` may stand before the name.
        names.append(model.rpartition("/")[2])
    return names


def _nearest_relative(name: str) -> str:
    """The newest of its family. An old model that has left the table is more like the family's older ones."""
    family, version = _family_and_version(name[:_LONGEST_NAME])
    if not (relatives := _families().get(family) if version else None):
        return ""
    return relatives[max((known for known in relatives if known <= version), default=min(relatives))]


def _family_and_version(name: str) -> tuple[str, tuple[int, ...]]:
    """Such as `claude-opus-#` and (5, 6). The version is empty if the name has none."""
    name = re.sub(_RELEASE, "", name)
    if found := re.search(_VERSION, name):
        return f"{name[: found.start()]}#{name[found.end() :]}", (int(found[1]), int(found[2] or 0))
    return name, ()


@cache
def _families() -> dict[str, dict[tuple[int, ...], str]]:
    """The name of each version of each family. Of a version's names, it has the shortest."""
    families: defaultdict[str, dict[tuple[int, ...], str]] = defaultdict(dict)
    for name in sorted(table(), key=len):
        family, version = _family_and_version(name)
        if version and table()[name].mode in ("chat", "responses"):
            families[family].setdefault(version, name)
    return families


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
