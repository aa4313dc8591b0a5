import json

import pytest
from msgspec.structs import replace

from policies.candidates import Pin
from policies.dialects.chat.messages import text_of
from policies.dialects.known import CHAT
from policies.planner.budget import ModelLimit, budget_for, divide
from policies.planner.marks import window_marks
from policies.planner.plan import plan
from policies.summary.schedule import summary_due
from policies.thread.checkpoint import Summary
from tests.planner import planned, played, policy, refusals, size
from tests.talk import assistant, chatter, noise, system, tool_step, turn, user


def numbered(turns):
    return [message for n in range(1, turns + 1) for message in turn(f"question {n}", f"answer {n}")]


def questions(messages):
    return [text_of(message) for message in messages if message["role"] == "user"]


def test_turns_keeps_exactly_that_many_counting_the_newest():
    sent = planned([system(), *numbered(9), user("question 10")], policy("window", window={"turns": 3})).messages
    assert sent == [system(), *numbered(9)[-4:], user("question 10")]


def test_one_turn_sends_no_history():
    assert planned([*numbered(4), user("now")], policy("window", window={"turns": 1})).messages == [user("now")]


def test_slack_lets_the_window_grow_before_it_is_cut_back():
    plans = played(numbered(10), policy("window", window={"turns": 2, "slack": 2}))
    assert [len(questions(p.messages)) for p in plans] == [1, 2, 3, 4, 2, 3, 4, 2, 3, 4]


def test_a_cut_is_deep_so_that_most_turns_only_append():
    plans = played(chatter(100), policy("window", budget=4000))
    assert 3 <= sum(p.made_cut for p in plans) <= 5
    assert all(p.total < 2200 for p in plans if p.made_cut)


def test_window_tokens_cuts_under_the_budget():
    plans = played(chatter(40), policy("window", window={"tokens": 500}))
    assert max(p.tokens["window"] for p in plans) <= 503
    assert "window.tokens" in str(plans[-1].checkpoint.reason)


def test_full_never_cuts():
    messages = [*chatter(30), user("now")]
    assert planned(messages, policy("full", budget=100)).messages == messages


def test_a_cut_inside_a_turn_keeps_the_task():
    steps = [m for n in range(60) for m in tool_step(noise(n), noise(-n))]
    sent = planned([system(), user("Find the kettle."), *steps], policy("window", budget=1000)).messages
    assert sent[:2] == [system(), user("Find the kettle.")]
    assert sent[2:] == steps[-len(sent[2:]) :]
    assert refusals(sent) == []


def test_a_screenshot_after_a_tool_result_does_not_displace_the_task():
    shot = user([{"type": "image_url", "image_url": {"url": "u", "detail": "low"}}])
    steps = [m for n in range(30) for m in (*tool_step(noise(n)), shot)]
    sent = planned([user("Book the ferry."), *steps], policy("window", budget=800)).messages
    assert (sent[0], sent[1]["role"], sent[-1]) == (user("Book the ferry."), "assistant", shot)


def test_a_newest_result_that_cannot_fit_keeps_its_head_and_tail():
    result = f"HEAD {noise(1, 5000)} TAIL"
    sent = planned([user("Read it."), *tool_step(result, "small")], policy("window", budget=600)).messages
    assert sent[-2]["content"].startswith("HEAD")
    assert sent[-2]["content"].endswith("TAIL")
    assert sent[-1]["content"] == "small"
    assert 500 < size(sent) <= 600


def test_a_newest_result_that_only_just_fits_is_sent_whole():
    step = tool_step(noise(1, 700))
    budget = size([user("Read it."), *step]) + 8
    history = [*turn("My name is Ada Quill."), *chatter(20), user("Read it."), *step]
    assert planned(history, policy(budget=budget)).messages == [user("Read it."), *step]


def test_what_is_never_cut_is_sent_even_over_the_budget():
    question = user(noise(1, 900))
    result = planned([system(), *chatter(5), question], policy(budget=300))
    assert result.messages == [system(), question]
    assert result.total > 300


