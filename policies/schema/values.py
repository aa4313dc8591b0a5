"""The kinds of value that settings have, each in the forms that people write."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from policies.schema import units

T = TypeVar("T")
_AUTO: dict[str, Any] = {"x-auto": True}


class Settings(BaseModel):
    # The reference reads each field's docstring itself. Pydantic would parse the source for them at every start.
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_auto(cls, written: Any) -> Any:
        """Writing `auto` is the same as leaving the key out."""
        if not isinstance(written, dict):
            return written
        return {key: value for key, value in written.items() if value != "auto" or not cls.may_be_auto(key)}

    @classmethod
    def may_be_auto(cls, name: str) -> bool:
        field = cls.model_fields.get(name)
        return field is not None and field.json_schema_extra == _AUTO

    def is_auto(self, name: str) -> bool:
        return name not in self.model_fields_set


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
Auto = Annotated[T, Field(json_schema_extra=_AUTO)]
"""The gateway works the value out unless one is written. The field's default is only where it starts from."""


class LayerSettings(Settings):
    share: Auto[Share] = 0.0
    """The part of the budget that this layer can count on, after what is never cut. What it leaves goes to others."""
    priority: int = 0
    """Higher goes first, both for its share and for what other layers leave."""

    def shape(self) -> str:
        """The settings that decide what the layer holds after a cut. Changing one makes sessions cut again."""
        return self.model_dump_json(exclude={"timeout", "model", "extra", "priority"}) + str(self.is_auto("share"))


class OwnLayerSettings(LayerSettings):
    use: str = Field(pattern=r"^[\w.]+:\w+$")
    """The layer's class, as `module:Class`. The module may lie beside the config file."""
    share: Auto[Share] = 0.1
    priority: int = 30
    max_tokens: Tokens | None = None
    """The most that it may take, whatever its share."""
    timeout: Seconds = 2
    """How long a request waits for its `gather` before going on without the layer."""


class OwnLayer(OwnLayerSettings):
    """As it is written in a policy. The layer's class checks the other keys."""

    model_config = ConfigDict(extra="allow")
