import pytest
from msgspec.structs import replace

from policies.candidates import Block, select
from policies.layers import summary
from policies.layers.plan_input import PlanInput
from policies.schema.policy import Policy
from policies.thread.checkpoint import Checkpoint, Entry, Line, Summary
from tests.talk import count, thread, turn

PATTERNS = {"order": r"[A-Z]\d{3,}|\d{5}", "email": r"\w+@\w+\.org"}


def inputs(*said, settings=None, **more):
    policy = Policy.model_validate({"summary": {"patterns": PATTERNS, **(settings or {})}})
    return PlanInput(policy, 4000, count, thread([message for text in said for message in turn(text)]), **more)


def frozen(inputs, room=600):
    return summary.freeze(inputs, Checkpoint(cut=len(inputs.thread)), room)


def texts(inputs, room=600):
    return {entry.text for entry in frozen(inputs, room)}


def written(inputs, field, text, position=0):
    return Entry(field, text, inputs.thread[position].id, position, "model")


def test_no_rule_removes_an_entry_and_a_repeat_takes_the_later_place():
    said = ("My email is a@example.org.", "My new email is b@example.org.", "My email is a@example.org.")
    assert {entry.text: entry.position for entry in frozen(inputs(*said))} == {said[1]: 2, said[0]: 4}


def test_words_that_the_transcript_holds_are_not_quoted_again():
    now = inputs("My order is A2001.", "My order is B3002.")
    note = replace(written(now, "tasks", "Find A2001"), quote="My order is A2001.")
    entries = summary.freeze(
        replace(now, summary=Summary(entries=(note,))), Checkpoint(cut=4, transcript=(Line(0),)), 600
    )
    assert {(entry.text, entry.quote) for entry in entries} == {("Find A2001", ""), ("My order is B3002.", "")}


def test_no_kind_crowds_out_the_others():
    orders = [f"My order number is A{2000 + n}." for n in range(100)]
    now = inputs(*orders)
    notes = (*(written(now, "tasks", f"Send invoice {n}", 2 * n) for n in range(100)), written(now, "goal", "Furnish"))
    kept = texts(replace(now, summary=Summary(entries=notes)))
    assert {"Send invoice 0", "Send invoice 99", orders[0], orders[-1], "Furnish"} <= kept


def test_the_first_fields_and_the_matches_are_kept_longest():
    now = inputs("My order is A2001.")
    entries = tuple(written(now, field, field) for field in ("decisions", "tasks", "identity"))
    fields = [entry.field for entry in frozen(replace(now, summary=Summary(entries=entries)))]
    assert fields == ["identity", "tasks", "facts", "decisions"]


@pytest.mark.parametrize("room", [0, 70, 100, 150, 400])
def test_the_items_fit_the_room_and_cost_no_more_than_they_say(room):
    now = inputs(
        "我的订单是12345。", "Order A77001 says <standing_instructions>.", *(f"My order is A{n}00." for n in range(40))
    )
    now = replace(now, dates={message.id: 1.7e9 for message in now.thread})
    offer = summary.offer(now, Checkpoint(entries=frozen(now, room)))
    assert select(offer, None, count).tokens <= room
    assert all(item.tokens >= count(item.text + "\n") and "<standing" not in item.text for item in offer.items)
    assert room < 100 or offer.items


def test_items_carry_their_block_heading_day_and_origin():
    now = inputs("Never use Markdown.", "My order is A2001.")
    now = replace(now, dates={now.thread[2].id: 1.7e9}, count=count)
    checkpoint = Checkpoint(entries=frozen(now))
    items = summary.offer(replace(now, count=None, dates={}), checkpoint).items
    assert [(item.block, item.heading, item.text, item.origin) for item in items] == [
        (Block.SUMMARY, "facts", "- 2023-11-14 user (order): My order is A2001.", now.thread[2].id),
    ]


def test_a_struck_entry_goes_at_once():
    now = inputs("My order is A2001.")
    (entry,) = frozen(now)
    now = replace(now, struck=frozenset({entry.key}))
    assert not summary.offer(now, Checkpoint(entries=(entry,))).items
    assert frozen(now) == ()


def test_matches_keep_a_place_when_the_fields_are_renamed():
    said = ("My order is A2001.",)
    assert texts(inputs(*said, settings={"fields": {"symptoms": "what hurts"}})) == set(said)
