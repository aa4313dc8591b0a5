"""Imports the layers that a policy names in `use`, and checks their settings and the policy's `wording`."""

import re
import sys
from inspect import iscoroutinefunction
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args

from gateway.config.document import Place, YamlFile
from gateway.config.validation import unknown, validated
from policies.layers.base import Lasts, Layer
from policies.layers.registry import BUILT_IN, layers_of
from policies.schema.policy import Policy
from policies.schema.values import OwnLayer

_SOURCES = ("system", "tools")
"""A snapshot counts tokens under these names too."""


def check_layers(policy: Policy, document: YamlFile, place: Place, folder: Path) -> None:
    """Raises `ConfigError`. A module is imported once, so an edit to one needs a restart."""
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
    known = [name for kind in kinds for name in (kind.block.tag, *kind.sentences) if name]
    for name in policy.wording:
        if name not in known:
            raise document.error((*place, "wording"), unknown("block or sentence", name, dict.fromkeys(known)))
    try:
        layers_of(policy)
    except Exception as error:
        raise document.error(
            (*place, "layers"), f"a layer could not be made: {type(error).__name__}: {error}"
        ) from None


def _imported(written: OwnLayer, document: YamlFile, place: Place, folder: Path) -> type[Layer[Any]]:
    if str(folder) not in sys.path:
        # At the end, so that a file beside the config cannot hide a library.
        sys.path.append(str(folder))
    try:
        kind = resolve_name(written.use)
    except Exception as error:
        problem = f"cannot be imported ({type(error).__name__}: {error})"
        raise document.error(place, f"{problem}. Put the module beside the config, or install it") from None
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
