import math
import random

import numpy as np
import pytest

from policies.text.bm25 import Bm25, best
from policies.text.terms import hashed


def indexed(passages):
    index = Bm25()
    for passage in passages:
        index.add(passage)
    return index


def search(index, terms, limit):
    scores = index.match(dict.fromkeys(terms, 1.0)).scores()
    return [(number, scores[number]) for number in best(scores, limit).tolist()]


def passage(rng):
    return [f"w{int(rng.paretovariate(0.3)) % 500}" for _ in range(rng.randrange(60))]


def test_scores_follow_the_bm25_formula():
    rng = random.Random(1)
    passages, query = [passage(rng) for _ in range(700)], ["w1", "w7", "w40", "absent"]
    mean = sum(map(len, passages)) / len(passages)
    held = {term: sum(term in words for words in passages) for term in query}
    rarity = {term: math.log(1 + (len(passages) - n + 0.5) / (n + 0.5)) for term, n in held.items()}
    expected = [
        sum(rarity[t] * p.count(t) * 2.2 / (p.count(t) + 1.2 * (0.25 + 0.75 * len(p) / mean)) for t in query)
        for p in passages
    ]
    assert indexed(passages).match(dict.fromkeys(query, 1)).scores().tolist() == pytest.approx(expected, rel=1e-5)


def test_an_index_that_grew_and_shrank_scores_exactly_like_a_fresh_one():
    rng, index, passages = random.Random(2), Bm25(), []
    for _ in range(25):
        for words in [passage(rng) for _ in range(rng.randrange(300))]:
            passages.append(words)
            index.add(words)
        del passages[max(len(passages) - rng.choice([0, 1, 20, 200, 400]), 0) :]
        index.truncate(len(passages))
        query = passage(rng)
        assert search(index, query, 50) == search(indexed(passages), query, 50)


def test_the_best_come_first_and_the_later_of_equals():
    index = indexed([["cat"], ["dog"], ["cat", "dog"], ["cat"], ["eel"]])
    assert [number for number, _ in search(index, ["cat", "dog"], 3)] == [2, 1, 3]


def test_nothing_is_found_in_an_empty_index_or_for_an_empty_query():
    assert search(Bm25(), ["cat"], 5) == search(indexed([[]]), ["cat"], 5) == search(indexed([["cat"]]), [], 5) == []


def test_a_long_query_keeps_its_rarest_terms():
    common = [f"w{n}" for n in range(300)]
    index = indexed([common, common, ["rare"], common])
    assert index.match(dict.fromkeys([*common, "rare"], 1), most_terms=1).scores().nonzero()[0].tolist() == [2]


def test_a_term_may_occur_any_number_of_times():
    assert [number for number, _ in search(indexed([["cat"] * 256, ["dog"]]), ["cat"], 5)] == [0]


def test_queries_that_share_a_look_up_score_as_they_do_alone():
    rng = random.Random(2)
    passages = [passage(rng) for _ in range(300)]
    index, groups = indexed(passages), np.arange(300) // 3
    queries = [{term: rng.choice([0.5, 1]) for term in passage(rng)[:size]} | {"w9": 1} for size in (40, 3, 12)]
    together = index.match_each(queries)
    for query, matches, of_groups in zip(queries, together, index.group_scores(together, groups), strict=True):
        alone = index.match(query)
        assert matches.scores().any() and matches.scores() == pytest.approx(alone.scores())
        assert of_groups == pytest.approx(index.group_scores([alone], groups)[0])


def test_hashed_passages_score_as_those_that_came_one_by_one():
    rng, at_once = random.Random(3), Bm25()
    passages = [[], ["w1"] * 300, *(passage(rng) for _ in range(200)), []]
    for batch in (passages[:1], passages[1:90], passages[90:]):
        at_once.add_hashed(list(map(hashed, batch)))
    query = ["w1", "w2", "w30"]
    assert len(found := search(at_once, query, 50)) == 50 and found == search(indexed(passages), query, 50)
