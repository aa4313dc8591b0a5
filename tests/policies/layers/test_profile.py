from policies.checkpoint import Checkpoint, Entry, Summary
from policies.items import Block
from policies.layers import profile
from policies.schema.policy import Policy
from policies.schema.summary import ProfileSettings
from policies.situation import Situation
from tests.talk import count, thread, turn


def chat(*said):
    return thread([message for text in said for message in turn(text)])


def learned(messages, made=None, **settings):
    return profile.learned(ProfileSettings(**settings), messages, made or Summary(), {}, count)


def offered(entries, messages=None, checkpoint=None, **more):
    policy = Policy.model_validate({"profile": {}})
    situation = Situation(policy, 4000, count, messages or chat("Hello"), profile=entries, **more)
    return list(profile.offer(situation, checkpoint or Checkpoint()).items)


def test_only_what_lasts_is_learned():
    messages = chat(
        "I'm Ada Quill, and my order is A2001. Always answer in French. I'm allergic to nuts.",
        "For this chat, keep your answers short. Don't modify the tests. Ship it to Paris. 今天请用英文回答。",
    )
    assert [e.text for e in learned(messages)] == ["I'm Ada Quill", "Always answer in French.", "I'm allergic to nuts."]


def test_a_new_session_gets_instructions_in_force_and_the_rest_as_a_record():
    items = offered(learned(chat("I'm Ada Quill. Always answer in French.")))
    assert [(item.block, item.text) for item in items] == [
        (Block.PROFILE, "- user: I'm Ada Quill."),
        (Block.STANDING, "- Always answer in French."),
    ]


def test_a_later_session_supersedes_an_earlier_one_and_repeats_count_once():
    first, second = chat("I'm Ada. Always answer in French."), chat("I'm Ada. Reply in German.")
    assert [item.text for item in offered([*learned(first), *learned(second)])] == [
        "- user: I'm Ada.",
        "- Reply in German.",
    ]


def test_what_a_thread_adds_or_repeats_does_not_change_its_own_prefix():
    before, messages = learned(chat("I'm Ada Quill.")), chat("Hello", "I'm Ada Quill. Never use emojis.")
    assert offered([*before, *learned(messages)], messages) == offered(before, messages) != []


def test_what_has_left_the_window_is_offered_unless_the_summary_holds_it():
    messages = chat("I'm Ada Quill.", "Hello")
    entries = learned(messages)
    assert len(offered(entries, messages, Checkpoint(cut=2))) == 1
    assert offered(entries, messages, Checkpoint(cut=2, entries=entries)) == []


def test_a_struck_entry_is_not_offered():
    entries = learned(chat("I'm Ada Quill."))
    assert offered(entries, struck=frozenset({entries[0].key})) == []


def test_a_project_learns_its_own_fields_and_not_who_one_member_is():
    settings = {"scope": "x-project", "method": "model", "fields": {"stage": "where the project stands"}}
    messages = chat("I'm Ada Quill. We are in beta.")
    made = Summary(covered=2, entries=(Entry("stage", "In beta", messages[0].id, 0, "model", depth=1),))
    assert [entry.text for entry in learned(messages, made, **settings)] == ["In beta"]
    assert learned(chat("An edited message."), made, **settings) == ()


def test_a_profile_stays_within_its_limit_however_much_is_said():
    entries = learned(chat(*(f"Never mention topic number {n} of the list." for n in range(500))))
    assert sum(entry.tokens for entry in entries) <= 1000
    assert 400 < sum(item.tokens for item in offered(entries)) <= 500
