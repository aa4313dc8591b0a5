import numpy as np

from policies.text.fusion import fused, reordered


def test_meaning_reorders_near_equals_and_keeps_the_scale():
    scores = fused(np.array([3.0, 2.9, 0, 0]), np.array([0.1, 0.8, 0.1, np.nan], np.float32), 0.3)
    assert scores.argmax() == 1 and scores.max() == 3 and scores[2] == scores[3] == 0


def test_a_clear_match_by_words_stays_above_one_by_meaning_alone():
    assert fused(np.array([3.0, 0]), np.array([0.1, 0.9], np.float32), 0.3).argmax() == 0


def test_nothing_is_added_unless_some_passage_is_close():
    assert not fused(np.zeros(3), np.array([0.1, 0.29, np.nan], np.float32), 0.3).any()


def test_reranked_candidates_take_the_scores_of_their_new_places():
    assert reordered([5, 3, 1], [0.2, 0.1, 0.9], None) == [(2, 5), (0, 3), (1, 1)]
    assert reordered([5, 3, 1], [0.2, 0.1, 0.9], 0.5) == [(2, 5)]
