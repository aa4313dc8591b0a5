"""`why`, `preview`, `replay` and `eval`."""

import typer

from gateway.cli.evaluate import evaluate
from gateway.cli.preview import preview
from gateway.cli.replay import replay
from gateway.cli.why import why


def register(app: typer.Typer) -> None:
    for name, command in (("why", why), ("preview", preview), ("replay", replay), ("eval", evaluate)):
        app.command(name)(command)
