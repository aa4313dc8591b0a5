import random

import pytest

from policies.knowledge.search import find, languages_of
from policies.retrieval.query import read
from tests.documents import MANUAL, TONER, index_of
from tests.talk import noise, thread, turn, user

CHINESE = "# 打印机\n\n## 卡纸\n\n打开后盖，抽出纸。\n\n## 墨粉\n\n墨粉盒型号是 TN-2420，最好天天看。"


def found(question, before=(), **indexes):
    return find(indexes or {"manual": index_of({"a.md": MANUAL})}, read(thread([*before, user(question)])))


def scored(result):
    return [(hit.document.name, hit.passage, hit.score) for hit in result.hits]


@pytest.mark.parametrize("remark", ["Hi!", "Thanks for your help!", "👋"])
def test_a_remark_that_matches_nothing_is_no_unanswered_question(remark):
    result = found(remark, turn(TONER), manual=index_of({"a.md": "The toner is TN-2420."}))
    assert not result.hits and not result.unanswered


def test_a_question_after_a_greeting_is_searched():
    assert "TN-2420" in (hit := found(f"Hello everyone! {TONER}").hits[0]).document.quoted(hit.passage)


def test_a_follow_up_borrows_its_subject():
    hit = found("And how long does it last?", turn("Tell me about the toner.")).hits[0]
    assert hit.document.source(hit.passage) == "a.md > Printer > Toner"


def test_what_a_follow_up_borrows_does_not_drown_its_own_words():
    assert found("Which printer was it?", turn(noise(1), noise(2))).relevant


def test_a_code_is_a_match_however_much_else_is_said():
    assert found(
        "Where might somebody living near Leeds purchase genuine cheap 2420 or TN-2420 refills today?"
    ).relevant


def test_a_question_that_matches_nothing_is_unanswered_and_a_remark_is_not():
    assert found("Who won the football final?").unanswered
    assert not found("I watched the football final with my brother. We had a lovely evening.").unanswered


def test_stray_characters_in_common_are_no_match():
    manual = index_of({"a.md": CHINESE})
    assert found("明天北京的天气会很好吗？", manual=manual).unanswered
    assert found("机器老是卡纸该咋办呀", manual=manual).relevant


@pytest.mark.parametrize(("question", "text"), [("墨粉盒是什么型号？", MANUAL), (TONER, CHINESE)])
def test_another_language_is_named_as_the_cause(question, text):
    result = found(question, manual=index_of({"a.md": text}))
    assert result.unanswered and "Chinese" in str(result.note) and "`embeddings`" in str(result.note)


def test_a_name_is_found_from_a_question_in_another_language():
    assert found("请问 TN-2420 这个东西大概能够使用多长时间呢？").relevant


def test_two_collections_are_ranked_as_one_would_be():
    texts = {f"{n}.md": noise(n, 6) for n in range(12)}
    small, large = ({name: texts[name] for name in names} for names in (list(texts)[:1], list(texts)[1:]))
    apart, together = (
        found("violin walnut", a=index_of(small), b=index_of(large)),
        found("violin walnut", a=index_of(texts)),
    )
    assert {hit[0]: hit[2] for hit in scored(apart)} == pytest.approx({hit[0]: hit[2] for hit in scored(together)}, 0.1)


def test_an_index_that_was_changed_scores_as_a_new_one_does_and_leaves_the_old_one_alone():
    rng, texts, current = random.Random(1), {}, index_of({})
    for step in range(25):
        leaving = set(rng.sample(sorted(texts), min(len(texts), rng.randint(0, 3))))
        coming = {f"{step}-{n}.md": noise((step, n), rng.randint(2, 300)) for n in range(rng.randint(0, 4))}
        texts = {name: text for name, text in texts.items() if name not in leaving} | coming
        old, before = current, scored(found("violin walnut", a=current))
        current = index_of(coming, current, leaving)
        assert scored(found("violin walnut", a=current)) == scored(found("violin walnut", a=index_of(texts)))
        assert scored(found("violin walnut", a=old)) == before


@pytest.mark.parametrize(
    ("asked", "rewrite"),
    [("Which toner does it take?", "That request falls outside my abilities."), ("墨粉盒是什么型号？", "toner model")],
)
def test_either_the_users_words_or_the_rewrite_can_match(asked, rewrite):
    result = find({"manual": index_of({"a.md": MANUAL})}, read(thread([*turn("Hello"), user(asked)]), rewrite))
    assert result.relevant and "TN-2420" in result.hits[0].document.quoted(result.hits[0].passage)
    assert "embeddings" not in str(result.note)


SHOP = {
    "en.md": "## Cover\nThe furniture has a warranty of two years.\n## Access\nThe login page is slow at night.",
    "codes.md": "E23 means a jam.",
    "de.md": "## Porto\nDie Versandkosten sind frei.\n## Garten\nWir liefern die Bäume und das Holz für Häuser.",
    "ru.md": "## Один\nВозврат товаров возможен в течение месяца.\n## Два\nДоставка занимает пять дней.",
    "ar.md": "## واحد\nيمكن إرجاع المنتجات خلال شهر.\n## اثنان\nالتوصيل يستغرق خمسة أيام.",
    "zh.md": "## 一\n⻔⻋⻓度是五⽶。\n## 二\n退货期限十五天。",
}


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("waranty?", "two years"),
        ("i cant log in", "login page"),
        ("it shows e-23", "E23"),
        ("Wie hoch sind die Kosten?", "Versandkosten"),
        ("Gibt es einen Baum?", "Bäume"),
        ("Habt ihr Brennholz?", "Holz"),
        ("Что с доставкой?", "пять дней"),
        ("ماذا عن منتج؟", "المنتجات"),
        ("门车长度", "五"),
    ],
)
def test_a_question_matches_despite_its_endings_a_compound_a_typo_or_radicals(question, answer):
    indexes = {"shop": index_of(SHOP)}
    result = find(indexes, read(thread([user(question)]), None, languages_of(indexes)))
    assert result.relevant and answer in result.hits[0].document.quoted(result.hits[0].passage)
