import pytest

from policies.retrieval.rewrite import is_due, query_in, request_for
from policies.schema.search import RewriteSettings
from tests.talk import thread, turn, user


@pytest.mark.parametrize(
    "reply",
    ['"toner price"', "Query: toner price", "<think>hm\nhm</think>\ntoner price", "Here it is:\n```\ntoner price\n```"],
)
def test_the_query_is_taken_out_of_its_wrapping(reply):
    assert query_in(reply) == "toner price"


@pytest.mark.parametrize("reply", ["", "???", "<think>toner price", "word " * 200, "1. Buy\n2. Fit\n3. Print"])
def test_what_is_not_one_short_query_is_refused(reply):
    assert query_in(reply) is None


@pytest.mark.parametrize(
    ("when", "due"), [("follow_ups", [0, 0, 1, 0]), ("later_turns", [0, 1, 1, 0]), ("always", [1, 1, 1, 0])]
)
def test_when_says_which_turns_are_rewritten(when, due):
    before = turn("Tell me about the toner.")
    threads = [before[:1], *([*before, user(text)] for text in ("Who repairs printers?", "And its price?", "👍"))]
    assert [is_due(RewriteSettings(when=when), thread(messages)) for messages in threads] == due


def test_the_request_is_small_however_long_the_conversation():
    messages = thread([*turn("word " * 5000, "word " * 5000) * 10, user("And its price?")])
    text = request_for(RewriteSettings(), messages)[1]["content"]
    assert len(text) < 6000 and text.endswith("And its price?")


def test_a_refusal_is_no_query_but_a_complaint_is():
    assert query_in("I am sorry, I cannot help with that.") is query_in("抱歉，我无法回答。") is None
    assert query_in("I cannot print") == "I cannot print"
