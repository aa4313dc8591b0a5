"""Resolves `extends`. A parent is checked before its children, so a mistake is reported where it was made."""

from functools import cache
from importlib.resources import files
from typing import Any

from gateway.config.document import YamlFile, parse
from gateway.config.validation import unknown, validated
from policies.schema.policy import Policy, merged

BUILT_IN = ("full", "window", "summary", "retrieval", "hybrid", "agent")


def resolve_policies(document: YamlFile) -> dict[str, Policy]:
    """The built-in policies and the document's. One that takes a built-in's name starts from that built-in."""
    written = document.values.get("policies", {})
    if not isinstance(written, dict):
        raise document.error(("policies",), "expected each policy's name, with its settings under it")
    values = {name: _preset(name) for name in BUILT_IN if name not in written}
    policies = {name: Policy.model_validate(settings) for name, settings in values.items()}

    def resolve(name: str, children: tuple[str, ...]) -> dict[str, Any]:
        if name in values:
            return values[name]
        place, own = ("policies", name), written[name]
        if not isinstance(own, dict):
            raise document.error(place, "expected `key: value` settings here")
        if not (name.isprintable() and name.strip()):
            raise document.error(place, "a policy's name must be printable")
        parent = own.get("extends", name if name in BUILT_IN else None)
        if parent is None or (parent == name and name in BUILT_IN):
            base = _preset(parent or "window")
        elif not isinstance(parent, str) or (parent not in written and parent not in BUILT_IN):
            raise document.error((*place, "extends"), unknown("policy", str(parent), {*BUILT_IN, *written} - {name}))
        elif parent in (*children, name):
            raise document.error((*place, "extends"), f"goes in a circle: {' → '.join((*children, name, parent))}")
        else:
            base = resolve(parent, (*children, name))
        values[name] = merged(base, own)
        policies[name] = validated(Policy, values[name], document, place)
        return values[name]

    for name in written:
        resolve(name, ())
    return policies


@cache
def _preset(name: str) -> dict[str, Any]:
    own = parse(name, (files("policies") / "presets" / f"{name}.yaml").read_text("utf-8"), {}).values
    return merged(_preset(own["extends"]), own) if "extends" in own else own
