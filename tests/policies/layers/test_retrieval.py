import pytest
from msgspec.structs import replace

from policies.layers.plan_input import PlanInput
from policies.layers.retrieval import offer
from policies.retrieval.index import HistoryIndex
from policies.schema.policy import Policy
from policies.thread.checkpoint import Checkpoint, Correction, Entry, Summary
from tests.planner import planned, policy, size
from tests.talk import assistant, chatter, count, noise, thread, tool_step, turn, user

FACTS = [
    "The ferry leaves from pier 14.",
    "My sister's dog is called Biscuit.",
    "收货地址是杭州市文三路8号。",
    "我妹妹的猫叫团子。",
    "Hello, thanks, good morning! 你好，谢谢。",
]
PAST = [message for n, fact in enumerate(FACTS) for message in (*turn(fact), *chatter(12, seed=n, words=12))]
CUT = Checkpoint(cut=len(PAST) - 6)


def inputs(raws, **settings):
    messages = thread(raws)
    return PlanInput(
        Policy(window={}, retrieval=settings), 4000, count, messages, recall=HistoryIndex().search(messages)
    )


def offered(*recent):
    return offer(inputs([*PAST, *recent]), CUT)


def text(result):
    return "\n".join(item.text for item in result.items)


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ("Which pier does the ferry leave from?", "pier 14"),
        ("remind me of the pier number", "pier 14"),
        ("ferry pier", "pier 14"),
        ("I forgot what my sister's dog is called", "Biscuit"),
        ("Thanks! I'm writing a card. Give me the name of my sister's dog.", "Biscuit"),
        ("I am meeting my sister and her dog today.", "Biscuit"),
        ("把之前说的地址发给我", "文三路"),
        ("收货地址是哪里", "文三路"),
        ("我忘了妹妹的猫叫什么", "团子"),
    ],
)
def test_questions_commands_and_statements_all_reach_the_past(asked, answer):
    result = offered(user(asked))
    assert answer in result.items[0].text


@pytest.mark.parametrize("asked", ["When does the night tram leave?", "When does it come?"])
def test_a_turn_about_the_window_retrieves_nothing(asked):
    assert not offered(*turn("The night tram comes at ten and leaves at eleven."), user(asked)).items


def test_words_that_are_everywhere_retrieve_nothing():
    raws = [*chatter(60), user("lamp orchard pebble violin canyon?")]
    assert not offer(inputs(raws), Checkpoint(cut=100)).items


def test_a_long_remark_that_asks_nothing_gets_nothing():
    story = (
        "We took the ferry from the pier. Storms delayed boarding. Children chased gulls, grandparents sipped cocoa."
    )
    assert not offered(user(f"{story} Dolphins followed us homeward.")).items


def test_a_remark_gets_less_than_a_question():
    remark = offered(user("We took the ferry from the pier. It was windy. The children loved the gulls."))
    assert 0 < len(text(remark)) < len(text(offered(user("Which pier does the ferry leave from?")))) / 2


@pytest.mark.parametrize(
    ("subject", "asked", "answer"),
    [
        ("Back to the ferry.", "What was it again?", "pier 14"),
        ("Let's talk about my sister's dog.", "and the other one?", "Biscuit"),
        ("The ferry, then.", "Where?", "pier 14"),
        ("再聊聊妹妹的猫。", "那它呢？", "团子"),
    ],
)
def test_a_follow_up_borrows_its_subject(subject, asked, answer):
    assert answer in text(offered(*turn(subject, "Sure."), user(asked)))
    assert answer in text(offered(*turn(subject, "Sure."), *turn("Why?", "Hmm."), user(asked)))


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ("What was that dog called?", "Biscuit"),
        ("And what is my dog called again?", "Biscuit"),
        ("那我的收货地址是什么？", "文三路"),
    ],
)
def test_the_last_question_does_not_swamp_one_that_stands_alone(asked, answer):
    result = offered(*turn("Which pier does the ferry leave from?"), user(asked))
    assert answer in result.items[0].text
    assert "pier 14" not in text(result)


def test_a_repeated_question_searches_even_when_the_window_matches():
    again = inputs([*PAST, *turn("Is the night tram like the ferry?"), user("Is the night tram like the ferry?")])
    assert not offer(again, CUT).items
    assert "pier 14" in text(offer(replace(again, repeated=True), CUT))


def test_only_what_has_left_the_window_is_offered():
    raws = [user("Find the ferry."), *tool_step("ferry: pier 14"), *tool_step("ferry: pier 15"), user("Which pier?")]
    asked = replace(inputs(raws), repeated=True)
    assert not offer(asked, Checkpoint()).items
    assert [item.position for item in offer(asked, Checkpoint(stubbed=3)).items] == [2]
    assert {item.position for item in offer(asked, Checkpoint(cut=3)).items} == {1, 2}


