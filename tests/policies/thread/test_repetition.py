import pytest

from policies.thread.repetition import repeated_question
from tests.talk import chatter, thread, turn, user

SHIPPING = "standard tracked shipping of a large heavy parcel"


@pytest.mark.parametrize(
    ("first", "second", "repeats"),
    [
        ("When does my parcel arrive?", "When does my parcel arrive?", True),
        ("When does my parcel arrive?", "I asked you: when will my parcel arrive??", True),
        ("What is the wifi password?", "what's the wifi password again", True),
        ("我的快递什么时候到？", "我的快递到底什么时候到", True),
        ("Where is order 1234 being shipped from today?", "Where is order 5678 being shipped from today?", False),
        ("When does my parcel arrive?", "When does my refund arrive?", False),
        ("Where is my order?", "where is my order", True),
        ("我的订单在哪？", "我的订单在哪？", True),
        ("Where is the meeting?", "When is the meeting?", False),
        ("A long story. " * 20 + "What went wrong?", "A long story. " * 20 + "What went wrong?", True),
        (f"What does {SHIPPING} to Germany cost?", f"What does {SHIPPING} to France cost?", False),
        ("请问这款蓝色的登山外套有没有我的尺码？", "请问这款红色的登山外套有没有我的尺码？", False),
        (f"Can you tell me the price of {SHIPPING}?", f"Do you know the price of {SHIPPING}, please?", True),
        ("我的订单号是多少？", "我刚才问了，订单号是多少", True),
        ("请问这款登山外套有没有我的尺码？", "告诉我这款登山外套有没有尺码", True),
        ("Why?", "Why?", False),
        ("真的吗？", "真的吗？", False),
        ("Please run the tests.", "Please run the tests.", False),
    ],
)
def test_a_repeated_question_is_one_that_asks_the_same_thing(first, second, repeats):
    assert repeated_question(thread([*chatter(1), *turn(first), *chatter(3), user(second)])) == (2 if repeats else None)
