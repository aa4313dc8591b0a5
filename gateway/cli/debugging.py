"""`why`, `preview`, `replay` and `eval`."""

import typer

from gateway.cli.why import why


def register(app: typer.Typer) -> None:
    app.command()(why)
