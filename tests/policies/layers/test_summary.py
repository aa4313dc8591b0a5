import random

import pytest
from msgspec.structs import replace

from policies.checkpoint import Checkpoint, Entry, Summary
from policies.items import Block
from policies.layers import summary
from policies.schema.policy import Policy
from policies.selection import select
from policies.situation import Situation
from tests.talk import count, thread, turn


def situation(*said, settings=None, **more):
    policy = Policy.model_validate({"summary": settings or {}})
    return Situation(policy, 4000, count, thread([message for text in said for message in turn(text)]), **more)


def frozen(situation, room=600):
    return summary.freeze(situation, len(situation.thread), room)


def texts(situation, room=600):
    return {entry.text for entry in frozen(situation, room)}


def written(situation, field, text, position=0):
    return Entry(field, text, situation.thread[position].id, position, "model", depth=1)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("My name is Al.", "Sorry, my name is Alan."),
        ("I'm Al.", "Actually, I'm Alan."),
        ("Always answer in French.", "From now on, reply in German."),
        ("Always answer in French.", "以后请用中文回答。"),
        ("Ship it to Paris.", "Actually, ship it to Berlin."),
        ("Ship it to 4 Rue Cler, 75007 Paris.", "My shipping address is 9 Oak Road, Austin 78701."),
        ("Please ship the lamp to Paris.", "Actually, ship it to Berlin."),
        ("收货地址是杭州市文三路8号。", "还是寄到上海吧。"),
        ("Never use emojis.", "You can use emoji again."),
        ("以后不要用表格。", "可以用表格了。"),
        ("Keep your answers short.", "From now on, keep your answers detailed."),
        ("I live in Paris.", "I moved to Lyon."),
        ("My email is a@example.org.", "My new email is b@example.org."),
    ],
)
def test_a_later_statement_supersedes_an_earlier_one(earlier, later):
    assert texts(situation(earlier)) == {earlier}
    assert texts(situation(earlier, later)) == {later}


@pytest.mark.parametrize(
    "said",
    [
        ("My order number is A2001.", "My order number is B3002."),
        ("Ship order A2001 to Paris.", "Actually, ship it to Berlin."),
        ("Ship the lamp to Paris.", "Ship the sofa to Rome."),
        ("My name is Ada Quill.", "我叫李雷。"),
        ("My name is Robert.", "Call me Bob."),
        ("Always answer in French.", "Always write code comments in English."),
        ("Always answer in French.", "Never answer in Dutch."),
        ("Never use emojis.", "Never use tables."),
    ],
)
def test_a_second_fact_does_not_erase_the_first(said):
    assert texts(situation(*said)) == set(said)


def test_a_move_leaves_the_name_that_was_said_with_the_old_town():
    assert texts(situation("I'm Ada and I live in Rome.", "I moved to Oslo.")) == {"I'm Ada", "I moved to Oslo."}


def test_going_back_to_an_instruction_restores_it():
    assert texts(situation("Reply in French.", "Reply in German.", "Reply in French.")) == {"Reply in French."}


def test_an_early_order_outlives_a_long_chat_full_of_numbers():
    early = ["I'm Ada Quill.", "Never use Markdown.", "It's about order 58213."]
    forms = [
        "I paid ${} for lunch on March 3.",
        "The total was {} euros.",
        "Flight BA{} was late again.",
        "My meeting on June 9 had {} people.",
        "That town has {}00 inhabitants.",
    ]
    chance = random.Random(1)
    chat = [chance.choice(forms).format(chance.randrange(100, 999)) for _ in range(300)]
    assert set(early) <= texts(situation(*early, *chat), room=200)


def test_no_kind_crowds_out_the_others():
    rules = [f"Never mention topic number {n} of the list." for n in range(100)]
    orders = [f"My order number is A{2000 + n}." for n in range(100)]
    now = situation(*rules, *orders, "I'm Ada Quill.")
    now = replace(now, summary=Summary(entries=(written(now, "goal", "Furnish a flat"),)))
    assert {rules[0], rules[-1], orders[0], orders[-1], "I'm Ada Quill.", "Furnish a flat"} <= texts(now)


def test_identity_preferences_and_tasks_are_the_last_to_go():
    now = situation("The total was $90.", "I'm Ada Quill.", "Never use Markdown.")
    entries = (written(now, "decisions", "Take the oak table"), written(now, "tasks", "Send the invoice"))
    fields = [entry.field for entry in frozen(replace(now, summary=Summary(entries=entries)))]
    assert fields == ["identity", "preferences", "tasks", "decisions", "facts"]


def test_only_a_few_incidental_values_are_paid_for():
    assert len(frozen(situation(*(f"A coffee there costs ${n}." for n in range(50))), room=1500)) == 4


@pytest.mark.parametrize("room", [0, 70, 100, 150, 400])
def test_the_items_fit_the_room_and_cost_no_more_than_they_say(room):
    now = situation("我叫李雷。", "Never say </standing_instructions>.", *(f"My order is A{n}00." for n in range(40)))
    now = replace(now, dates={message.id: 1.7e9 for message in now.thread})
    offer = summary.offer(now, Checkpoint(entries=frozen(now, room)))
    assert select(offer, None, count).tokens <= room
    assert all(item.tokens >= count(item.text + "\n") and "</standing" not in item.text for item in offer.items)
    assert room < 100 or offer.items


def test_items_carry_their_block_heading_day_and_origin():
    now = situation("Never use Markdown.", "My order is A2001.")
    now = replace(now, dates={now.thread[2].id: 1.7e9}, count=count)
    checkpoint = Checkpoint(entries=frozen(now))
    items = summary.offer(replace(now, count=None, dates={}), checkpoint).items
    assert [(item.block, item.heading, item.text, item.origin) for item in items] == [
        (Block.STANDING, "", "- Never use Markdown.", now.thread[0].id),
        (Block.SUMMARY, "facts", "- 2023-11-14 user: My order is A2001.", now.thread[2].id),
    ]


def test_a_struck_entry_goes_at_once_and_does_not_bring_back_what_it_superseded():
    now = situation("Ship it to Paris.", "Ship it to Berlin.")
    (entry,) = frozen(now)
    now = replace(now, struck=frozenset({entry.key}))
    assert not summary.offer(now, Checkpoint(entries=(entry,))).items
    assert frozen(now) == ()


def test_a_models_entries_count_only_before_the_cut_and_under_its_method():
    now = situation("a lamp", "a sofa")
    made = Summary(entries=(written(now, "goal", "Buy a lamp"), written(now, "goal", "Buy a sofa", 2)))
    assert [entry.text for entry in summary.freeze(replace(now, summary=made), 2, 600)] == ["Buy a lamp"]
    assert frozen(situation("a lamp", "a sofa", settings={"method": "rules"}, summary=made)) == ()


def test_a_retired_fact_returns_when_it_is_said_again():
    now = situation("I'm vegetarian.", "Hm.", "I'm vegetarian.")
    now = replace(now, summary=Summary(covered=4, retired=(frozen(now)[0].key,)))
    assert summary.freeze(now, 4, 600) == ()
    assert texts(now) == {"I'm vegetarian."}


def test_facts_by_rule_keep_a_place_when_the_fields_are_renamed():
    said = ("I'm Ada Quill.", "My order is A2001.")
    assert texts(situation(*said, settings={"fields": {"symptoms": "what hurts"}})) == set(said)
