"""`serve` and `demo`."""

import asyncio
import os
import sys
from typing import Annotated, Literal

import typer
from msgspec.structs import replace

from gateway.cli.options import Budget, ConfigPath, StoreUrl, source_of
from gateway.cli.terminal import say
from gateway.config.advice import advice_on
from gateway.config.live import is_loopback
from gateway.config.loader import Config, load
from gateway.server.listener import address_of, listen


def serve(
    config: ConfigPath = None,
    upstream: Annotated[str | None, typer.Option(metavar="URL", help="Such as http://127.0.0.1:8080/v1.")] = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="Default: 8000.")] = None,
    store: StoreUrl = None,
    budget: Budget = None,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="Processes to serve with.")] = 1,
    log_level: Annotated[Literal["info", "warning", "error"], typer.Option(help="`info` logs each request.")] = "info",
) -> None:
    """Run the gateway. It needs no config file."""
    # numpy's own threads would spin, at start and after each search by vectors, on the cores that serve requests.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    source = source_of(config, store, {"upstream.base_url": upstream, "server.host": host, "server.port": port})
    loaded = load(source := replace(source, budget=budget))
    with listen(loaded) as listener:
        from gateway.server.workers import Worker, run

        store_name, inspector = asyncio.run(_prepare_store(loaded, address_of(listener)))
        for warning in advice_on(loaded):
            say(f"warning: {warning}", style="yellow")
        say(f"Point your client at {address_of(listener)}/v1", style="bold")
        say(f"  Anthropic's clients take it without the /v1: ANTHROPIC_BASE_URL={address_of(listener)}")
        say(f"  upstream   {loaded.settings.upstream.base_url}")
        say(f"  config     {f'{source.path} (a saved edit applies at once)' if source.path else 'built in'}")
        say(f"  store      {store_name}")
        say(f"  inspector  {inspector}")
        if not run(Worker(source, log_level), loaded, listener, workers):
            raise typer.Exit(1)


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="If it is taken, any free one.")] = 8000,
    stay: Annotated[bool, typer.Option("--stay/--exit", help="Keep serving afterwards.")] = True,
) -> None:
    """Play a long support chat through the gateway, in front of a stand-in model. It needs no key or network."""
    from gateway.cli.demo.run import run_demo

    run_demo(port, stay=stay)


async def _prepare_store(config: Config, address: str) -> tuple[str, str]:
    """Migrates it before any worker starts, so that a fault is one plain line. Returns its name and the inspector's."""
    from gateway.inspector.link import last_address, link, note_address
    from gateway.store.store import open_store

    async with open_store(config.store) as store:
        last = await last_address(store.database)
        if last != address:
            await note_address(store.database, address)
    # Output that is not a terminal is likely a log. It gets the token only when new, and of no use from elsewhere.
    is_new = last is None and not config.settings.admin_token
    if sys.stdout.isatty() or (is_new and is_loopback(config.settings.server.host) and not config.settings.keys):
        return store.database.name, link(address, config.settings.admin_token or store.admin_token)
    return store.database.name, f"{address}/inspector (`ctxmode inspector` prints the link with its token)"