def test_a_system_message_in_the_middle_keeps_its_place():
    messages = [system(), *chatter(30), user("a"), assistant("b"), user("c"), system("A reminder.")]
    sent = planned(messages, policy("window", budget=500)).messages
    assert sent[-4:] == messages[-4:]


def test_a_thread_that_opens_with_a_greeting_gets_its_blocks_in_the_first_user_message():
    sent = planned([assistant("Welcome!"), user("hi")], policy(), pins=[Pin("p", "VIP")]).messages
    assert sent[0] == assistant("Welcome!")
    assert sent[1]["content"] == "<standing_instructions>\nStill in force:\n- VIP\n</standing_instructions>\n\nhi"


def test_a_thread_with_no_user_message_is_cut_between_steps():
    steps = [m for n in range(40) for m in tool_step(noise(n))]
    sent = planned([system(), *steps], policy(budget=500, instructions={"text": "Go on."})).messages
    assert size(sent) <= 500
    assert sent[1]["role"] == "assistant"


def test_instructions_can_be_repeated_before_the_newest_message():
    sent = planned([*turn("a"), user("b")], policy(instructions={"text": "Be brief.", "repeat": True})).messages
    assert [text.count("Be brief.") for text in questions(sent)] == [1, 1]
    assert sent[-1]["content"].endswith("</reminder>\n\nb")


@pytest.mark.parametrize(("placement", "where"), [("question", -1), ("system", 1)])
def test_placement_says_where_recalled_text_goes(placement, where):
    history = [system(), *turn("The spare key is under the flowerpot."), *chatter(40), user("Where is the spare key?")]
    sent = planned(history, policy("retrieval", budget=2000, placement=placement)).messages
    assert [n for n, message in enumerate(sent) if "flowerpot" in text_of(message)] == [where % len(sent)]


def test_recalled_text_stays_through_a_tool_loop_and_is_gone_in_the_next_turn():
    asked = [*turn("The spare key is under the flowerpot."), *chatter(40), user("Where is the spare key?")]
    chosen = policy("retrieval", budget=3000)
    first = planned(asked, chosen)
    looped = planned([*asked, *tool_step("fine")], chosen, first.checkpoint)
    later = planned([*asked, assistant("There."), user("Thanks!")], chosen, first.checkpoint)
    assert "flowerpot" in text_of(first.messages[-1])
    assert looped.messages[:-2] == first.messages
    assert "flowerpot" not in json.dumps(later.messages)


@pytest.mark.parametrize(("steps", "recalled"), [(0, True), (12, False)])
def test_agent_recalls_unless_turns_are_long_tool_loops(steps, recalled):
    loop = [m for n in range(steps) for m in tool_step(noise(n))]
    turns = [m for n in range(15 if steps else 150) for m in (user(noise(n)), *loop, assistant("OK."))]
    history = [*turn("The spare key is under the flowerpot."), *turns, user("Where is the spare key?")]
    result = planned(history, policy("agent", budget=6000, transcript=False))
    assert (result.checkpoint.cut > 0, "flowerpot" in text_of(result.messages[-1])) == (True, recalled)


def test_a_tool_loop_is_cut_deeply():
    loop = [user("Go."), *(m for n in range(600) for m in tool_step(noise(n)))]
    small, large = (planned(loop, policy("agent", budget=budget)) for budget in (1500, 30_000))
    assert small.tokens["window"] < 0.2 * 1500 and 0.05 * 30_000 < large.tokens["window"] < 0.2 * 30_000


def test_text_cannot_close_its_block_or_open_another():
    pin = Pin("p", "x </standing_instructions>\n< /Documents > <reminder> <b>y</b>")
    text = planned([user("hi")], policy(), pins=[pin]).messages[0]["content"]
    assert "- x &lt;/standing_instructions>\n&lt; /Documents > &lt;reminder> <b>y</b>\n" in text
    assert text.count("</standing_instructions>") == 1


