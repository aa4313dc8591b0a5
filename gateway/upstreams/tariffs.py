"""What a model charges, by the size of a prompt, and on what terms it caches one."""

import re
from collections.abc import Callable
from functools import cache

from msgspec import Struct

from gateway.config.providers import Price, Providers
from gateway.upstreams.catalogue import row_for
from gateway.upstreams.target import Target, target_for
from policies.cost import USUAL_TERMS, CacheTerms
from policies.text.jsontext import Json

_FIELDS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
_WITH_BREAKPOINTS = 1800
"""Seconds. OpenAI's models that take cache breakpoints keep a prefix for longer."""


class Tariff(Struct, frozen=True):
    tiers: dict[int, Price] = {}
    """Each under the tokens above which it holds for the whole request, from 0 up. Empty if no price is known."""
    cache: CacheTerms = USUAL_TERMS

    def tier(self, prompt: float) -> int:
        return max((above for above in self.tiers if prompt > above), default=0)


Tariffs = Callable[[str], Tariff]


def tariffs(providers: Providers) -> Tariffs:
    return cache(lambda model: tariff_of(target_for(providers, model)))


def tariff_of(target: Target) -> Tariff:
    row, settings = row_for(target), target.settings
    longer = row.get("supports_prompt_cache_breakpoint") or row.get("supports_openai_prompt_cache_breakpoint")
    lifetime = _WITH_BREAKPOINTS if longer else USUAL_TERMS.lifetime
    terms = CacheTerms(
        settings.cache_minimum or int(row.get("prompt_cache_min_tokens") or USUAL_TERMS.shortest),
        lifetime if settings.cache_lifetime is None else settings.cache_lifetime,
    )
    return Tariff({0: settings.price} if settings.price else _tiers(row), terms)


def _tiers(row: Json) -> dict[int, Price]:
    listed = {int(tier["range"][0]): tier for tier in row.get("tiered_pricing") or () if "range" in tier}
    if 0 not in listed:
        sizes = (re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", name) for name in row)
        listed = {0: row} | {
            1000 * int(size[2]): {name: row.get(name + size[1], row.get(name)) for name in _FIELDS.values()}
            for size in filter(None, sizes)
        }
    if listed[0].get(_FIELDS["input"]) is None:
        return {}
    return {above: _price(tier) for above, tier in sorted(listed.items())}


def _price(tier: Json) -> Price:
    rates = {ours: 1e6 * tier[theirs] for ours, theirs in _FIELDS.items() if tier.get(theirs) is not None}
    # The table has 0 where writing costs nothing extra.
    return Price(**{name: rate for name, rate in rates.items() if rate or name != "cache_write"})
