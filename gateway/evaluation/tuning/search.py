"""Which settings to try next: up a ladder of budgets, and then the neighbours of the best so far."""

from collections.abc import Sequence

from msgspec import Struct

from policies.layers.registry import layers_of
from policies.schema.policy import Policy, merged
from policies.text.jsontext import Json

_RUNG, _STEP = 2.0, 1.2
_LEAST_HISTORY = 1000
_MOST_OVER_BUDGET = 0.02
_SHARES, _CAPS, _DEPTHS = (0.05, 0.4), (0.12, 0.5), (0.25, 0.7)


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
    layers: tuple[str, ...] = ()
    """Those that sent something."""
    without_tool: float = 0
    """The share of its requests in which the budget had no room for the recall tool."""
    has_tool: bool = False
    """Some request offered that tool."""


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
    """A budget that crowds out the recall tool would look good only because no model calls the tool in a replay."""
    return point.recall >= min_recall and max(point.over_budget, point.without_tool) <= _MOST_OVER_BUDGET


def neighbours(points: Sequence[Point], min_recall: float, base: Policy, prompt: int) -> list[Json]:
    """The untried settings near the best, the likeliest first.

    A change of shares pays through the smaller budget that it allows, so those are tried on the dearest policy that
    falls short as well.
    """
    best = ranked(points, min_recall)[0]
    short = [p for p in points if p.cost < best.cost and not is_enough(p, min_recall)]
    nearly = max(short, key=lambda point: point.recall, default=None)
    found: list[Json] = []
    for setting, factors in (
        (best.setting, (_STEP, 1 / _STEP) if best.cuts else (1 / _STEP,)),
        (nearly and nearly.setting, (_STEP,)),
    ):
        if setting:
            history = setting["budget"] - prompt
            found += (setting | {"budget": _rounded(prompt + max(history * f, _LEAST_HISTORY))} for f in factors)
    for point in (nearly, best if best.cuts else None):
        if point and (setting := point.setting):
            found += (merged(setting, change) for change in _changes(base, point, setting["budget"] - prompt))
    tried = [point.setting for point in points]
    return [setting for n, setting in enumerate(found) if setting not in (*tried, *found[:n])]


def _changes(base: Policy, point: Point, history: int) -> list[Json]:
    """Less of each layer that sent something under this setting, and then more of each.

    The operator's documents and the profile are left as they are, since no check measures what they are worth.
    """
    less: list[Json] = []
    more: list[Json] = []
    for layer in layers_of(base).all:
        is_own = layer.name in base.layers
        if layer.name not in point.layers or layer.is_fixed or not (is_own or layer.quotes_thread):
            continue
        knobs: list[tuple[str, float, float]] = [("share", *_SHARES)]
        if layer.lasts == "turn":
            # It borrows beyond its share, so only its cap holds it back.
            knobs.insert(0, ("max_tokens", _rounded(_CAPS[0] * history), _rounded(_CAPS[1] * history)))
        for name, *values in knobs if is_own else knobs[:1]:
            for changes, value in zip((less, more), values, strict=True):
                change = {layer.name: {name: value}}
                changes.append({"layers": change} if is_own else change)
    if base.window and not base.window.turns:
        less.append({"window": {"low_water": _DEPTHS[0]}})
        more.append({"window": {"low_water": _DEPTHS[1]}})
    return less + more


def _rounded(tokens: float) -> int:
    """Up, to two figures."""
    step = 10 ** max(len(str(int(tokens))) - 2, 0)
    return int(-(-tokens // step) * step)
