import pytest

from gateway.config.providers import Providers
from gateway.stats.bills import Bill, costs
from gateway.stats.tally import Tally
from gateway.upstreams.tariffs import tariffs
from policies.cost import CacheTerms

MODELS = {
    "qwen": {"base_url": "https://dashscope.aliyuncs.com/v1", "name": "qwen-plus"},
    "own": {"cache_minimum": 64, "cache_lifetime": "2h", "price": {"input": 1}},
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
    found = [TARIFF(model).cache for model in ("claude-haiku-4-5", "gpt-5.6", "gpt-4o", "own")]
    assert found == [CacheTerms(4096, 300), CacheTerms(1024, 1800), CacheTerms(1024, 300), CacheTerms(64, 7200)]
    assert TARIFF("unheard-of").tiers == {}