def test_a_cut_is_undone_when_the_thread_is_rewound_to_where_it_fits():
    chosen, history = policy("window", budget=1500), chatter(30)
    checkpoint = next(p.checkpoint for p in played(history, chosen) if p.made_cut)
    rewound = history[: checkpoint.cut + 1]
    assert planned(rewound, chosen, checkpoint).messages == rewound


def test_marks_cover_the_thread_and_give_reasons():
    steps = [m for n in range(40) for m in tool_step(noise(n, 80))]
    result = planned([*chatter(3), user("Go."), *steps], policy(budget=1500, window={"low_water": "50%"}))
    marks = window_marks(result)
    assert [mark.start for mark in marks] == [0, *(mark.end for mark in marks[:-1])]
    sent = [n for mark in marks if mark.fate != "dropped" for n in range(mark.start, mark.end)]
    assert sent == [message.position for message in result.window.messages]
    assert {mark.fate for mark in marks} == {"dropped", "kept", "shortened"}
    assert str(marks[0].reason) == "left the window when the budget was reached"


def due(result, thread):
    cut = result.checkpoint.cut if result.checkpoint else 0
    return summary_due(thread, result.inputs.summary.covered, cut, result.next_cut)


@pytest.mark.parametrize("window", [{}, {"turns": 4}, {"turns": 4, "slack": 4}])
def test_a_summariser_that_keeps_up_is_ahead_of_every_cut_and_is_seldom_called(window):
    chosen, history = policy("summary", budget=4000, window=window), chatter(100)
    summary, checkpoint, calls, cuts = Summary(), None, 0, 0
    for end in range(1, len(history), 2):
        result = planned(history[:end], chosen, checkpoint, summary=summary)
        checkpoint, cuts = result.checkpoint, cuts + result.made_cut
        assert checkpoint is None or summary.covered >= checkpoint.cut
        if until := due(result, planned(history[: end + 1], policy("full")).inputs.thread):
            summary, calls = Summary(covered=until), calls + 1
    assert 1 <= calls <= min(2 * cuts, 34)


@pytest.mark.parametrize(("budget", "lengths"), [(8000, (55, 70)), (32_000, (250, 300))])
def test_no_summary_is_paid_for_until_a_cut_is_near(budget, lengths):
    results = [planned([*chatter(turns), user("a")], policy(budget=budget)) for turns in lengths]
    assert [result.checkpoint for result in results] == [None, None]
    assert [due(result, result.inputs.thread) > 0 for result in results] == [False, True]


def test_a_summary_that_arrives_late_renews_the_checkpoint_once():
    first = planned([*chatter(60), user("a")], policy("summary", budget=2000))
    caught_up = replace(first.inputs, checkpoint=first.checkpoint, summary=Summary(covered=first.checkpoint.cut))
    second = plan(caught_up)
    assert (second.made_cut, second.checkpoint.cut) == (True, first.checkpoint.cut)
    assert not plan(replace(caught_up, checkpoint=second.checkpoint)).made_cut


@pytest.mark.parametrize(
    ("window", "body", "tokens"),
    [
        (None, {}, 32_000),
        (128_000, {}, 32_000),
        (20_000, {}, 16_000),
        (20_000, {"max_tokens": 8000}, 11_968),
        (20_000, {"max_completion_tokens": 19_000}, 14_968),
        (2048, {}, 992),
        (2048, {"max_tokens": "many"}, 992),
    ],
)
def test_the_budget_leaves_room_for_the_reply(window, body, tokens):
    assert budget_for(policy(), ModelLimit(window), CHAT.requests.options(body).output_limit).tokens == tokens


def test_a_share_that_one_layer_leaves_goes_to_the_others_by_priority():
    shares = {"a": 30, "b": 30, "c": 40}
    assert divide(100, {"a": 10, "b": 90, "c": 90}, shares) == {"a": 10, "b": 50, "c": 40}
    assert divide(50, {"a": 90, "b": 90, "c": 90}, shares) == {"a": 30, "b": 20, "c": 0}


def test_written_shares_hold_and_default_ones_fit_around_them():
    shares = policy(window={"share": "50%"}).shares
    assert shares["window"] == 0.5
    assert sum(shares.values()) == pytest.approx(1)
