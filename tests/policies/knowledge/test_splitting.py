from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.knowledge.chunks import PASSAGE_TOKENS, split
from policies.knowledge.document import Part
from policies.knowledge.search import DocumentHit, DocumentSearch
from policies.knowledge.selection import Chooser
from tests.documents import document
from tests.talk import count, noise


def passages(made):
    return [made.passage(n) for n in range(len(made))]


def test_a_passage_carries_its_file_heading_path_and_page():
    parts = [
        Part("Guide", 1),
        Part("Setup", 2),
        Part("Plug in.", 0, 3),
        Part("Wait.", 0, 4),
        Part("Care", 2),
        Part("Dust."),
    ]
    made = split("a.pdf", parts, count)
    assert [(made.source(n), made.quoted(n)) for n in range(len(made))] == [
        ("a.pdf > Guide > Setup, page 3", "Plug in."),
        ("a.pdf > Guide > Setup, page 4", "Wait."),
        ("a.pdf > Guide > Care", "Dust."),
    ]


def test_paragraphs_that_fit_are_never_divided():
    paragraphs = [noise(n, 120) for n in range(5)]
    made = document("a.md", "\n\n".join(paragraphs))
    assert [made.quoted(n) for n in range(len(made))] == paragraphs


@pytest.mark.parametrize(
    "sentence", ["Valve {} is checked\nonce a week. ", "第{}号阀门每周检查一次。", "第{}号阀门漏水吗？"]
)
def test_a_long_paragraph_is_divided_at_sentences_with_an_overlap_of_up_to_a_third(sentence):
    made = document("a.md", "".join(map(sentence.format, range(200))))
    assert all(made.quoted(n).startswith(sentence[0]) and made.quoted(n)[-1] in ".。？" for n in range(len(made)))
    assert max(passage.tokens for passage in passages(made)) <= PASSAGE_TOKENS * 1.2
    for one, following in pairwise(passages(made)):
        assert 0 < one.end - following.start <= min(one.end - one.start, following.end - following.start) / 3


def test_code_is_divided_between_lines():
    lines = [f"    total_{n} = compute(total_{n - 1}, rate)" for n in range(200)]
    made = split("a.py", [Part("def f():\n" + "\n".join(lines))], count)
    assert len(made) > 5
    assert {line.strip() for n in range(1, len(made)) for line in made.quoted(n).split("\n")} <= set(
        map(str.strip, lines)
    )


def test_a_heading_with_nothing_under_it_can_still_be_found():
    made = document("a.md", "# Notes\n## Closed on Mondays\n## Parking\nFree.")
    assert [made.quoted(n) for n in range(len(made))] == ["Closed on Mondays", "Free."]


@pytest.mark.parametrize("text", ["a" * 100_000, "x" + " " * 300_000 + "y", "\n" * 200_000 + "x", "字" * 20_000])
def test_text_without_structure_still_gives_passages_of_a_bounded_size(text):
    made = split("a.txt", [Part(text)], count)
    assert 0 < max(passage.tokens for passage in passages(made)) <= 2 * PASSAGE_TOKENS


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["word ", "句子。", "\n", "\n\n", "  ", "End. ", "x", "，"]), st.integers(1, 300))
    )
)
def test_no_text_is_lost(runs):
    text = "".join(piece * times for piece, times in runs[:12])
    made = split("a.txt", [Part(text)], count)
    covered = {at for passage in passages(made) for at in range(passage.start, passage.end)}
    assert "".join("".join(made.text[at] for at in sorted(covered)).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("one", "rest", "more"),
    [("The warranty lasts", "seven years.", " Keep it dry."), ("保修期为\n1", "七年。", "保持干燥。")],
)
def test_a_sentence_is_finished_from_the_next_page_and_sent_once(one, rest, more):
    made = split("a.pdf", [Part(one, 0, 1), Part(f"{rest}{more}\n- 2 -", 0, 2), Part("Next.", 0, 3)], count)

    def sent(*numbers):
        found = DocumentSearch([DocumentHit("c", made, n, 1) for n in numbers], len(numbers))
        return [(item.heading, item.text) for item in Chooser(found, None, count).within(500)[0]]

    assert sent(0) == [("a.pdf, pages 1-2", f"{one}\n\n{rest}")]
    assert sent(0, 1)[:2] == [("a.pdf, page 1", one), ("a.pdf, page 2", f"{rest}{more}\n- 2 -")]
    assert made.source(1) == "a.pdf, page 2"
