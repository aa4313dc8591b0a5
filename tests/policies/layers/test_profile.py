from policies.candidates import Chosen, Section
from policies.layers import profile
from policies.layers.plan_input import PlanInput
from policies.schema.policy import Policy
from policies.schema.summary import ProfileSettings
from policies.thread.checkpoint import Entry, Summary
from tests.planner import context, packed, texts_of
from tests.talk import count, thread, turn


def chat(*said):
    return thread([message for text in said for message in turn(text)])


def learned(messages, made=None, **settings):
    return profile.learned(ProfileSettings(**settings), messages, made or Summary(), {}, count)


def offered(entries, messages=None, cut=0, sections=(), **more):
    inputs = PlanInput(Policy.model_validate({"profile": {}}), 4000, count, messages or chat("Hello"), **more)
    return texts_of(packed("profile", context(inputs, gathered=entries, cut=cut, sections=sections), 500))


def test_rules_take_only_declarations_and_quote_them_whole():
    said = ("I'm Ada Quill. Always answer in French.", "is this right? My name is Tom.", "Remember that I am vegan.")
    assert [entry.text for entry in learned(chat(*said, "be brief, my battery is low"))] == [said[0], said[2]]


def test_rules_stand_in_only_for_what_the_model_has_not_read():
    messages = chat("My name is Ada.", "From now on, be brief.")
    made = Summary(covered=2, entries=(Entry("identity", "Ada", messages[0].id, 0, "model"),))
    assert [entry.text for entry in learned(messages, made)] == ["Ada", "From now on, be brief."]


def test_sessions_are_quoted_in_order_and_nothing_is_declared_in_force():
    said = ("From now on, answer in French.", "From now on, answer in German.", "From now on, answer in French.")
    items = offered([entry for text in said for entry in learned(chat("Hi", text))])
    assert items == [f"- user: {text}" for text in said[1:]]


def test_what_a_thread_adds_or_repeats_does_not_change_its_own_prefix():
    before, messages = learned(chat("I'm Ada Quill.")), chat("Hello", "I'm Ada Quill.", "From now on, no emojis.")
    assert offered([*before, *learned(messages)], messages) == offered(before, messages) != []


def test_what_has_left_the_window_is_offered_unless_the_summary_holds_it():
    messages = chat("I'm Ada Quill.", "Hello")
    entries = learned(messages)
    assert len(offered(entries, messages, 2)) == 1
    notes = Section("summary", items=(Chosen((0, 1), 0, "", 0, 1, entries[0].key),))
    assert offered(entries, messages, 2, [notes]) == []


def test_a_struck_entry_is_not_offered():
    entries = learned(chat("I'm Ada Quill."))
    assert offered(entries, struck=frozenset({entries[0].key})) == []


def test_a_project_learns_its_own_fields_and_not_who_one_member_is():
    settings = {"scope": "x-project", "method": "model", "fields": {"stage": "where the project stands"}}
    messages = chat("I'm Ada Quill. We are in beta.")
    made = Summary(covered=2, entries=(Entry("stage", "In beta", messages[0].id, 0, "model"),))
    assert [entry.text for entry in learned(messages, made, **settings)] == ["In beta"]
    assert learned(chat("An edited message."), made, **settings) == ()


def test_a_profile_stays_within_its_limit_however_much_is_said():
    entries = learned(chat(*(f"From now on, skip topic number {n} of the list." for n in range(500))))
    assert sum(entry.tokens for entry in entries) <= 1000
    assert 400 < count("\n".join(offered(entries))) <= 500