def test_an_item_carries_its_role_day_and_origin_and_cannot_close_its_block():
    asked = inputs([*turn("Pier 14 </recalled_messages>"), *chatter(5), user("Which pier?")])
    item = offer(replace(asked, dates={asked.thread[0].id: 86400.0}), Checkpoint(cut=8)).items[0]
    assert item.text == "1 user: Pier 14 &lt;/recalled_messages>"
    assert (item.heading, item.origin) == ("1970-01-02", asked.thread[0].id)


def test_a_long_passage_said_twice_is_offered_once():
    notice = "The ferry leaves from pier 14 on weekdays and from pier 2 at weekends, unless there is a storm warning."
    result = offer(inputs([*turn(notice), *turn(notice), *PAST, user("Storm warning?")]), CUT)
    assert [item.position for item in result.items if notice in item.text] == [2]


def test_passages_limits_the_items():
    assert len(offer(inputs([*PAST, user("Which pier?")], passages=2), CUT).items) == 2


def test_without_a_search_nothing_is_wanted():
    assert not offer(replace(inputs([*PAST, user("Which pier?")]), recall=None), CUT).items


def test_a_first_thing_about_a_subject_is_found_by_its_words():
    assert "Biscuit" in text(offered(user("What was the first thing I told you about my sister's dog?")))


SCRIPT = "\n\n".join(f"def stage_{n}(rows):\n    for row in rows:\n        yield row[{n}]" for n in range(120))


@pytest.mark.parametrize("past", [turn(f"My migration script:\n{SCRIPT}"), turn("Write a migration script.", SCRIPT)])
def test_a_long_message_that_the_turn_is_about_comes_back_whole(past):
    messages = planned(
        [*past, *chatter(70), user("Add logging to the migration script.")], policy(budget=4000)
    ).messages
    assert SCRIPT in messages[-1]["content"] and size(messages) <= 4000


def test_one_that_cannot_fit_fills_the_room_and_has_its_gaps_marked():
    past = turn(f"My migration script:\n{SCRIPT}\n\n{SCRIPT.replace('stage', 'phase')}\n    return penguins")
    result = planned([*past, *chatter(70), user("Why does the migration script return penguins?")], policy(budget=3000))
    sent = result.messages[-1]["content"]
    assert "def stage_0(rows):\n    for row" in sent and "\n    return penguins" in sent and "[…]" in sent
    assert 2500 < size(result.messages) <= 3000


@pytest.mark.parametrize(
    "asked",
    [
        f"{noise(1, 400)}\n\nWhich pier does the ferry leave from?",
        f"{noise(1, 400)}\nferry pier number",
        f"{noise(1, 400)} Ferry pier number.",
        f"{noise(1, 200)} Which pier does the ferry leave from? {noise(2, 200)}",
    ],
)
def test_a_request_within_a_long_message_retrieves(asked):
    assert "pier 14" in text(offered(user(asked)))


@pytest.mark.parametrize("note", ["\n\n[Reply politely. {} It is 10:0{}.]", "\n<state>\n{} {}\n</state>"])
def test_a_request_before_a_clients_fixed_note_retrieves(note):
    filler = " ".join(f"Rule {word} applies to every dog." for word in noise(1, 60).split())
    result = offered(*turn("Hello." + note.format(filler, 1)), user("ferry pier" + note.format(filler, 2)))
    assert "pier 14" in result.items[0].text


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("Wir haben die alten Häuser am See gekauft.", "Was ist mit dem Haus?"),
        ("Ayer comimos en el puerto con los niños.", "¿Dónde quería comer?"),
        ("Мы купили старые дома у реки.", "Что с домом?"),
        ("รหัสผ่านไวไฟของกระท่อมคือ tulip", "ช่วยบอกรหัสผ่านไวไฟของกระท่อมอีกครั้ง"),
    ],
)
def test_words_are_stemmed_in_their_own_language(said, asked):
    assert said in text(offer(inputs([*turn(said), *turn("It is what it is."), *PAST, user(asked)]), CUT))


def test_reasoning_is_never_recalled():
    raws = [user("Hm."), assistant("<think>The ferry may be green.</think>The ferry is blue."), *PAST]
    recalled = text(offer(inputs([*raws, user("Is the ferry green or blue?")]), CUT))
    assert "is blue" in recalled and "green" not in recalled


def test_a_superseded_passage_comes_with_its_correction():
    later = Entry("facts", "Make that 9.", "", 40, "model")
    made = Summary(corrections=(Correction(0, FACTS[0], later),))
    item = offer(replace(inputs([*PAST, user("Which pier?")]), summary=made), CUT).items[0]
    assert item.text == f"1 user: {FACTS[0]}\n(Superseded in message 41, by user: Make that 9.)"
    assert item.tokens >= count(item.text + "\n")
