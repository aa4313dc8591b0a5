from concurrent.futures import ThreadPoolExecutor

import pytest

from policies.text.terms import prefixes, terms
from tests.talk import noise


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("painted", "I love painting."),
        ("buy", "We bought it"),
        ("sister", "My sister’s dog"),
        ("a2001", "Ticket A2001 is open"),
        ("A2001", "工单Ａ２００１已关闭"),
        ("foo_bar.py", "see src/app/foo_bar.py:"),
        ("bar", "see src/app/foo_bar.py"),
        ("user name", "getUserName()"),
        ("github", "on GitHub"),
        ("13500", "It comes to 13,500 yuan"),
        ("12345", "order ORD12345"),
        ("cafe", "Le Café"),
        ("strasse", "Straße"),
        ("москва", "МОСКВА"),
        ("किताब", "मेरी किताब।"),
        ("地址", "我的地址是杭州"),
        ("서울", "서울에서"),
        ("ラーメン", "昨日ﾗｰﾒﾝを食べた"),
    ],
)
def test_a_word_is_found_however_it_was_written(query, text):
    assert terms(query)
    assert set(terms(query)) <= set(terms(text))


def test_stop_words_and_punctuation_give_no_terms():
    assert terms("What's it to you? I didn't... 是的吗？") == []


def test_chinese_gives_characters_and_pairs():
    assert sorted(terms("西湖边")) == sorted(["西", "湖", "边", "西湖", "湖边"])


def test_prefixes_join_words_that_the_stemmer_keeps_apart():
    assert prefixes(terms("photography A200100 cat")) == terms("photo")


@pytest.mark.parametrize("unit", [" ", "a", "a-", "\0", "\ud83d", "\u0316\u0301", "1,", "'"])
def test_long_runs_of_anything_give_a_bounded_number_of_terms(unit):
    assert len(terms(unit * 100_000)) <= 2


def test_threads_get_the_same_terms():
    texts = [noise(n, 200) for n in range(100)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(terms, texts)) == [terms(text) for text in texts]
