"""Counts that can be added together, distributions among them."""

import math
from collections.abc import Iterable, Mapping


class Tally(dict[str, float]):
    """A name such as `flag:cut` is one of a family. A count that was never added to is 0."""

    def __missing__(self, name: str) -> float:
        return 0

    @classmethod
    def total(cls, parts: Iterable[Mapping[str, float]]) -> "Tally":
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def add(self, other: Mapping[str, float]) -> None:
        for name, count in other.items():
            self[name] = self.get(name, 0) + count

    def family(self, name: str) -> dict[str, float]:
        prefix = f"{name}:"
        return {key[len(prefix) :]: count for key, count in self.items() if key.startswith(prefix)}

    def observe(self, name: str, value: float) -> None:
        self[f"{name}:{_rounded_up(value)}"] += 1
        self[name] += value

    def distribution(self, name: str) -> list[tuple[int, float]]:
        """How often each value was observed, smallest first. Their exact sum is under `name` itself."""
        return sorted((int(value), count) for value, count in self.family(name).items())

    def percentiles(self, name: str) -> dict[str, int] | None:
        values = self.distribution(name) if name in self else []
        count, seen, found = sum(count for _, count in values), 0.0, dict[str, int]()
        for value, times in values:
            seen += times
            for rank in (50, 95, 99):
                if 100 * seen >= rank * count:
                    found.setdefault(f"p{rank}", value)
        return found | {"count": int(count)} if values else None


def _rounded_up(value: float) -> int:
    """By at most 2.5%, to a round number, so that what is within a round budget never seems to be over it."""
    whole = math.ceil(value)
    if whole <= 100:
        return whole
    unit: int = 10 ** (len(str(whole)) - 3)
    step = unit * (2 if whole < 200 * unit else 5 if whole < 500 * unit else 10)
    return -(-whole // step) * step
