from unittest.mock import ANY

import pytest
from msgspec.structs import replace

from gateway.config.providers import Providers
from gateway.stats.bills import Bill, costs
from gateway.stats.tally import Tally
from gateway.upstreams.catalogue import listing_for
from gateway.upstreams.target import target_for
from gateway.upstreams.tariffs import tariffs
from policies.cost import CacheTerms

MODELS = {
    "qwen": {"base_url": "https://dashscope.aliyuncs.com/v1", "name": "qwen-plus"},
    "own": {"cache_minimum": 64, "cache_lifetime": "2h", "price": {"input": 1, "cache_write_long": 3}},
}
TARIFF = tariffs(Providers.model_validate({"models": MODELS}))


@pytest.mark.parametrize(("model", "above"), [("qwen", 256_000), ("gemini/gemini-2.5-pro", 200_000)])
def test_a_request_is_billed_whole_at_the_tier_that_its_size_reaches(model, above):
    tariff, tally = TARIFF(model), Tally()
    for tokens in (above, above + 1):
        tally.add(Bill(tokens, 0, 0).counts("sent", tariff.tier(tokens)))
    low, high = tariff.tiers[0].input, tariff.tiers[above].input
    assert 0 < low < high
    assert costs(tally, tariff)["cost:sent"] == pytest.approx((above * low + (above + 1) * high) / 1e6)


def test_each_model_caches_on_its_own_terms():
    found = [TARIFF(model).cache for model in ("claude-haiku-4-5", "gpt-5.6", "gpt-5", "own")]
    assert found == [CacheTerms(4096, 300), CacheTerms(1024, 1800), CacheTerms(1024, 1800), CacheTerms(64, 7200)]


@pytest.mark.parametrize(
    ("model", "marked", "seconds"),
    [("claude-opus-5-5", "1h", 3600), ("gpt-5.6", "12h", 43_200), ("deepseek-flash", "5m", 7200), ("own", "12h", 7200)],
)
def test_marks_lengthen_a_lifetime_that_the_config_does_not_give(model, marked, seconds):
    assert TARIFF(model).under(marked).cache.lifetime == seconds


@pytest.mark.parametrize(
    ("model", "marked", "tokens", "read", "write"),
    [
        ("claude-opus-5-5", "5m", 1000, 0.05, 1.25),
        ("claude-opus-5-5", "1h", 1000, 0.05, 2),
        ("claude-haiku-5-5", "1h", 150_000, 0.1, 2),
        ("gpt-5.6", "12h", 1000, 0.1, 2.5),
        ("gpt-5.6", "12h", 300_000, 0.1, 2.5),
        ("gpt-5", "24h", 1000, 0.1, 1),
        ("qwen", "", 1000, 0.2, 1),
        ("qwen", "5m", 1000, 0.1, 1.25),
        ("own", "1h", 1000, 1, 3),
    ],
)
def test_the_cache_is_priced_by_what_the_marks_ask_for(model, marked, tokens, read, write):
    tariff = TARIFF(model)
    plain = tokens * tariff.tiers[tier := tariff.tier(tokens)].input / 1e6
    bills = (Bill(tokens, tokens, 0), Bill(tokens, 0, 1))
    found = [costs(Tally(bill.counts("sent", tier, marked)), tariff)["cost:sent"] / plain for bill in bills]
    assert found == pytest.approx([read, write])


@pytest.mark.parametrize(
    ("model", "relative"),
    [
        ("claude-opus-5-6", "claude-opus-5-5"),
        ("claude-sonnet-5-6-20270101", "claude-sonnet-5-5"),
        ("claude-sonnet-6[1m]", "claude-sonnet-5-5"),
        ("claude-opus-4-2", "claude-opus-4-5"),
        ("gpt-6.9-terra", "gpt-6.1-terra"),
        ("bedrock/us.anthropic.claude-opus-5-6-v1:0", "us.anthropic.claude-opus-5-5"),
    ],
)
def test_a_model_that_the_table_lacks_is_estimated_from_its_family(model, relative):
    assert TARIFF(model) == replace(TARIFF(relative), estimated_from=relative, marked=ANY)
    assert TARIFF(model).tiers and not TARIFF(relative).estimated_from
    ours, theirs = (listing_for(target_for(Providers(), name)).window for name in (model, relative))
    assert ours == theirs > 8000


@pytest.mark.parametrize("model", ["unheard-of", "claude-ballad-5", "gpt-5.5-huge", "dashscope/qwen3-999b", ""])
def test_a_model_of_no_known_family_has_no_price(model):
    assert (TARIFF(model).tiers, TARIFF(model).estimated_from) == ({}, "")
