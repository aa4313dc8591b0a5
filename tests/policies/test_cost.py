import pytest

from policies.cost import USUAL_TERMS, BilledTokens, Prefix, PromptCache, Rates, Reuse


def prompt(*parts, marks=None):
    """Each part is what it says and its tokens. Without `marks`, a later prompt may part from it anywhere."""
    return [
        Prefix(n, hash(parts[: n + 1]), sum(size for _, size in parts[: n + 1]), n, marks is None or n in marks)
        for n in range(len(parts))
    ]


def last_of(*prompts, needs_marks=False):
    cache = PromptCache()
    for prefixes in prompts:
        reuse, cache = cache.send(prefixes, USUAL_TERMS, needs_marks=needs_marks)
    return reuse


SYSTEM, A, B, C = ("system", 2000), ("a", 100), ("b", 10), ("c", 1)


def test_only_a_repeated_prefix_is_cached():
    assert last_of(prompt(SYSTEM, A, B)) == Reuse(2110, 0, 2110)
    assert last_of(prompt(SYSTEM, A, B), prompt(SYSTEM, A, B, C)) == Reuse(2111, 2110, 2111)
    assert last_of(prompt(SYSTEM, A, B), prompt(SYSTEM, B, C)).reusable == 2000


def test_a_short_prefix_is_neither_stored_nor_found():
    assert last_of(prompt(("a", 1023))).stored == 0
    assert last_of(prompt(("a", 1023), C), prompt(("a", 1023), B)).reusable == 0
    assert last_of(prompt(("a", 1023), C), prompt(("a", 1023), C, B)).reusable == 1024


def test_a_prefix_outlives_another_request():
    assert last_of(prompt(SYSTEM, A), prompt(("title", 2000)), prompt(SYSTEM, A, B)).reusable == 2100


@pytest.mark.parametrize(("added", "found"), [(0, 2100), (19, 2100), (20, 0)])
def test_a_mark_finds_a_prefix_only_within_its_look_back(added, found):
    later = prompt(SYSTEM, A, *[C] * added, marks={1 + added})
    assert last_of(prompt(SYSTEM, A, marks={1}), later, needs_marks=True).reusable == found


def test_only_what_was_marked_is_stored_and_what_follows_the_last_mark_costs_the_plain_price():
    reuse = last_of(prompt(SYSTEM, A, marks={0}), prompt(SYSTEM, A, B, marks={1}), needs_marks=True)
    assert reuse.billed(is_warm=True) == BilledTokens(fresh=100, cached=2000, plain=10)
    assert reuse.billed(is_warm=False) == BilledTokens(fresh=2100, plain=10)
    assert reuse.extended(50) == BilledTokens(cached=2100, plain=60)


def test_what_is_remembered_does_not_grow_and_includes_the_system_prompt():
    cache = PromptCache()
    for n in range(50):
        _, cache = cache.send(prompt(SYSTEM, *[(n, 5)] * 100), USUAL_TERMS, needs_marks=False)
    assert len(cache.held) < 20
    assert cache.send(prompt(SYSTEM, A), USUAL_TERMS, needs_marks=False)[0].reusable == 2000


def test_one_write_and_nine_reads_cost_a_little_over_two_plain_requests():
    usage = sum((Reuse(2000, 2000, 2000).billed(is_warm=n > 0) for n in range(10)), BilledTokens())
    assert Rates().cost(usage) / 2000 == pytest.approx(2.15)
