"""The commands, and the one place where a user's mistake becomes a line instead of a traceback."""

import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from gateway.cli.terminal import say
from gateway.core.errors import OperatorError
from gateway.core.logs import set_up_command_logging

_COMMANDS = {
    "run": ("run",),
    "serve": ("serve", "demo"),
    "config": ("init", "check", "schema"),
    "log": ("logs", "show", "sessions"),
    "why": ("why",),
    "preview": ("preview",),
    "replay": ("replay",),
    "evaluate": ("eval",),
    "tune": ("tune",),
    "stats": ("stats", "inspector"),
    "memories": ("memories",),
    "data": ("export", "import", "delete", "move", "backup", "compact"),
}
"""By module. Each is the function of that name, with an underscore after it where Python has taken the name."""

_GROUPS = ("kb", "summary")
"""Modules whose `commands` gives their subcommands."""


def build(wanted: str = "") -> typer.Typer:
    """If `wanted` names a command, no other is loaded: most take less time to run than all take to import."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_ctxmode)
    modules = {name: module for module, names in _COMMANDS.items() for name in names} | {name: name for name in _GROUPS}
    for name in [wanted] if wanted in modules else modules:
        module = vars(import_module(f"gateway.cli.{modules[name]}"))
        if name in _GROUPS:
            app.add_typer(module["commands"](), name=name)
        else:
            # All that follows the first word of `run`'s command is that command's, with or without a `--`.
            settings = {"allow_interspersed_args": name != "run"}
            app.command(name, context_settings=settings)(module.get(name) or module[f"{name}_"])
    return app


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"ctxmode {version('context-mode-gateway')}")
        raise typer.Exit


def _ctxmode(
    _: Annotated[
        bool, typer.Option("--version", callback=_say_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """An OpenAI-compatible proxy that keeps long chats within a token budget and records what the model saw."""


def main() -> None:
    # Importing makes many objects and no garbage, and most commands do little else. This saves a tenth of a start.
    gc.set_threshold(500_000)
    set_up_command_logging()
    try:
        build(*sys.argv[1:2])()
    except OperatorError as failure:
        say(failure, style="red", error=True)
        sys.exit(1)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        # The interpreter would otherwise go through every object once more on its way out.
        gc.freeze()
