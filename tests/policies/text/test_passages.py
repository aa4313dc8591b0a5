import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.text.passages import opening_length, passages, sentences


@pytest.mark.parametrize(
    "expected",
    [
        ["It rained. ", "Did it? ", "Yes!"],
        ["Dr. Lee paid 3.50 for app.py, e.g. today. ", "Fine."],
        ['She said "Go." ', "He went."],
        ["他说：“走吧。”", "我们走了！", "去哪?", "杭州"],
        ["1. First\n\n", "2. Second"],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(expected):
    text = "".join(expected)
    assert [text[start:end] for start, end in sentences(text)] == [part.strip() for part in expected]


def test_a_passage_holds_as_many_whole_sentences_as_fit():
    text = "One two. Three four. Five six. Seven."
    assert [text[start:end] for start, end in passages(text, 22)] == ["One two. Three four.", "Five six. Seven."]


def test_an_endless_sentence_is_broken_between_words():
    text = "walnut " * 100
    assert {word for start, end in passages(text, 50) for word in text[start:end].split()} == {"walnut"}


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab .!\n。，”1", max_size=200), st.integers(1, 40))
def test_passages_fit_and_lose_nothing_but_white_space(text, longest):
    spans = passages(text, longest)
    assert all(0 < end - start <= longest for start, end in spans)
    assert "".join("".join(text[start:end] for start, end in spans).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("text", "opening"),
    [
        ("It is short.", "It is short."),
        ("The first sentence ends here. The second does not fit.", "The first sentence ends here."),
        ("Hi. This sentence goes on for much too long to fit.", "Hi. This sentence goes on for much too"),
        (
            "第一句话比较长，一直写到这里才算是真正地结束了。第二句话也很长，已经放不下了，只好留到后面再说。",
            "第一句话比较长，一直写到这里才算是真正地结束了。",
        ),
        ("x" * 100, "x" * 40),
    ],
)
def test_an_opening_ends_with_a_sentence_or_a_word_unless_that_loses_half_of_it(text, opening):
    assert text[: opening_length(text, 40, len)] == opening
