"""Amounts as people write them: `8k` tokens, `30%`, `64MB`, `5m`. Each raises a ValueError that gives an example."""

import re
from typing import Any

_NUMBER = r"(\d{1,3}(?:,\d{3})+|\d[\d_]*(?:\.\d+)?|\.\d+)\s*"


def _scaled(value: Any, units: dict[str, float], example: str) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    found = re.fullmatch(_NUMBER + r"([a-z%]*)", value.strip().lower()) if isinstance(value, str) else None
    if not found or found[2] not in units:
        raise ValueError(f"{value!r} is not {example}")
    if len(found[1]) > 30:
        raise ValueError("is far too large")
    return float(re.sub("[,_]", "", found[1])) * units[found[2]]


def tokens(value: Any) -> float:
    return round(_scaled(value, {"": 1, "k": 1e3, "m": 1e6}, "a number of tokens, such as 8000 or 8k"), 6)


def size(value: Any) -> float:
    return round(_scaled(value, {"": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30}, "a size, such as 64MB"))


def seconds(value: Any) -> float:
    units = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
    return _scaled(value, units, "a length of time, such as 30s, 5m, 2h or 30d")


def share(value: Any) -> float:
    number = _scaled(value, {"": 1, "%": 0.01}, "a share, such as 30%")
    return number / 100 if number > 1 and "%" not in str(value) else number
