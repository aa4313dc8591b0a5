"""What a model charges, by the size of a prompt and by its cache marks, and on what terms it caches one."""

import re
from collections.abc import Callable
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.providers import ModelSettings, Price, Providers
from gateway.upstreams.catalogue import row_for, stand_in_for
from gateway.upstreams.target import Target, target_for
from policies.cost import USUAL_TERMS, CacheTerms, Rates
from policies.dialects.cache_lifetime import LIFETIMES
from policies.text.jsontext import Json

_INPUT, _WRITE = "input_cost_per_token", "cache_creation_input_token_cost"
_MARKED_READ = "explicit_cache_read_input_token_cost"
_LONG_WRITES = {"1h": f"{_WRITE}_above_1hr", "12h": f"{_WRITE}_above_12hr"}
_OPENAI_MODELS = r"(?:^|[/.])(?:gpt-\d|o\d)"
_OPENAI_LIFETIME = 1800
_DEEPSEEK_LIFETIME = 7200
"""DeepSeek says "hours to days"."""


class Tariff(Struct, frozen=True):
    tiers: dict[int, Price] = {}
    """Each under the tokens above which it holds for the whole request, from 0 up. Empty if no price is known."""
    cache: CacheTerms = USUAL_TERMS
    estimated_from: str = ""
    """The model whose prices these are, if the table lacks this one's."""
    marked: dict[str, "Tariff"] = {}
    """For requests whose marks ask for a lifetime, such as `1h`. Only those that differ from this one are listed."""

    def tier(self, prompt: float) -> int:
        return max((above for above in self.tiers if prompt > above), default=0)

    @property
    def rates(self) -> dict[int, Rates]:
        """By tier, for a million tokens. Empty if the model has no price."""
        return {
            above: Rates(
                *(p.input if rate is None else rate for rate in (p.cache_write, p.cache_read, p.output, p.input))
            )
            for above, p in self.tiers.items()
            if p.input
        }

    def under(self, lifetime: str) -> "Tariff":
        """The tariff of a request, given its `marked_lifetime`."""
        return self.marked.get(lifetime, self)


Tariffs = Callable[[str], Tariff]


def tariffs(providers: Providers) -> Tariffs:
    return cache(lambda model: tariff_of(target_for(providers, model)))


def tariff_of(target: Target) -> Tariff:
    settings, row = target.settings, row_for(target)
    stand_in = "" if settings.price else stand_in_for(target)

    def under(lifetime: str) -> Tariff:
        return Tariff(_tiers(settings, row, lifetime), _terms(target, row, lifetime), stand_in)

    plain = under("")
    return replace(plain, marked={name: tariff for name in LIFETIMES if (tariff := under(name)) != plain})


def _terms(target: Target, row: Json, lifetime: str) -> CacheTerms:
    settings = target.settings
    shortest = settings.cache_minimum or int(row.get("prompt_cache_min_tokens") or USUAL_TERMS.shortest)
    if settings.cache_lifetime is not None:
        return CacheTerms(shortest, settings.cache_lifetime)
    # A provider that keeps a prefix for longer than a mark asks does so anyway.
    return CacheTerms(shortest, max(_usual_lifetime(target, row), LIFETIMES.get(lifetime, 0)))


def _usual_lifetime(target: Target, row: Json) -> float:
    if re.search(_OPENAI_MODELS, target.name):
        return _OPENAI_LIFETIME
    return _DEEPSEEK_LIFETIME if row.get("litellm_provider") == "deepseek" else USUAL_TERMS.lifetime


def _tiers(settings: ModelSettings, row: Json, lifetime: str) -> dict[int, Price]:
    if price := settings.price:
        is_long = lifetime in _LONG_WRITES and price.cache_write_long is not None
        return {0: price.model_copy(update={"cache_write": price.cache_write_long}) if is_long else price}
    listed = {int(tier["range"][0]): tier for tier in row.get("tiered_pricing") or () if "range" in tier}
    if 0 not in listed:
        sizes = (re.fullmatch(rf"{_INPUT}(_above_(\d+)k_tokens)", name) for name in row)
        listed = {0: row} | {
            1000 * int(size[2]): {name: row.get(name + size[1], rate) for name, rate in row.items()}
            for size in filter(None, sizes)
        }
    if listed[0].get(_INPUT) is None:
        return {}
    return {above: _price(tier, lifetime) for above, tier in sorted(listed.items())}


def _price(tier: Json, lifetime: str) -> Price:
    read = tier.get("cache_read_input_token_cost", tier.get(f"{_INPUT}_cache_hit"))
    # The table has 0 where writing costs nothing extra.
    write = tier.get(_LONG_WRITES.get(lifetime, _WRITE)) or tier.get(_WRITE) or None
    if _MARKED_READ in tier:
        # DashScope has two caches. That for marked requests is cheaper to read, and only it charges for writes.
        read, write = (tier[_MARKED_READ], write) if lifetime else (read, None)
    rates = {"input": tier[_INPUT], "output": tier.get("output_cost_per_token")}
    rates |= {"cache_read": read, "cache_write": write}
    return Price(**{name: 1e6 * rate for name, rate in rates.items() if rate is not None})
