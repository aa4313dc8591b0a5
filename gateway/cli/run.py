"""`run`: a gateway that lasts as long as one command."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from gateway.cli.launch import process
from gateway.cli.launch.clients import pointed
from gateway.cli.options import Budget, StoreUrl, source_of
from gateway.cli.stats_view import receipt_line
from gateway.cli.terminal import say
from gateway.config.loader import Config, load
from gateway.config.source import Source, find_file
from gateway.core.errors import OperatorError
from gateway.inspector.link import last_address, note_address
from gateway.server.entrances import Entrances
from gateway.server.listener import address_of, is_vacant, listen
from gateway.stats.backlog import Place
from gateway.stats.receipt import end_of_log, receipt
from gateway.store.store import open_store


def run(
    words: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="Such as `claude`, or `python app.py`.")],
    config: Annotated[
        Path | None, typer.Option("--config", "-c", metavar="FILE", help="Default: $CTXMODE_CONFIG, or none.")
    ] = None,
    store: StoreUrl = None,
    budget: Budget = None,
) -> None:
    """Run a command, such as claude or codex, with a gateway in front of its provider. It needs no config file."""
    overrides = source_of(None, store, {"server.host": "127.0.0.1", "server.port": 0}).overrides
    # A config.yaml in the command's folder is likely the project's own, and must not decide where a key is sent.
    source = Source(find_file(config, here=False), overrides, budget=budget)
    loaded, log = load(source), platformdirs.user_log_path("ctxmode", appauthor=False) / "run.log"
    with listen(loaded) as listener:
        listener.set_inheritable(False)
        entrances = Entrances(address_of(listener))
        start = asyncio.run(_prepare_store(loaded, entrances.address))
        command = pointed(words, os.environ, Path.cwd(), entrances.open)
        for warning in command.warnings:
            say(f"ctxmode: {warning}", style="yellow", error=True)
        # Its first request waits at the socket while the gateway starts.
        child = process.start(command)
        with process.output_to(log):
            status, served = _serve(source, loaded, listener, entrances, child.wait)
    line = asyncio.run(_last_line(loaded, start, entrances)) if served else f"the gateway failed. {log} says why."
    with suppress(OSError):
        say(f"ctxmode: {line}", error=True)
    process.exit_as(status)


def _serve(
    source: Source, config: Config, listener: socket.socket, entrances: Entrances, until: Callable[[], int]
) -> tuple[int, bool]:
    """Returns what `until` gave, and whether the gateway served for all that time."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from gateway.server.workers import Worker, in_background

    with in_background(Worker(source, "warning", entrances), config, listener) as is_serving:
        return until(), is_serving()


async def _prepare_store(config: Config, address: str) -> Place:
    """A fault in it is reported before the command takes the terminal. Returns where its log ends."""
    async with open_store(config.store) as store:
        # The inspector's link keeps leading to a gateway that is already running.
        last = await last_address(store.database)
        if last is None or is_vacant(last):
            await note_address(store.database, address)
        return await end_of_log(store.database)


async def _last_line(config: Config, start: Place, entrances: Entrances) -> str:
    addresses = (entrance.base_url for entrance in entrances.by_name.values())
    upstreams = [config.settings, *map(config.settings.for_one_user, filter(None, addresses))]
    try:
        async with open_store(config.store, create=False) as store:
            return receipt_line(await receipt(store.database, start, entrances.snapshots, upstreams))
    except OperatorError as failure:
        return f"nothing could be counted: {failure}"
