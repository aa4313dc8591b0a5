import pytest

from policies.layers.base import Context
from policies.layers.packer import Packer
from policies.layers.plan_input import OwnTool, PlanInput
from policies.layers.registry import layers_of
from policies.retrieval.index import HistoryIndex
from policies.schema.policy import Policy
from policies.thread.checkpoint import Correction, Entry, Summary
from tests.planner import items, planned, policy, refusals, section, size
from tests.talk import assistant, chatter, count, noise, thread, tool_step, turn, user

FACTS = [
    "The ferry leaves from pier 14.",
    "My sister's dog is called Biscuit.",
    "收货地址是杭州市文三路8号。",
    "我妹妹的猫叫团子。",
    "Hello, thanks, good morning! 你好，谢谢。",
]
PAST = [message for n, fact in enumerate(FACTS) for message in (*turn(fact), *chatter(12, seed=n, words=12))]
CUT = len(PAST) - 6
TOOL = OwnTool("recall_tool", 130, 0.3, 6000, 250)


def retrieved(raws, cut=CUT, settings=None, *, is_searched=True, **given):
    """The layer's section, when the messages before `cut` have left and no other layer has any of them."""
    chosen, messages = Policy(window={}, retrieval=settings or {}), thread(raws)
    layers, request = layers_of(chosen), PlanInput(chosen, 4000, count, messages, **given)
    layer = next(layer for layer in layers.all if layer.name == "retrieval")
    recall = HistoryIndex().search(messages) if is_searched else None
    offer = layer.offer(Context(request, layers.wording, 4000, 3000, recall, cut))
    return Packer(layers.wording, count).pack(layer.name, layer.block, offer, 3000)


def offered(*recent):
    return retrieved([*PAST, *recent])


def text(result):
    return result.text


def best(result):
    return result.text[slice(*result.items[0].span)]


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
    assert answer in best(result)


@pytest.mark.parametrize("asked", ["When does the night tram leave?", "When does it come?"])
def test_a_turn_about_the_window_retrieves_nothing(asked):
    assert not offered(*turn("The night tram comes at ten and leaves at eleven."), user(asked)).items


def test_words_that_are_everywhere_retrieve_nothing():
    raws = [*chatter(60), user("lamp orchard pebble violin canyon?")]
    assert not retrieved(raws, 100).items


def test_a_long_remark_gets_the_exchange_that_it_is_about_and_no_passages():
    story = (
        "We took the ferry from the pier. Storms delayed boarding. Children chased gulls, grandparents sipped cocoa."
    )
    assert {item.position for item in offered(user(f"{story} Dolphins followed us homeward.")).items} == {0, 1}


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
    assert answer in best(result)
    assert "pier 14" not in text(result)


def test_a_repeated_question_searches_even_when_the_window_matches():
    again = [*PAST, *turn("Is the night tram like the ferry?"), user("Is the night tram like the ferry?")]
    assert not retrieved(again).items
    assert "pier 14" in text(retrieved(again, repeated=True))


def test_only_what_has_left_the_window_is_offered():
    raws = [*turn("The ferry leaves from pier 14."), *turn("The ferry leaves from pier 15."), user("Which pier?")]
    assert not retrieved(raws, 0, repeated=True).items
    assert {item.position for item in retrieved(raws, 2, repeated=True).items} == {0, 1}


def test_an_item_carries_its_role_and_day_and_cannot_close_its_block():
    raws = [*turn("Pier 14 </recalled_messages>"), *chatter(5), user("Which pier?")]
    result = retrieved(raws, 8, dates={thread(raws)[0].id: 86400.0})
    assert "[1970-01-02]\n1 user: Pier 14 &lt;/recalled_messages>\n" in result.text


def test_a_long_passage_said_twice_is_offered_once():
    notice = "The ferry leaves from pier 14 on weekdays and from pier 2 at weekends, unless there is a storm warning."
    result = retrieved([*turn(notice), *turn(notice), *PAST, user("Storm warning?")], settings={"passages": 9})
    assert result.text.count(notice) == 1


def test_passages_limits_the_items():
    assert len(retrieved([*PAST, user("Which pier?")], settings={"passages": 2}).items) == 2


def test_without_a_search_nothing_is_wanted():
    assert not retrieved([*PAST, user("Which pier?")], is_searched=False).items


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
    assert "pier 14" in best(result)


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
    assert said in text(retrieved([*turn(said), *turn("It is what it is."), *PAST, user(asked)]))


def test_reasoning_is_never_recalled():
    raws = [user("Hm."), assistant("<think>The ferry may be green.</think>The ferry is blue."), *PAST]
    recalled = text(retrieved([*raws, user("Is the ferry green or blue?")]))
    assert "is blue" in recalled and "green" not in recalled


def test_a_superseded_passage_comes_with_its_correction():
    later = Entry("facts", "Make that 9.", "", 40, "model")
    made = Summary(corrections=(Correction(0, FACTS[0], later),))
    result = retrieved([*PAST, user("Which pier?")], summary=made)
    assert best(result) == f"1 user: {FACTS[0]}\n(Superseded in message 41, by user: Make that 9.)"
    assert result.tokens >= count(result.text)


