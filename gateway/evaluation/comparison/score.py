"""What a sample of wins, ties and losses says about all the turns that it was drawn from."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import Literal

from msgspec import Struct

CONFIDENCE = 0.95
CLOSE = 0.1
"""Two policies are called even only if the whole interval is this close to no difference."""
_FEWEST = 10
"""With fewer turns than this, the interval's normal approximation cannot be trusted."""

Finding = Literal["better", "worse", "even", "too_few"]


class Score(Struct, frozen=True):
    """Of the candidate."""

    wins: int
    ties: int
    losses: int
    net: float
    """Wins less losses, as a part of all the turns."""
    interval: tuple[float, float]
    finding: Finding
    turns_needed: int | None
    """If there are too few, roughly how many would make the interval as narrow as `CLOSE` on each side."""


def score_of(results: Sequence[tuple[str, int]]) -> Score:
    """Each result is a turn's conversation, and 1, 0 or -1 for a win, a tie or a loss. There must be at least one."""
    counts, turns = Counter(result for _, result in results), len(results)
    weight = 1 / _design_effect(results)
    low, high = _bonett_price(weight * counts[1], weight * counts[-1], weight * turns)
    finding: Finding = "too_few"
    if turns >= _FEWEST and (low > 0 or high < 0):
        finding = "better" if low > 0 else "worse"
    elif low >= -CLOSE and high <= CLOSE:
        finding = "even"
    needed = max(2 * turns, math.ceil(turns * ((high - low) / 2 / CLOSE) ** 2)) if finding == "too_few" else None
    net = round((counts[1] - counts[-1]) / turns, 3)
    return Score(counts[1], counts[0], counts[-1], net, (round(low, 3), round(high, 3)), finding, needed)


def _bonett_price(wins: float, losses: float, turns: float) -> tuple[float, float]:
    """Bonett and Price's adjusted Wald interval for the difference of two paired proportions."""
    won, lost = (wins + 1) / (turns + 2), (losses + 1) / (turns + 2)
    error = math.sqrt((won + lost - (won - lost) ** 2) / (turns + 2))
    margin = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * error
    return max(won - lost - margin, -1), min(won - lost + margin, 1)


def _design_effect(results: Sequence[tuple[str, int]]) -> float:
    """How many turns are worth one independent turn, since those of one conversation tend to go the same way."""
    mean, deviations = fmean(result for _, result in results), dict[str, float]()
    for conversation, result in results:
        deviations[conversation] = deviations.get(conversation, 0) + result - mean
    independent = sum((result - mean) ** 2 for _, result in results)
    if len(deviations) < 2 or not independent:
        return 1
    clustered = sum(deviation**2 for deviation in deviations.values()) * len(deviations) / (len(deviations) - 1)
    return max(1, clustered / independent)
