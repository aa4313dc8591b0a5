"""`init`, `check` and `schema`."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import ConfigPath, source_of
from gateway.cli.terminal import say, say_json, say_table
from gateway.config.advice import advice_on, notes_on
from gateway.config.live import check_exposure
from gateway.config.loader import load
from gateway.config.source import DEFAULT_FILE
from gateway.core.errors import OperatorError


def init(
    config: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="Where to write it.")] = DEFAULT_FILE,
) -> None:
    """Write a commented config that works as it is."""
    try:
        with config.open("xb") as file:
            file.write((files("gateway.config") / "example.yaml").read_bytes())
    except OSError as error:
        raise OperatorError(f"{config}: {error.strerror}. Name another file with --config.") from None
    named = "" if config == DEFAULT_FILE else f" --config {config}"
    say(f"Wrote {config}. Set upstream.base_url in it, then run `ctxmode serve{named}`.")


def check(
    config: ConfigPath = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Check a config, and warn about what will hurt."""
    source = source_of(config)
    if source.path is None:
        raise OperatorError(
            "There is no config.yaml here. Name a file with --config, or write one with `ctxmode init`."
        )
    loaded = load(source)
    check_exposure(loaded, loaded.settings.server.host)
    router, warnings = loaded.router, advice_on(loaded)
    used = dict.fromkeys(
        [router.default, *(rule.use for rule in router.rules), *loaded.document.values.get("policies", ())]
    )
    say(f"{source.path} is valid (version {loaded.version}).\n", style="green")
    say_table(
        ("policy", "budget", "layers"),
        [
            (
                name + " (default)" * (name == router.default),
                f"{policy.budget:,}{'' if policy.has_ceiling else ' for history'}",
                ", ".join([*policy.layer_settings, *["recall_tool"] * bool(policy.recall_tool)]) or "none",
            )
            for name in used
            if (policy := router.policies[name])
        ],
    )
    for note in notes_on(loaded):
        say(f"\nnote: {note}")
    for warning in warnings:
        say(f"\nwarning: {warning}", style="yellow")
    if strict and warnings:
        raise typer.Exit(1)


def schema(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference page instead.")] = False,
) -> None:
    """Print the config's JSON Schema, for editors."""
    from gateway.config.reference import json_schema, reference_page

    if markdown:
        say(reference_page().rstrip("\n"))
    else:
        say_json(json_schema())
