import pytest

from policies.cost import BilledTokens, PromptCache, Rates


def test_only_a_repeated_prefix_is_cached():
    cache = PromptCache()
    assert cache.send([("system", 2000), ("a", 100), ("b", 10)], 0) == BilledTokens(2110, 0)
    assert cache.send([("system", 2000), ("a", 100), ("b", 10), ("c", 1)], 1) == BilledTokens(1, 2110)
    assert cache.send([("system", 2000), ("b", 10), ("c", 1)], 2) == BilledTokens(11, 2000)


def test_a_short_prefix_is_not_cached():
    cache = PromptCache()
    cache.send([("a", 1023), ("b", 1)], 0)
    assert cache.send([("a", 1023), ("c", 1)], 0).cached == 0
    assert cache.send([("a", 1023), ("b", 1)], 0).cached == 1024


def test_a_prefix_lives_from_its_last_use_and_outlives_other_requests():
    cache = PromptCache()
    sent = [("a", 0), ("title", 100), ("a", 300), ("a", 600), ("a", 901)]
    assert [cache.send([(content, 2000)], at).cached for content, at in sent] == [0, 0, 2000, 2000, 0]


def test_one_write_and_nine_reads_cost_a_little_over_two_plain_requests():
    cache = PromptCache()
    usage = sum((cache.send([("a", 2000)], at) for at in range(10)), BilledTokens())
    assert Rates().cost(usage) / 2000 == pytest.approx(2.15)
