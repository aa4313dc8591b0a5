import pytest

from policies.dialects.dialect import Contents
from policies.dialects.known import CHAT
from policies.thread.history import Past, history_for
from policies.thread.matching import holds_earlier_turn, is_side_request
from tests.talk import assistant, thread, tool_step, turn, user


def joined(stored, request, mode="gateway"):
    return history_for(Contents(CHAT, request), Past(stored=thread(stored)), mode).messages


STORED = [*turn("one", "1"), *turn("two", "2"), *turn("three", "3")]


@pytest.mark.parametrize(
    ("request_", "kept"),
    [
        ([user("four")], 6),
        ([*turn("three", "3"), user("four")], 4),
        ([assistant("3"), user("four")], 5),
        ([*turn(" three\n", "3, tidied"), user("four")], 4),
        ([*turn("two", "2"), user("three")], 2),
        ([assistant("2"), user("three, edited")], 3),
        ([*STORED, user("four")], 0),
        ([*turn("elsewhere"), user("four")], 6),
    ],
)
def test_a_request_is_joined_to_what_precedes_its_opening(request_, kept):
    assert joined(STORED, request_) == [*STORED[:kept], *request_]


def test_words_that_were_said_before_do_not_rewind_the_thread():
    stored = [*turn("yes"), *turn("yes"), *turn("no"), *turn("yes")]
    assert joined(stored, [*turn("yes"), user("yes")]) == [*stored, user("yes")]


def test_only_the_only_turn_can_be_regenerated_by_repeating_it():
    assert joined(turn("yes"), [user("yes")], "auto") == [user("yes")]
    assert joined(turn("yes"), [user("yes")]) == [*turn("yes"), user("yes")]
    assert joined([*turn("yes"), *turn("no")], [user("yes")], "auto")[:4] == [*turn("yes"), *turn("no")]


def test_results_alone_answer_the_stored_calls():
    call, *results = tool_step("a", "b")
    assert joined([user("go"), call], results) == [user("go"), call, *results]


def test_calls_that_were_never_answered_are_left_out_and_their_neighbours_merged():
    call = tool_step("a")[0]
    assert joined([*turn("hi"), user("go"), call], [user("stop")]) == [*turn("hi"), user("go\n\nstop")]
    parts = [{"type": "text", "text": "stop"}]
    assert joined([user("go"), call], [user(parts)]) == [user([{"type": "text", "text": "go"}, *parts])]


def test_a_stored_empty_reply_is_left_out():
    assert joined([*turn("hi"), *turn("go", " ")], [user("well?")]) == [*turn("hi"), user("go\n\nwell?")]


def test_an_answered_step_before_an_unanswered_one_stays():
    step = tool_step("a")
    assert joined([user("go"), *step, step[0]], [user("stop")]) == [user("go"), *step, user("stop")]


def test_a_tool_loop_in_the_first_turn_is_not_an_earlier_turn():
    shot = user([{"type": "image_url", "image_url": {"url": "u"}}])
    assert not holds_earlier_turn(Contents(CHAT, [user("go"), *tool_step("a"), shot]))
    assert holds_earlier_turn(Contents(CHAT, [user("go"), *tool_step("a"), user("stop")]))
    assert holds_earlier_turn(Contents(CHAT, [assistant("Welcome!"), user("hi")]))


@pytest.mark.parametrize(
    ("text", "same_system", "side"),
    [
        ("Write a title for:\nUSER: Plan a trip to Oslo.", True, True),
        ("Write a title.", False, True),
        ("Plan a trip to Lima.", True, False),
        ("Plan a trip to Oslo. In May.", True, False),
        ("Plan a trip to Oslo.", False, False),
    ],
)
def test_a_side_request_is_told_from_an_edited_first_message(text, same_system, side):
    assert (
        is_side_request(thread(turn("Plan a trip to Oslo.")), Contents(CHAT, [user(text)]), same_system=same_system)
        is side
    )
