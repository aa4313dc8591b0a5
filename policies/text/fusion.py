"""Adds what models say of passages to what their words say, on the words' scale, by which a block is sized."""

from collections.abc import Sequence

import numpy as np

from policies.text.bm25 import Floats, Singles

_WEIGHT = 0.3
"""What the closest passage gains, as a share of the best score by words."""
_ALONE = 1.5
"""The least that it gains, for where words have found little, as between two languages."""
_FEW = 8


def fused(scores: Floats, similarities: Singles, least: float) -> Floats:
    """Each model has its own range of cosines, so they are read from the median to the closest. NaN is unknown."""
    known = similarities[~np.isnan(similarities)]
    if not len(known) or (closest := float(known.max())) < least:
        return scores
    usual = float(np.median(known)) if len(known) >= _FEW else least / 2
    if closest <= usual:
        return scores
    nearness = np.nan_to_num((similarities - usual) / (closest - usual)).clip(0) ** 2
    top = float(scores.max())
    together: Floats = scores + max(_WEIGHT * top, _ALONE) * nearness
    return together * min(1, max(top, _ALONE) / together.max())


def reordered(scores: Sequence[float], verdicts: Sequence[float], least: float | None) -> list[tuple[int, float]]:
    """Candidates in a reranker's order. Each takes over the score that its new place had."""
    order = sorted(range(len(verdicts)), key=lambda n: -verdicts[n])
    return [(n, score) for n, score in zip(order, scores, strict=False) if least is None or verdicts[n] >= least]
