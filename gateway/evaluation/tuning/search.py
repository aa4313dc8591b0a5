"""Which settings to try next: up a ladder of budgets, and then the neighbours of the best so far."""

from collections.abc import Sequence

from msgspec import Struct

from policies.schema.policy import Policy, merged
from policies.text.jsontext import Json

_RUNG, _STEP = 2.0, 1.2
_LEAST_HISTORY = 1000
_MOST_OVER_BUDGET = 0.02


class Point(Struct, frozen=True):
    """What one policy did on some conversations."""

    recall: float
    cost: float
    """As a percentage of the full history's."""
    tokens: float
    """The same."""
    cuts: int
    over_budget: float
    """The share of its requests."""
    checks: int
    setting: Json | None = None


def ladder(prompt: int, largest: int) -> list[Json]:
    """Budgets that cut the largest request, the smallest first."""
    budgets, history = [], (largest - prompt) / _RUNG
    while history >= _LEAST_HISTORY:
        budgets.append(_rounded(prompt + history))
        history /= _RUNG
    return [{"budget": budget} for budget in reversed(budgets)]


def uncut(largest: int) -> Json:
    return {"budget": _rounded(1.05 * largest + 200)}


def is_climbing(rungs: Sequence[Point], min_recall: float) -> bool:
    """Whether a larger budget may yet do better. It can cost less, since it is cut less often."""
    return len(rungs) < 2 or not is_enough(rungs[-1], min_recall) or rungs[-1].cost < rungs[-2].cost


def ranked(points: Sequence[Point], min_recall: float) -> list[Point]:
    """Those that remember enough come first, the cheapest of them first. The rest follow by their recall."""
    return sorted(points, key=lambda p: (0, p.cost) if is_enough(p, min_recall) else (1, -p.recall, p.cost))


def is_enough(point: Point, min_recall: float) -> bool:
    return point.recall >= min_recall and point.over_budget <= _MOST_OVER_BUDGET


def neighbours(points: Sequence[Point], min_recall: float, base: Policy, prompt: int, *, has_tools: bool) -> list[Json]:
    """The untried settings near the best, the likeliest first.

    A change of shares pays through the smaller budget that it allows, so those are tried on the dearest policy that
    falls short as well.
    """
    best = ranked(points, min_recall)[0]
    short = [p for p in points if p.cost < best.cost and not is_enough(p, min_recall)]
    nearly = max(short, key=lambda point: point.recall).setting if short else None
    found: list[Json] = []
    for setting, factors in ((best.setting, (_STEP, 1 / _STEP) if best.cuts else (1 / _STEP,)), (nearly, (_STEP,))):
        if setting:
            history = setting["budget"] - prompt
            found += (setting | {"budget": _rounded(prompt + max(history * f, _LEAST_HISTORY))} for f in factors)
    for setting in filter(None, (nearly, best.setting if best.cuts else None)):
        found += (merged(setting, change) for change in _changes(base, setting["budget"] - prompt, has_tools=has_tools))
    tried = [point.setting for point in points]
    return [setting for n, setting in enumerate(found) if setting not in (*tried, *found[:n])]


def _changes(base: Policy, history: int, *, has_tools: bool) -> list[Json]:
    """Less of each layer that the policy has and this traffic uses, and then more of each."""
    knobs = [
        ("retrieval", "max_tokens", _rounded(0.12 * history), _rounded(0.5 * history), base.retrieval),
        ("transcript", "share", 0.05, 0.45, base.transcript),
        ("window", "low_water", 0.25, 0.7, base.window and not base.window.turns),
        ("working_state", "share", 0.1, 0.4, base.working_state and has_tools),
        ("tool_results", "share", 0.05, 0.3, base.tool_results and has_tools),
        ("summary", "share", 0.05, 0.3, base.summary),
    ]
    return [{layer: {name: values[n]}} for n in (0, 1) for layer, name, *values, is_used in knobs if is_used]


def _rounded(tokens: float) -> int:
    """Up, to two figures."""
    step = 10 ** max(len(str(int(tokens))) - 2, 0)
    return int(-(-tokens // step) * step)
