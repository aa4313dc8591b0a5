import pytest

from gateway.config.providers import Price, Providers
from gateway.stats.backlog import count_request
from gateway.stats.bills import bills, costs
from gateway.stats.tally import Tally
from gateway.upstreams.tariffs import Tariff, tariffs

PRICE = Tariff({0: Price(input=1e6, output=4e6, cache_read=1e5, cache_write=1.25e6)})


def request(sent, history, turn=1, reusable=(0, 0), **fields):
    """`reusable` is what the cache could serve of what was sent, and of the history."""
    row = {"at": 10 * turn, "policy": "p", "model": "m", "system": "s", "tools": None, "turn": turn, "flags": ""}
    row |= {"tokens_sent": sent, "tokens_history": history, "sources": "{}", "tokens_stored": sent}
    row |= {"tokens_reusable": reusable[0], "history_reusable": reusable[1]}
    return row | dict.fromkeys(("prompt_tokens", "cached_tokens", "cache_write_tokens")) | fields


def cost(row, before):
    """Of what was sent and of the untouched history, with a fresh token at 1."""
    ours, theirs = bills(row, before)
    found = costs(Tally(ours.counts("sent") | theirs.counts("untouched")), PRICE)
    return pytest.approx((found["cost:sent"], found["cost:untouched"]))


@pytest.mark.parametrize("prompt", [None, 7000])
@pytest.mark.parametrize("cached", [None, 0, 1024, 4864, 6900])
@pytest.mark.parametrize("at", [20, 9000])
def test_a_request_that_was_left_as_it_was_saves_nothing(prompt, cached, at):
    row = request(5100, 5100, 2, (5000, 5000), at=at, prompt_tokens=prompt, cached_tokens=cached)
    ours, theirs = bills(row, request(5000, 5000))
    assert ours == theirs


def test_a_cut_loses_the_cache_that_the_untouched_history_keeps():
    row = request(3000, 10_100, 2, (0, 10_000), prompt_tokens=3000, cached_tokens=0)
    assert cost(row, request(10_000, 10_000)) == (3000, 1000 + 100)


def test_between_cuts_both_sides_have_their_hits():
    row = request(3100, 10_200, 3, (3000, 10_100), prompt_tokens=3100, cached_tokens=3000)
    assert cost(row, request(3000, 10_100, 2)) == (300 + 100, 1010 + 100)


def test_when_our_own_prefix_was_missed_theirs_would_have_been_too():
    row = request(3100, 10_200, 3, (3000, 10_100), prompt_tokens=3100, cached_tokens=0)
    assert cost(row, request(3000, 10_100, 2)) == (3100, 10_200)


def test_a_reported_hit_shows_that_the_cache_outlived_its_usual_life():
    row = request(3100, 10_200, 3, (3000, 10_100), at=9000, prompt_tokens=3100, cached_tokens=3000)
    assert cost(row, request(3000, 10_100, 2)) == (400, 1110)


def test_without_usage_both_sides_are_estimated():
    before = request(3000, 10_100, 2)
    assert cost(request(3100, 10_200, 3, (3000, 10_100)), before) == (300 + 125, 1010 + 125)
    assert cost(request(3100, 10_200, 3, (3000, 10_100), at=9000), before) == (3100 * 1.25, 10_200 * 1.25)


def test_the_untouched_history_pays_for_its_write_although_ours_wrote_nothing():
    row = request(3100, 10_200, 3, (3000, 10_100), prompt_tokens=3100, cached_tokens=3000, cache_write_tokens=0)
    assert cost(row, request(3000, 10_100, 2)) == (300 + 100, 1010 + 125)


@pytest.mark.parametrize(
    ("fields", "billed"),
    [({}, (425, 1135)), ({"flags": "cut"}, (3100 * 1.25, 1135)), ({"system": "other"}, (3100 * 1.25, 10_200 * 1.25))],
)
def test_a_request_of_an_older_format_is_judged_by_the_one_before_it(fields, billed):
    assert cost(request(3100, 10_200, 3, (None, None), **fields), request(3000, 10_100, 2)) == billed


def test_the_history_is_counted_as_the_model_counts():
    assert cost(request(1000, 4000, prompt_tokens=1500, cached_tokens=0), None) == (1500, 6000)


def test_a_server_that_reports_only_uncached_tokens_is_understood():
    row = request(3100, 10_200, 3, (3000, 10_100), prompt_tokens=100, cached_tokens=3000)
    assert cost(row, request(3000, 10_100, 2)) == (400, 1110)


@pytest.mark.parametrize(("flags", "multiples"), [("", 5100 * 1.25), ("cache_1h", 5000 * 0.05 + 100 * 2)])
def test_a_request_that_is_marked_for_an_hour_outlasts_a_pause_and_pays_more_for_its_write(flags, multiples):
    tally, tariff = Tally(), tariffs(Providers())("claude-opus-5-5")
    row = request(5100, 5100, 2, (5000, 5000), at=1000, flags=flags, outcome="ok", first_token_ms=None)
    count_request(tally, row, request(5000, 5000, flags=flags), tariff)
    assert costs(tally, tariff)["cost:sent"] == pytest.approx(multiples * tariff.tiers[0].input / 1e6)
