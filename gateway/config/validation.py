"""Turns what the schema refuses into a line that names the place, the problem and the remedy."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from gateway.config.document import ConfigError, Place, YamlFile

M = TypeVar("M", bound=BaseModel)

_MAPPING = "expected `key: value` settings here"
_PLAINER = {
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "tuple_type": "expected a list here",
    "int_from_float": "must be a whole number",
    "missing": "is required",
}


def validated(model: type[M], values: Any, document: YamlFile, place: Place = ()) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as refusal:
        lines = []
        # Values are never quoted back: one of them may be a key.
        for error in refusal.errors(include_input=False):
            *parents, last = where = (*place, *error["loc"])
            if error["type"] == "extra_forbidden":
                problem = unknown("key", str(last), _keys_at(model, error["loc"][:-1]))
                lines.append(document.at(tuple(parents), problem, last))
            else:
                message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
                lines.append(document.at(where, _PLAINER.get(error["type"], message)))
        raise ConfigError("\n".join(lines)) from None


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    remedy = f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(names)}."
    return f'unknown {kind} "{name}". {remedy}'


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from models_in(inner)


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    remaining = list(place)
    while True:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        if not remaining:
            return list(fields)
        annotation = fields[str(remaining.pop(0))].annotation
        model = next(models_in(annotation))
        if remaining and (isinstance(remaining[0], int) or getattr(annotation, "__origin__", None) is dict):
            remaining.pop(0)
