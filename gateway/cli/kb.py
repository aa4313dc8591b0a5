"""`kb add`, `kb list`, `kb search`, `kb embed` and `kb remove`."""

import asyncio
import textwrap
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import AsJson, ConfigPath, StoreUrl, existing_store, source_of
from gateway.cli.terminal import progress_bar, say, say_json, say_table, when
from gateway.config.loader import Config, load
from gateway.core.errors import OperatorError
from policies.schema import units

if TYPE_CHECKING:
    from gateway.knowledge.ingest import Report
    from gateway.knowledge.lookup import Lookup
    from gateway.search_models.client import Models

Collection = Annotated[str, typer.Option("--collection", metavar="NAME", help="As policies name it.")]
Collections = Annotated[
    list[str] | None,
    typer.Option("--collection", metavar="NAME", help="May be repeated. Default: the policy's, or all."),
]
PolicyName = Annotated[
    str | None, typer.Option("--policy", metavar="NAME", help="Whose options to use. Default: the first that fits.")
]
_SKIPPED_NAMED = 10


def commands() -> typer.Typer:
    app = typer.Typer(help="Keep the documents that policies search.", no_args_is_help=True, rich_markup_mode=None)
    for command in (add, list_, search, embed, remove):
        app.command(command.__name__.rstrip("_"))(command)
    return app