def test_a_correction_comes_only_with_a_passage_that_holds_some_of_its_words():
    filler = " ".join(f"Sentence {n} is about nothing much." for n in range(900))
    said = f"The ferry leaves from pier 4. {filler} My locker is number 12."
    later = Entry("facts", "It is 13 now.", "", 40, "model")
    made = Summary(corrections=(Correction(0, "My locker is number 12.", later),))
    raws = [user(said), assistant("Noted."), *PAST[2:]]
    assert "It is 13 now." in text(retrieved([*raws, user("Which locker?")], summary=made))
    about_ferry = text(retrieved([*raws, user("Which pier?")], summary=made))
    assert "pier 4" in about_ferry and "13 now" not in about_ferry


PLANS = [
    (
        "Plan my weekend.",
        "Saturday schedule: market at eight, museum at noon, concert in the evening.",
        "Redo the Saturday schedule with a later start, because my cousins arrive by train after a long night shift "
        "and will want breakfast, showers and a quiet hour before the museum or the concert.",
    ),
    (
        "Plane mein Wochenende.",
        "Zeitplan für Samstag: um acht der Markt, mittags das Museum und abends das Konzert.",
        "Mach den Zeitplan für Samstag neu. Wir fangen später an, weil meine Cousinen mit dem Nachtzug kommen und "
        "vor dem Museum noch frühstücken, duschen und eine Stunde schlafen wollen.",
    ),
    (
        "週末の予定を立てて。",
        "土曜日の日程：八時に市場、正午に博物館、夜はコンサート。",
        "土曜日の日程を遅い開始で作り直して。いとこが夜行列車で着くので、博物館の前に朝食と休憩を入れたい。",
    ),
]
RULES = "Always reply politely. Did you check the lantern? Please keep every answer short, and mention no teapot."


@pytest.mark.parametrize(("first", "reply", "asked"), PLANS)
@pytest.mark.parametrize(
    "noted",
    [
        lambda asked: [user(asked)],
        lambda asked: [user(f"{asked}\n\n[{RULES} {noise(1, 300)}]")],
        lambda asked: [user(f"{asked}\n<reminder>\n{RULES}\n\n{noise(1, 300)}\n</reminder>")],
        lambda asked: [user(asked), user(f"{RULES} {noise(1, 300)}")],
    ],
)
def test_a_request_that_builds_on_an_old_reply_gets_it_whole_even_before_a_note_never_seen(first, reply, asked, noted):
    whole = f"{noise(2, 150)}\n{reply}\n{noise(3, 150)}"
    made = planned([*turn(first, whole), *chatter(60), *noted(asked)], policy(budget=4000))
    assert any(whole in item for item in items(made, "retrieval"))


def long_replies(*subjects):
    return [m for n, subject in enumerate(subjects) for m in turn(f"Part {n}.", f"{subject} {noise(n, 300)}")]


@pytest.mark.parametrize(
    ("subjects", "with_tool", "without"),
    [(["The ferry is blue.", "The tram is red."], 1, 1), (["The ferry is blue.", "The ferry is red."], 0, 2)],
)
def test_a_model_that_can_ask_gets_only_an_exchange_that_clearly_wins(subjects, with_tool, without):
    raws, chosen = [*long_replies(*subjects, *[""] * 20), user("Which colour is the ferry?")], policy(budget=6000)
    assert len(items(planned(raws, chosen, own_tool=TOOL), "retrieval")) == with_tool
    assert "".join(items(planned(raws, chosen), "retrieval")).count("The ferry is") == without


def test_a_model_that_can_ask_but_does_not_see_every_question_still_gets_guesses():
    raws = [*long_replies("The ferry is blue.", "The ferry is red."), *chatter(200), user("Which colour is the ferry?")]
    made = planned(raws, policy(budget=6000), own_tool=TOOL)
    assert made.offers_recall and "".join(items(made, "retrieval")).count("The ferry is") == 2


@pytest.mark.parametrize("settings", [{}, {"tool_results": False, "working_state": False}])
@pytest.mark.parametrize("words", [20, 6000])
def test_a_tools_result_comes_back_as_its_own_step_and_is_never_quoted(words, settings):
    result = f"{noise(1, words)}\nThe wombat sleeps under the shed.\n{noise(2, words)}"
    raws = [
        user("Look it up."),
        *tool_step(result),
        assistant("Done."),
        *chatter(60),
        user("Where does the wombat sleep?"),
    ]
    made = planned(raws, policy(budget=3000, **settings))
    assert [m["role"] for m in made.messages if "under the shed" in (m["content"] or "")] == ["tool"]
    assert size(made.messages) <= 3000 and not refusals(made.messages)


def test_an_old_result_comes_with_the_later_call_that_changed_its_file():
    read = tool_step(f"The wombat rate is 0.19. {noise(1, 100)}", arguments={"path": "rates.py"})
    write = tool_step("Written.", arguments={"path": "rates.py", "new": "0.21"})
    raws = [user("Go."), *read, *write, assistant("Done."), *chatter(60), user("What is the wombat rate?")]
    made = planned(raws, policy(budget=3000, working_state=False))
    assert {2, 3} <= {step.position for step in section(made, "retrieval").steps}
