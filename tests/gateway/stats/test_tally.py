import math
import random

from gateway.stats.tally import Tally


def observed(values):
    tally = Tally()
    for value in values:
        tally.observe("size", value)
    return tally


def test_a_percentile_is_the_true_one_rounded_up_by_at_most_a_fortieth():
    chance = random.Random(1)
    for _ in range(50):
        values = sorted(int(chance.lognormvariate(7, 2)) for _ in range(chance.randint(1, 300)))
        found = observed(values).percentiles("size")
        for rank in (50, 95, 99):
            true = values[math.ceil(rank * len(values) / 100) - 1]
            assert true <= found[f"p{rank}"] <= true * 1.025


def test_what_is_within_a_round_budget_never_seems_to_be_over_it():
    for budget in (1200, 4000, 32_000, 128_000):
        assert observed([budget - 1, budget]).percentiles("size")["p99"] == budget


def test_tallies_add_up_to_the_tally_of_all_their_values():
    assert Tally.total([observed([1, 500]), observed([500, 9000])]) == observed([1, 500, 500, 9000])


def test_nothing_observed_has_no_percentiles():
    assert Tally().percentiles("size") is None
