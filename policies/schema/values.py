"""The kinds of value that settings have, each in the forms that people write."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from policies.schema import units

T = TypeVar("T")


class Settings(BaseModel):
    # The reference reads each field's docstring itself. Pydantic would parse the source for them at every start.
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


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


Tokens = Annotated[int, Field(gt=0), BeforeValidator(units.tokens, json_schema_input_type=int | str)]
Bytes = Annotated[int, Field(gt=0), BeforeValidator(units.size, json_schema_input_type=int | str)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(units.seconds, json_schema_input_type=float | str)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(units.share, json_schema_input_type=float | str)]
Amount = Annotated[int, Field(ge=0), BeforeValidator(units.tokens, json_schema_input_type=int | str)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
Switch = Annotated[T | None, BeforeValidator(_switch), Field(json_schema_extra={"x-switch": True})]
"""A mapping, or `true`, turns it on; `false` turns it off."""


class Layer(Settings):
    share: Share = 0.0
    """The part of the budget that this layer can count on, after what is never cut. What it leaves goes to others."""
    priority: int = 0
    """Higher goes first, both for its share and for what other layers leave."""
