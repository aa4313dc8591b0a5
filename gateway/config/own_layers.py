"""Imports the layers that a policy names in `use`, and checks their settings and the policy's `wording`."""

import re
import sys
from collections.abc import Mapping
from inspect import iscoroutinefunction
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args

from gateway.config.document import Place, YamlFile
from gateway.config.validation import unknown, validated
from policies.layers.base import Lasts, Layer
from policies.layers.registry import BUILT_IN, layers_of, overrides
from policies.schema.policy import Policy
from policies.schema.values import OwnLayer

_PLACEHOLDER = r"\{\w+\}"
_SOURCES = ("system", "tools")
"""A snapshot counts tokens under these names too."""


def check_layers(policies: Mapping[str, Policy], document: YamlFile, folder: Path) -> None:
    """Raises `ConfigError`. A module is imported once, so an edit to one needs a restart."""
    kinds = [kind for name in policies for kind in _kinds(policies[name], document, ("policies", name), folder)]
    # A policy may inherit the wording of a layer that it turns off, so the layers of all policies count.
    usual = {kind.block.tag: "" for kind in kinds if kind.block.tag}
    usual |= {name: sentence for kind in kinds for name, sentence in kind.sentences.items()}
    for name, policy in policies.items():
        _check_wording(policy.wording, usual, document, ("policies", name, "wording"))


def _check_wording(wording: Mapping[str, str], usual: Mapping[str, str], document: YamlFile, place: Place) -> None:
    for name, sentence in wording.items():
        if name not in usual:
            raise document.error(place, unknown("block or sentence", name, usual))
        known = re.findall(_PLACEHOLDER, usual[name])
        for placeholder in re.findall(_PLACEHOLDER, sentence):
            if known and placeholder not in known:
                raise document.error((*place, name), unknown("placeholder", placeholder, known))


def _kinds(policy: Policy, document: YamlFile, place: Place, folder: Path) -> list[type[Layer[Any]]]:
    """The classes of the built-in layers, and of the policy's own."""
    kinds = [kind for kind, _ in BUILT_IN.values()]
    for name, written in policy.layers.items():
        where = (*place, "layers", name)
        if name in (*BUILT_IN, *Policy.model_fields, *_SOURCES) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise document.error(where, "needs a name of its own, in small letters, digits and underscores")
        if written is None:
            continue
        kind = _imported(written, document, (*where, "use"), folder)
        if kind.block.tag in {other.block.tag for other in kinds if other is not kind} - {""}:
            raise document.error(
                (*where, "use"), f"another layer has the block <{kind.block.tag}>. Give it its own tag"
            )
        validated(kind.Settings, written.model_dump(exclude_unset=True), document, where)
        kinds.append(kind)
    try:
        made = layers_of(policy).all
    except Exception as error:
        raise document.error(
            (*place, "layers"), f"a layer could not be made: {type(error).__name__}: {error}"
        ) from None
    for layer in made:
        if not any(overrides(layer, method) for method in ("offer", "footer", "form")):
            problem = "sends nothing, since it has no method `offer(self, context)`"
            raise document.error((*place, "layers", layer.name, "use"), problem)
    return kinds


def _imported(written: OwnLayer, document: YamlFile, place: Place, folder: Path) -> type[Layer[Any]]:
    if str(folder) not in sys.path:
        # At the end, so that a file beside the config cannot hide a library.
        sys.path.append(str(folder))
    try:
        kind = resolve_name(written.use)
    except Exception as error:
        problem = f"cannot be imported ({type(error).__name__}: {error})"
        raise document.error(place, f"{problem}. {_remedy(written.use.partition(':')[0], folder)}") from None
    if not (isinstance(kind, type) and issubclass(kind, Layer) and issubclass(kind.Settings, Layer.Settings)):
        raise document.error(
            place, "must name a subclass of policies.layer.Layer, whose Settings extends Layer.Settings"
        )
    if kind.lasts not in get_args(Lasts):
        raise document.error(place, f"its `lasts` must be one of {', '.join(get_args(Lasts))}")
    if kind.appends and kind.lasts != "cut":
        raise document.error(place, 'its `appends` has no effect unless it also has `lasts = "cut"`')
    if not iscoroutinefunction(kind.gather) or iscoroutinefunction(kind.offer):
        raise document.error(place, "its `gather` must be an `async def`, and its `offer` a plain `def`")
    if not re.fullmatch(r"\w+", str(getattr(kind.block, "tag", ""))):
        raise document.error(place, 'needs a block with a tag, such as `block = Block("customer", "Our record:")`')
    return kind


def _remedy(module: str, folder: Path) -> str:
    if not (ours := folder / f"{module}.py").exists():
        return "Put the module beside the config, or install it"
    if module in sys.modules and getattr(sys.modules[module], "__file__", None) != str(ours):
        return f"Python has another module of that name, so rename {ours.name}"
    return f"Check {ours.name}"