def add(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    collection: Collection,
    alias: Annotated[str | None, typer.Option("--as", metavar="NAME", help="Cite PATH under this name.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of text files. Default: UTF-8.")] = None,
    max_size: Annotated[str, typer.Option(metavar="SIZE", help="The largest file to read.")] = "50MB",
    embed: Annotated[bool, typer.Option(help="Make the vectors too, if a policy searches by meaning.")] = True,
    config: ConfigPath = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Add files. For a folder that was added before: update what changed, and remove what is gone."""
    from gateway.core.bundled import load_counter
    from gateway.knowledge.catalogue import Catalogue, checked_collection
    from gateway.knowledge.folders import add_paths
    from gateway.knowledge.formats import KINDS, encoding_named
    from gateway.knowledge.ingest import Ingest
    from gateway.store.store import open_store

    if alias is not None and len(paths) > 1:
        raise OperatorError("--as names one file or folder. Add the others separately.")
    name, codec, largest = checked_collection(collection), encoding_named(encoding), _size(max_size)

    async def run() -> "Report":
        async with open_store(source_of(config, store).store_url()) as opened:
            catalogue = Catalogue(opened.database)
            adding = Ingest(catalogue, name, await catalogue.entries(name), load_counter(), codec, largest)
            with progress_bar("Indexing") as progress:
                await add_paths(adding, paths, alias, progress)
            return adding.report

    report = asyncio.run(run())
    say_json(report) if as_json else _say_report(name, report)
    if embed and (report.added or report.updated):
        _embed_added(name, config, store, quiet=as_json)
    if report.failed:
        raise typer.Exit(1)
    if not (report.added or report.updated or report.unchanged or report.removed):
        raise OperatorError(f"there was no document to add. A file must be {KINDS}.")


def list_(
    collection: Annotated[str | None, typer.Option(metavar="NAME", help="List its documents.")] = None,
    config: ConfigPath = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """List the collections, or the documents of one."""
    from gateway.knowledge.catalogue import Catalogue

    async def run() -> None:
        async with existing_store(config, store) as opened:
            catalogue = Catalogue(opened.database)
            if collection is None:
                rows = await catalogue.collections()
                heads = ("collection", "documents", "passages", "bytes")
                return say_json(rows) if as_json else _table(heads, [list(row.values()) for row in rows])
            await catalogue.require(collection)
            entries = list((await catalogue.entries(collection)).values())
            cells = [[e.name, e.pages or None, e.passages, e.bytes, when(e.added_at)] for e in entries]
            return say_json(entries) if as_json else _table(("document", "pages", "passages", "bytes", "added"), cells)

    asyncio.run(run())


def search(
    question: Annotated[list[str], typer.Argument(metavar="QUESTION")],
    collection: Collections = None,
    policy: PolicyName = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many passages to show.")] = 5,
    config: ConfigPath = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Show the passages that a question finds, with their scores."""
    from gateway.knowledge import operator_search

    async def run() -> None:
        async with _searching(config, store) as (lookup, models, loaded):
            found = await operator_search.search(
                lookup, models, loaded, " ".join(question), collection or [], policy, limit
            )
        if as_json:
            return say_json(found)
        for hit in found["hits"]:
            weak = "" if hit["relevant"] else "  (too weak to be sent)"
            say(f"{hit['score']:.2f}  {hit['collection']}: {hit['source']}{weak}", style="dim" if weak else "bold")
            say(textwrap.indent(hit["text"], "      ") + "\n")
        return say("\n".join(f"{note[0].upper()}{note[1:]}." for note in found["notes"]))

    asyncio.run(run())


def embed(
    collection: Collections = None, policy: PolicyName = None, config: ConfigPath = None, store: StoreUrl = None
) -> None:
    """Make the missing vectors now. A running gateway does this by itself."""
    from gateway.knowledge import operator_search

    async def run() -> None:
        async with _searching(config, store) as (lookup, _, loaded):
            with progress_bar("Embedding") as progress:
                done = await operator_search.embed(lookup, loaded, collection or [], policy, progress)
        say(f"All {done:,} passages have vectors.")

    asyncio.run(run())


def remove(
    collection: Collection,
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME...", help="Documents or folders.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Remove the whole collection.")] = False,
    config: ConfigPath = None,
    store: StoreUrl = None,
) -> None:
    """Remove documents, as `kb list` names them, with their vectors. The files stay."""
    from gateway.knowledge.catalogue import Catalogue

    if bool(names) == everything:
        raise OperatorError("name the documents or folders to remove, or give --all for the whole collection.")

    async def run() -> int:
        async with existing_store(config, store) as opened:
            catalogue = Catalogue(opened.database)
            return await (catalogue.remove_named(collection, names) if names else catalogue.drop(collection))

    say(f"{collection}: {asyncio.run(run()):,} removed.")


def _embed_added(collection: str, config: Path | None, store: str | None, *, quiet: bool) -> None:
    """The documents are in, whatever happens here. A running gateway makes the vectors that are missing."""
    from gateway.knowledge import operator_search

    async def run() -> str:
        async with _searching(config, store) as (lookup, _, loaded):
            policy, settings = await operator_search.settings_for(lookup, loaded, [collection], None, embedding=True)
            if settings.embeddings is None:
                where = f"policy {policy}" if policy else "a policy"
                setting = f"knowledge: {{collections: [{collection}], embeddings: {{}}}}"
                return f"To find passages by meaning as well as by words, give {where} `{setting}`."
            with progress_bar("Embedding") as progress:
                done = await operator_search.embed(lookup, loaded, [collection], policy, progress)
            return f"All {done:,} passages have vectors."

    try:
        said = asyncio.run(run())
    except OperatorError as error:
        return say(
            f"warning: no vectors were made: {error} `ctxmode kb embed` tries again.", style="yellow", error=True
        )
    return None if quiet else say(said)


def _size(written: str) -> int:
    with suppress(ValueError):
        if size := int(units.size(written)):
            return size
    raise OperatorError(f'--max-size: "{written}" is not a size, such as 200MB.')


def _table(heads: tuple[str, ...], rows: Sequence[Sequence[object]]) -> None:
    say_table(heads, rows) if rows else say("There are no documents. Add some with `ctxmode kb add`.")


def _say_report(collection: str, report: "Report") -> None:
    for name, cause in list(report.skipped.items())[:_SKIPPED_NAMED]:
        say(f"skipped: {name} {cause}.", style="dim")
    if len(report.skipped) > _SKIPPED_NAMED:
        say(f"skipped: {len(report.skipped) - _SKIPPED_NAMED:,} more. --json lists them.", style="dim")
    for label, style, causes in (("warning", "yellow", report.warnings), ("failed", "red", report.failed)):
        for name, cause in causes.items():
            say(f"{label}: {name} {cause}.", style=style, error=True)
    fates = ("added", "updated", "unchanged", "removed", "skipped", "failed")
    counts = [f"{len(names):,} {fate}" for fate in fates if (names := getattr(report, fate))]
    say(f"{collection}: {', '.join(counts) or 'no files'}.")


@asynccontextmanager
async def _searching(config: Path | None, store: str | None) -> AsyncIterator[tuple["Lookup", "Models", Config]]:
    from gateway.knowledge.lookup import Lookup
    from gateway.search_models.client import Models
    from gateway.upstreams.pool import Upstreams

    loaded = load(source_of(config, store))
    async with AsyncExitStack() as stack:
        opened, upstreams = await stack.enter_async_context(existing_store(config, store)), Upstreams()
        lookup = Lookup(opened, models := Models(upstreams))
        for part in (upstreams, models, lookup):
            stack.push_async_callback(part.close)
        yield lookup, models, loaded
