"""How many tokens a request may take, and how they are divided among the layers."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

from policies.jsontext import Json

if TYPE_CHECKING:
    from policies.schema.policy import Policy

USABLE_SHARE = 0.8
_DEFAULT_RESERVE = 1024
_MARGIN = 32


class ModelLimit(Struct, frozen=True):
    window: int | None = None
    source: str = ""
    """Where the window was found: the config, the upstream, the model table or an overflow error."""
    usable: float = USABLE_SHARE
    ratio: float = 1.0
    """The model's tokens for each of ours."""


class Budget(Struct, frozen=True):
    tokens: int
    reason: str
    limit: ModelLimit

    @property
    def counted(self) -> int:
        """The budget in the tokens that the gateway counts."""
        return int(self.tokens / self.limit.ratio)


def budget_for(policy: "Policy", limit: ModelLimit, body: Json) -> Budget:
    asked = body.get("max_completion_tokens") or body.get("max_tokens")
    return _within(policy.budget, limit, asked if isinstance(asked, int) and asked > 0 else _DEFAULT_RESERVE)


@lru_cache(maxsize=256)
def _within(budget: int, limit: ModelLimit, reserve: int) -> Budget:
    if limit.window is None:
        return Budget(budget, "the policy's budget; the model's window is not known", limit)
    window = f"the model's window of {limit.window:,} (from {limit.source})"
    tokens, reason = min(
        (budget, "the policy's budget"),
        (int(limit.usable * limit.window), f"{limit.usable:.0%} of {window}"),
        (max(limit.window - reserve - _MARGIN, limit.window // 4), f"{window}, less room for a reply of {reserve:,}"),
        key=lambda bound: bound[0],
    )
    return Budget(tokens, reason, limit)


def divide(room: int, wanted: Mapping[str, int], shares: Mapping[str, int]) -> dict[str, int]:
    """Each gets what it wants up to its share, then more while any is left. `wanted` is in order of priority."""
    given = dict.fromkeys(wanted, 0)
    for ceilings in (shares, wanted):
        for name, tokens in wanted.items():
            more = max(0, min(min(tokens, ceilings[name]) - given[name], room))
            given[name] += more
            room -= more
    return given
