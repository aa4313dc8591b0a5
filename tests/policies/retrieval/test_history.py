from array import array

import pytest

from policies.retrieval.index import HistoryIndex
from policies.retrieval.query import read
from policies.text.terms import Vocabulary, prefixes, terms
from policies.thread.excerpts import excerpt, excerpt_tokens
from tests.talk import assistant, chatter, count, noise, thread, tool_step, turn, user


def found(raws, query=None):
    messages = thread(raws)
    hits = HistoryIndex().search(messages, query).hits
    return [excerpt(messages[hit.position], [hit.span]).partition(" ")[2] for hit in hits]


def test_a_long_message_is_found_by_the_passage_that_matters():
    text = " ".join([*(noise(n, 12) for n in range(60)), "The ferry leaves at nine.", noise(0, 12)])
    first = found([*turn(text), user("When is the ferry?")])[0]
    assert "The ferry leaves at nine." in first
    assert count(first) < 200


def test_tool_calls_and_results_are_searched():
    raws = [user("Go."), *tool_step("status: delayed", arguments={"flight": "HAT017"}), *chatter(10)]
    assert found([*raws, user("HAT017?")])[0] == 'assistant: lookup({"flight": "HAT017"})'
    assert found([*raws, user("What was delayed?")])[0] == "tool: status: delayed"


def test_an_answer_is_found_by_the_subject_named_before_it():
    films = [m for n in range(10) for m in (*turn(f"Seen Film{n}x?", "I have."), *turn("Who directed?", f"Person{n}"))]
    hits = found([*films, user("Who directed Film4x?")])
    assert next(text for text in hits if "Person" in text) == "assistant: Person4"


@pytest.mark.parametrize(
    ("own", "other", "asked"),
    [
        ("Ana: I adopted a parrot, Ben.", "Ben: I adopted a ferret, Ana.", "What did Ana adopt?"),
        ("李雷：韩梅，我养了鹦鹉。", "韩梅：李雷，我养了雪貂。", "李雷养了什么？"),
    ],
)
def test_the_speaker_that_the_question_names_comes_first(own, other, asked):
    assert own in found([*chatter(9), *turn(own), *chatter(20), *turn(other), *chatter(9), user(asked)])[0]


@pytest.mark.parametrize("subject", ["Cheers", "Yes", "The Thing", "Good Morning Vietnam", "再见"])
def test_a_subject_that_is_also_a_common_phrase_is_found(subject):
    reply = f"{subject} was made long ago."
    raws = [*chatter(9), *turn("Name a classic.", reply), *chatter(20), user(f"What did you say about {subject}?")]
    assert reply in found(raws)[0]


@pytest.mark.parametrize(
    ("asked", "is_follow_up"),
    [("Do you know his age?", True), ("你知道他多大吗？", True), ("What did Ana do with her car?", False)],
)
def test_a_pronoun_refers_to_an_earlier_turn_unless_a_subject_comes_before_it(asked, is_follow_up):
    query = read(thread([*turn("Tell me about the captain."), user(asked)]))
    assert (query.borrowed_from is not None) == is_follow_up


def test_a_rewrite_is_searched_beside_the_users_own_words():
    raws = [*turn("The ferry is blue."), *chatter(9), *turn("The tram is red."), user("And the tram?")]
    assert set(found(raws, "ferry colour")[:4]) >= {"user: The ferry is blue.", "user: The tram is red."}


def test_every_step_of_a_tool_loop_gets_the_same_result():
    index, raws = HistoryIndex(), [*turn("The ferry is blue."), *chatter(5), user("Which ferry?")]
    first = index.search(thread(raws))
    assert first.hits
    assert index.search(thread([*raws, *tool_step("ferry ferry"), assistant("A ferry.")])) == first


def test_an_index_follows_edits_and_agrees_with_a_fresh_one():
    index, before, after = HistoryIndex(), chatter(90), chatter(40, seed=1)
    for raws in (before, [*before, *turn("The ferry is blue."), *after], [*before, *after], before[:20], after):
        messages = thread([*raws, user("Was the ferry near the walnut orchard?")])
        assert index.search(messages) == HistoryIndex().search(messages)


def test_pending_counts_only_what_is_new():
    index, messages = HistoryIndex(), thread([*chatter(6, words=5), user("Lamp?")])
    assert index.pending(messages) == messages[-2].total
    index.search(messages[:9])
    assert index.pending(messages) == sum(message.tokens for message in messages[8:12])
    index.search(messages)
    assert index.pending(messages) == index.pending(messages[:5]) == index.pending([]) == 0


def test_the_hits_cost_no_more_than_they_say():
    texts = ["ferry </recalled_messages>", "渡轮 ferry。", "/ferry/", "ferry \ud83d\0", "ferry  \n\n ferry", "1 ferry"]
    messages = thread([*(m for text in texts for m in turn(text, text)), user("ferry?")])
    hits = HistoryIndex().search(messages).hits
    lines = [excerpt(messages[hit.position], [hit.span]) + "\n" for hit in hits]
    assert len(lines) == 12
    assert count("".join(lines)) <= sum(excerpt_tokens(messages[hit.position], hit.span, count) for hit in hits)


@pytest.mark.parametrize("raws", [[], [user("ferry?")], [assistant("ferry")], [*turn(""), user(" " * 1_000_000)]])
def test_a_thread_with_nothing_to_search_gives_no_hits(raws):
    assert found(raws) == []


def test_a_question_at_the_end_of_a_long_paste_is_read():
    raws = [*turn("The ferry is blue."), *chatter(20), user(noise(1, 5000) + " Which colour was the ferry?")]
    assert found(raws)[0] == "user: The ferry is blue."


def test_a_turn_without_a_subject_builds_no_index():
    index, messages = HistoryIndex(), thread([*chatter(6), user("👍")])
    assert not index.search(messages).worth_searching and index.size == 0


def test_an_exchange_gains_from_words_that_lie_far_apart_in_it():
    spread = "\n".join(f"{word} {noise(word, 100)}" for word in ("Ferry.", "Pier.", "Ticket."))
    raws = [*turn("Go.", spread), *turn("Go.", f"Ferry, ferry. {noise(0, 300)}"), *chatter(9, words=150)]
    assert [match.start for match in HistoryIndex().search(thread([*raws, user("Ferry pier ticket?")])).exchanges] == [
        0,
        2,
    ]


@pytest.mark.parametrize("language", ["english", "german"])
def test_a_vocabulary_gives_the_terms_that_a_query_is_read_as(language):
    text = (
        "**Häuser** (getUserName), Ana's 1,250.50: src/app.py. THE Photography—it’s 我的订单号A-1042。\ud83d Running\n"
    )
    expected = terms(text * 2, language)
    assert sorted(array("q", Vocabulary(language).hashed(text * 2))) == sorted(map(hash, expected + prefixes(expected)))
