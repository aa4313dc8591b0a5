"""Settings as people write them: `8k` tokens, `30%` of the budget, `5m` of time, `false` for a layer."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")

_NUMBER = r"(\d{1,3}(?:,\d{3})+|\d[\d_]*(?:\.\d+)?|\.\d+)\s*"


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )


def _scaled(value: Any, units: dict[str, float], example: str) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    found = re.fullmatch(_NUMBER + r"([a-z%]*)", value.strip().lower()) if isinstance(value, str) else None
    if not found or found[2] not in units:
        raise ValueError(f"{value!r} is not {example}")
    return float(re.sub("[,_]", "", found[1])) * units[found[2]]


def _tokens(value: Any) -> float:
    return round(_scaled(value, {"": 1, "k": 1e3, "m": 1e6}, "a number of tokens, such as 8000 or 8k"), 6)


def _bytes(value: Any) -> float:
    return round(_scaled(value, {"": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30}, "a size, such as 64MB"))


def _seconds(value: Any) -> float:
    units = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
    return _scaled(value, units, "a length of time, such as 30s, 5m, 2h or 30d")


def _share(value: Any) -> float:
    number = _scaled(value, {"": 1, "%": 0.01}, "a share, such as 30%")
    return number / 100 if number > 1 and "%" not in str(value) else number


def _switch(value: Any) -> Any:
    if isinstance(value, bool | str):
        return {"true": {}, "on": {}, "yes": {}, "false": None, "off": None, "no": None}.get(str(value).lower(), value)
    return value


def _listed(value: Any) -> Any:
    values = [value] if isinstance(value, str | int | float) else value
    return [str(v).lower() if isinstance(v, bool) else v for v in values] if isinstance(values, list) else values


def _pattern(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return value


Tokens = Annotated[int, Field(gt=0), BeforeValidator(_tokens, json_schema_input_type=int | str)]
Bytes = Annotated[int, Field(gt=0), BeforeValidator(_bytes, json_schema_input_type=int | str)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share, json_schema_input_type=float | str)]
Amount = Annotated[int, Field(ge=0), BeforeValidator(_tokens, json_schema_input_type=int | str)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
Switch = Annotated[T | None, BeforeValidator(_switch), Field(json_schema_extra={"x-switch": True})]
"""A mapping, or `true`, turns it on; `false` turns it off."""


class Layer(Settings):
    share: Share = 0.0
    """The part of the budget that this layer can count on, after what is never cut. What it leaves goes to others."""
    priority: int = 0
    """Higher goes first, both for its share and for what other layers leave."""
