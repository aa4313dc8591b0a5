"""The JSON Schema and the reference page, both made from the config's models so that neither can drift."""

import ast
import inspect
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from gateway.config.schema import ConfigFile
from gateway.config.validation import models_in
from policies.schema.values import Settings
from policies.text.jsontext import Json, dumps

_INTRODUCTION = """\
# Config reference

Every key, with its default. This page and [config.schema.json](config.schema.json) are written by `make reference`;
[Policies](policies.md) explains how the file is read.

Tokens may be written `8000`, `8_000` or `8k`; shares `30%` or `0.3`; times `30s`, `5m`, `2h` or `30d`; sizes `64MB`.
A key marked *off* is turned on by a mapping or `true`, and off by `false`. The built-in policies turn layers on.
The gateway works out a value that is `auto`.
"""
_SUFFIXES: dict[object, str] = {dict: ".NAME", tuple: "[]"}
_VARIABLE = {"type": "string", "pattern": r"\$\{\w+"}


def json_schema() -> Json:
    schema = ConfigFile.model_json_schema()
    for title, model in _models_under(ConfigFile, {}).items():
        definition = schema["$defs"].get(title, schema)
        # A policy may inherit what its own settings leave out.
        if title != "Rule":
            definition.pop("required", None)
        for name, field in model.model_fields.items():
            setting = definition["properties"][field.alias or name]
            setting.pop("title", None)
            setting["description"] = _description(model, name)
            if setting.pop("x-auto", False):
                setting.pop("default", None)
                kinds = setting.pop("anyOf", None) or [
                    {key: setting.pop(key) for key in ("type", "enum") if key in setting}
                ]
                setting |= {"anyOf": [*kinds, {"const": "auto"}, _VARIABLE], "default": "auto"}
            elif setting.pop("x-switch", False):
                setting["anyOf"].append({"type": "boolean"})
            elif setting.get("type") in ("integer", "number", "boolean"):
                setting["anyOf"] = [{"type": setting.pop("type")}, _VARIABLE]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "context-mode-gateway"}


def reference_page() -> str:
    return "\n".join([_INTRODUCTION, *_sections(ConfigFile, "", {})])


def _sections(model: type[BaseModel], path: str, written: dict[type[BaseModel], str]) -> Iterator[str]:
    written[model] = path
    below = {}
    lines = [f"## {f'`{path}`' if path else 'Top level'}", "", "| Key | Default | Meaning |", "| --- | --- | --- |"]
    for name, field in model.model_fields.items():
        key, inner = field.alias or name, next(models_in(field.annotation), None)
        meaning = _description(model, name)
        if inner:
            suffix = _SUFFIXES.get(get_origin(field.annotation), "")
            place = written.setdefault(inner, own := f"{path}.{key}{suffix}".lstrip("."))
            if place == own:
                below[inner] = place
            elif inner is not model:
                meaning += f" As `{place}`."
        lines.append(f"| `{key}` | {_default(field)} | {meaning.replace('|', chr(92) + '|')} |")
    yield "\n".join(lines) + "\n"
    for inner, place in below.items():
        yield from _sections(inner, place, written)


def _description(model: type[BaseModel], name: str) -> str:
    """The field's docstring, or that of the field which it overrides."""
    ours = (parent for parent in model.__mro__ if issubclass(parent, Settings))
    return next((text for parent in ours if (text := _docstrings(parent).get(name))), "")


@cache
def _docstrings(model: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(model)).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _models_under(model: type[BaseModel], found: dict[str, type[BaseModel]]) -> dict[str, type[BaseModel]]:
    found[model.__name__] = model
    for field in model.model_fields.values():
        for inner in models_in(field.annotation):
            if inner.__name__ not in found:
                _models_under(inner, found)
    return found


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.json_schema_extra, dict) and field.json_schema_extra.get("x-switch"):
        return "*off*"
    if isinstance(field.json_schema_extra, dict) and field.json_schema_extra.get("x-auto"):
        listed = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        return "`auto`" + (f" (or {', '.join(f'`{choice}`' for choice in listed)})" if listed else "")
    value: Any = field.default
    if field.default_factory or value is None or value == ():
        return ""
    if isinstance(value, dict):
        return ", ".join(f"`{key}`" for key in value)
    written = value if isinstance(value, str) else dumps(value).decode()
    others = [choice for choice in get_args(field.annotation) if choice != value]
    choices = f" (or {', '.join(f'`{c}`' for c in others)})" if get_origin(field.annotation) is Literal else ""
    return f"`{written}`{choices}"
