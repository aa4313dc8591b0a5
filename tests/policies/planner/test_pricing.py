"""When the planner cuts, and what a cut leaves as it was."""

from itertools import pairwise

import pytest

from policies.cost import CacheState, Rates
from policies.schema.policy import Policy
from policies.text.blocks import Wording
from tests.planner import planned, played, policy
from tests.talk import noise, turn, user

CHAT = [m for n in range(70) for m in turn(f"Question {n} is about {noise(n, 12)}", noise(-n, 400))]


def priced(read, **state):
    return CacheState({0: Rates(1.25, read)}, **state)


def cuts(plans):
    return [made for made in plans if made.made_cut]


def test_a_history_that_fits_is_not_cut_even_when_the_cache_has_expired():
    assert planned(CHAT[:21], policy(budget=8000), cache=priced(0.1, has_expired=True)).messages == CHAT[:21]


def test_the_dearer_a_cached_token_the_sooner_the_next_cut():
    chosen = policy(budget=12_000, retrieval=False)
    dear, usual, cheap = (cuts(played(CHAT, chosen, cache=priced(read))) for read in (0.5, 0.1, 0.0))
    assert len(dear) > len(usual) > len(cheap) > 1
    assert {str(made.checkpoint.reason) for made in cheap} == {"the budget was reached"}
    assert str(usual[1].checkpoint.reason).startswith("carrying the old messages had cost as much as")


def test_a_cut_keeps_the_last_two_exchanges():
    for made in cuts(played(CHAT, policy(budget=12_000, retrieval=False), cache=priced(0.1))):
        assert len(made.messages) == 5


def test_it_cuts_at_once_when_the_cache_has_expired_and_only_then():
    chosen = policy(budget=12_000, retrieval=False)
    first = planned(CHAT[:81], chosen)
    warm, cold = (planned(CHAT[:85], chosen, first.checkpoint, cache=priced(0.1, has_expired=e)) for e in (False, True))
    assert not warm.made_cut and "expired" in str(cold.checkpoint.reason) and len(cold.messages) == 5


def test_a_price_tier_that_a_cut_would_leave_brings_the_cut_forward():
    chosen, tiers = policy(budget=12_000, retrieval=False), {0: Rates(1.25, 0.1), 3000: Rates(6.25, 0.5)}
    flat, tiered = (cuts(played(CHAT, chosen, cache=CacheState(rates))) for rates in ({0: tiers[0]}, tiers))
    assert len(tiered) > len(flat)


@pytest.mark.parametrize("settings", [{"window": {"low_water": "50%"}}, {"extends": "window"}])
def test_a_written_low_water_or_a_window_alone_is_cut_only_at_the_budget(settings):
    made = cuts(
        played(CHAT, policy(**{"budget": 8000, "retrieval": False, **settings}), cache=priced(0.5, has_expired=True))
    )
    assert {str(one.checkpoint.reason) for one in made} == {"the budget was reached"}
    assert all(len(one.messages) > 5 for one in made)


def test_a_cut_leaves_the_past_before_it_byte_for_byte_and_the_date_after_it():
    chosen = policy(budget=12_000, retrieval=False, transcript={"replies": False})
    for before, after in pairwise(cuts(played(CHAT, chosen, now=1.7e9))):
        past, _, rest = before.messages[0]["content"].rpartition("</earlier_messages>")
        assert after.messages[0]["content"].startswith(past) and "Today is" in rest


def test_a_past_that_outgrows_its_room_is_thinned_deeply_and_rarely():
    chat = [m for n in range(300) for m in turn(f"Question {n} is about {noise(n, 12)}", noise(-n, 200))]
    made = cuts(played(chat, policy(budget=8000, retrieval=False, transcript={"replies": False}), cache=priced(0.3)))
    firsts = [one.sections[0].text for one in made]
    rewrites = sum(before != after for before, after in pairwise(firsts))
    assert 0 < rewrites < len(made) / 5 and all(one.total <= 8000 for one in made)


def settings_in(model, path=()):
    for name, field in model.model_fields.items():
        inner = (
            next((kind for kind in field.annotation.__args__ if hasattr(kind, "model_fields")), None)
            if field.json_schema_extra == {"x-switch": True}
            else None
        )
        if inner:
            yield from settings_in(inner, (*path, name))
        elif model.may_be_auto(name):
            yield (*path, name), "auto"
        elif not (field.is_required() or field.default_factory):
            yield (*path, name), field.default


def test_writing_the_default_that_the_reference_lists_changes_nothing():
    base = {"window": {}, "transcript": {}, "summary": {}, "retrieval": {}, "tool_results": {}, "working_state": {}}
    base |= {"history_budget": 32_000, "actions": {}, "profile": {}}
    chat, plain = [*CHAT, user("What was question 3 about?")], Policy.model_validate(base)
    written = {name: dict(value) if isinstance(value, dict) else value for name, value in base.items()}
    for (*path, name), default in settings_in(Policy):
        if not path or (len(path) == 1 and path[0] in base):
            (written[path[0]] if path else written)[name] = default
    assert written["transcript"]["share"] == "auto" and written["tool_results"]["keep"] == 3
    assert Policy.model_validate(written).shape == plain.shape
    assert planned(chat, Policy.model_validate(written)).messages == planned(chat, plain).messages


@pytest.mark.parametrize(
    "change",
    [{"summary": {"timeout": 5, "model": "m"}}, {"retrieval": {"passages": 3}}, {"request": {"temperature": 1}}],
)
def test_a_setting_that_does_not_shape_a_cut_keeps_the_checkpoints(change):
    assert policy(**change).shape == policy().shape != policy(transcript={"replies": False}).shape


def test_a_date_is_that_of_the_policys_time_zone():
    assert [Wording(timezone=zone).day(1.7e9) for zone in ("UTC", "Asia/Shanghai")] == ["2023-11-14", "2023-11-15"]
