import pytest

from policies.text.similarity import is_close_edit, is_same_prompt
from tests.talk import noise

LINES = [noise(n) + "\n" for n in range(40)]


@pytest.mark.parametrize(
    ("old", "new", "close"),
    [
        ("Plan a trip to Oslo in May.", "Plan a trip to Lima in May.", True),
        ("帮我查一下订单 A1001，已经晚了。", "帮我查一下订单 A1002，已经晚了。", True),
        ("Wrte a poem about the see.", "Write a poem about the sea.", True),
        ("".join(["Fix it.\n", *LINES, "Thanks"]), "".join(["Review it.\n", *LINES, "Thank you"]), True),
        ("My name is Ada.", "What is my name?", False),
        ("你好", "今天天气怎么样？", False),
        (noise(1, 500), noise(2, 500), False),
    ],
    ids=range(7),
)
def test_an_edit_is_close_when_most_of_the_text_stays(old, new, close):
    assert is_close_edit(old, new) is close


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("Now: 10:01. You sell lamps.", "Now: 23:59. You sell lamps.", True),
        (
            "It is Monday. You help Ada choose lamps for her shop.",
            "It is Friday. You help Ada choose lamps for her shop.",
            True,
        ),
        ("你是灯具店的客服。当前页面：首页。", "你是灯具店的客服。当前页面：购物车。", True),
        ("Answer from the context.", "Answer from the context.\n" + noise(1), True),
        ("You are a helpful translation assistant.", "You are a helpful coding assistant.", False),
        ("You are the lead.", "You are the reviewer.", False),
        ("You are a helpful assistant.", "Write a title of five words for this chat.", False),
        ("你是灯具店的客服。", "为这段对话生成一个简短的标题。", False),
        ("Du bist der Leiter. Teile die Arbeit auf.", "Du bist ein Prüfer und achtest nur auf den Stil.", False),
    ],
    ids=range(9),
)
def test_a_prompt_with_a_clock_or_a_field_changed_is_the_same_one(old, new, same):
    assert is_same_prompt(old, new) is same
