"""What is left of a thread after a cut is still a request that its provider takes."""

import pytest

from policies.dialects.known import CHAT, MESSAGES, RESPONSES
from tests.talk import assistant, system, tool_step, user

ASKED, SAID = user("Go on."), assistant("Done.")
FOR_ONE_TURN = system("Be brief.") | {"clear_at": "next_user_message"}
ADDS_A_TOOL = system([{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "lookup"}}])


def update(**settings):
    return {"type": "configuration_update", **settings}


def test_updates_that_a_cut_has_brought_together_become_one_with_the_latest_of_each_setting():
    tools, plain = {"remove": [{"name": "a"}]}, {"format": {"type": "text"}}
    updates = [
        update(reasoning={"effort": "high"}, tools=tools),
        update(text=plain),
        update(reasoning={"effort": "low"}),
    ]
    merged = update(reasoning={"effort": "low"}, tools=tools, text=plain)
    assert RESPONSES.messages.arranged([*updates, ASKED]) == [merged, ASKED]


def test_two_changes_to_the_tools_both_stay_and_are_kept_apart():
    updates = [update(tools={"add": [{"name": "a"}]}), update(tools={"remove": [{"name": "b"}]})]
    first, between, second = RESPONSES.messages.arranged(updates)
    assert ([first, second], between["role"]) == (updates, "developer")


@pytest.mark.parametrize("pair", [[FOR_ONE_TURN, ADDS_A_TOOL], [ADDS_A_TOOL, FOR_ONE_TURN], [system(), FOR_ONE_TURN]])
def test_a_system_message_for_one_turn_is_merged_with_no_other(pair):
    thread = [ASKED, *pair, SAID, ASKED, *pair]
    assert MESSAGES.messages.arranged(thread) == thread


def test_a_system_message_for_one_turn_does_not_move_to_a_later_one():
    assert MESSAGES.messages.arranged([FOR_ONE_TURN, ADDS_A_TOOL, ASKED]) == [ASKED, ADDS_A_TOOL]


@pytest.mark.parametrize("blank", ["\n\n", [{"type": "text", "text": " "}]])
def test_white_space_in_front_of_a_call_is_not_sent_back(blank):
    step, result = tool_step("A2001")
    assert CHAT.messages.arranged([step | {"content": blank}, result]) == [step | {"content": ""}, result]
