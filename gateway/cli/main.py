"""The commands, and the one place where a user's mistake becomes a line instead of a traceback."""

import gc
import os
import sys
from collections.abc import Callable

import typer

from gateway.cli import configuring, data, debugging, kb, log, observing, serving, summary
from gateway.cli.terminal import say
from gateway.failure import Failure


def build() -> typer.Typer:
    app = typer.Typer(
        help="An OpenAI-compatible proxy that keeps long chats within a token budget and records what the model saw.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    commands: list[Callable[..., None]] = [
        *(serving.serve, serving.demo),
        *(configuring.init, configuring.check, configuring.schema),
        *(log.logs, log.show, log.sessions),
    ]
    for command in commands:
        app.command()(command)
    for group in (debugging, observing, data, kb):
        group.register(app)
    app.add_typer(summary.commands(), name="summary")
    return app


def main() -> None:
    # Importing makes many objects and no garbage, and most commands do little else.
    gc.set_threshold(500_000)
    try:
        build()()
    except Failure as failure:
        say(failure, style="red", error=True)
        sys.exit(1)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        # The interpreter would otherwise go through every object once more on its way out.
        gc.freeze()
