"""Options that many commands share."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.config.source import Source, find_file

if TYPE_CHECKING:
    from gateway.store.store import Store

ConfigPath = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="Default: $CTXMODE_CONFIG, or config.yaml if it is here."),
]
StoreUrl = Annotated[str | None, typer.Option("--store", metavar="URL", help="Instead of the config's store.")]
Budget = Annotated[str | None, typer.Option(metavar="TOKENS", help="Instead of each policy's own, such as 8k.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SessionId = Annotated[str | None, typer.Option("--session", "-s", metavar="ID", help="A session's id or key.")]
UserId = Annotated[str | None, typer.Option("--user", metavar="ID", help="Only this X-User-Id's.")]
Tenant = Annotated[str | None, typer.Option("--tenant", metavar="NAME", help="Only this tenant's.")]


def source_of(
    config: Path | None, store: str | None = None, overrides: Mapping[str, Any] | None = None, *, keyless: bool = False
) -> Source:
    """A store that is given as a path, or as a relative URL, is relative to where the command is run."""
    if store is not None and not store.startswith("postgres"):
        store = f"sqlite:///{Path(store.removeprefix('sqlite:///')).expanduser().absolute()}"
    given = {"store": store, **(overrides or {})}
    return Source(find_file(config), {name: value for name, value in given.items() if value is not None}, keyless)


@asynccontextmanager
async def existing_store(config: Path | None, store: str | None) -> AsyncIterator["Store"]:
    """Reading the log needs no key, so variables that only the server needs may be unset."""
    from gateway.store.store import open_store

    async with open_store(source_of(config, store).store_url(), create=False) as opened:
        yield opened
