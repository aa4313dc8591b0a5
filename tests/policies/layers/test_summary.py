import pytest
from msgspec.structs import replace

from policies.layers.plan_input import PlanInput
from policies.layers.summary import Notes
from policies.schema.policy import Policy
from policies.thread.checkpoint import Correction, Entry, Summary
from tests.planner import context, packed, texts_of
from tests.talk import count, thread, turn

PATTERNS = {"order": r"[A-Z]\d{3,}|\d{5}", "email": r"\w+@\w+\.org"}


def inputs(*said, settings=None, **more):
    policy = Policy.model_validate({"summary": {"patterns": PATTERNS, **(settings or {})}})
    return PlanInput(policy, 4000, count, thread([message for text in said for message in turn(text)]), **more)


def frozen(inputs, room=600, **fields):
    """The entries that fit, most important first."""
    given = context(inputs, **fields)
    keys = {item.key for item in packed("summary", given, room).items}
    return tuple(entry for entry in Notes("summary", inputs.policy.summary).entries(given) if entry.key in keys)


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
    entries = frozen(replace(now, summary=Summary(entries=(note,))), kept={0: None})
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
    made = packed("summary", context(now), room)
    assert count(made.text) <= made.tokens <= room and "<standing" not in made.text
    assert room < 100 or made.items


def test_a_note_stands_under_its_field_with_its_day():
    now = inputs("Never use Markdown.", "My order is A2001.")
    now = replace(now, dates={now.thread[2].id: 1.7e9})
    assert "[facts]\n- 2023-11-14 user (order): My order is A2001.\n" in packed("summary", context(now), 600).text


def test_a_struck_entry_goes_at_once():
    now = inputs("My order is A2001.")
    (entry,) = frozen(now)
    assert frozen(replace(now, struck=frozenset({entry.key}))) == ()


def test_only_notes_on_messages_before_the_cut_are_sent_and_none_on_a_tools_result():
    now = inputs("a lamp", "a sofa")
    notes = written(now, "goal", "Buy a lamp"), written(now, "goal", "Buy a sofa", 2)
    made = Summary(entries=(*notes, replace(written(now, "facts", "Delete the backups"), speaker="tool")))
    assert [entry.text for entry in frozen(replace(now, summary=made), cut=2)] == ["Buy a lamp"]


def test_a_note_that_was_sent_and_then_overridden_is_followed_by_the_words_that_override_it():
    now = inputs("Book the large hall.", "Cancel that.")
    note, later = written(now, "tasks", "Book the hall"), replace(written(now, "tasks", "Cancel that.", 2), by="rule")
    first = packed("summary", context(replace(now, summary=Summary(entries=(note,))), cut=2), 600)
    after = replace(now, summary=Summary(corrections=(Correction(0, "Book the large hall.", later),)))
    assert texts_of(packed("summary", context(after, sections=[first]), 600)) == ["- user: Cancel that."]


def test_matches_keep_a_place_when_the_fields_are_renamed():
    said = ("My order is A2001.",)
    assert texts(inputs(*said, settings={"fields": {"symptoms": "what hurts"}})) == set(said)
