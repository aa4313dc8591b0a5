"""`summary show`, `summary strike` and `summary rebuild`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from gateway.cli.options import AsJson, ConfigPath, StoreUrl, source_of
from gateway.cli.terminal import one_line, say, say_json, say_table
from gateway.config.live import LiveConfig

if TYPE_CHECKING:
    from gateway.data.summaries import SessionSummary
    from policies.thread.checkpoint import Entry

Session = Annotated[str, typer.Argument(help="A session's id or key.")]


def commands() -> typer.Typer:
    app = typer.Typer(help="Read or correct a session's summary.", no_args_is_help=True, rich_markup_mode=None)
    for command in (show, strike, rebuild):
        app.command()(command)
    return app


def show(session: Session, config: ConfigPath = None, store: StoreUrl = None, as_json: AsJson = False) -> None:
    """List what the transcript, the summary and the profile have of a session, each entry with its key."""

    async def run() -> None:
        async with _opened(session, config, store) as summary:
            if as_json:
                say_json([{"key": entry.key, **msgspec.to_builtins(entry)} for entry in await summary.entries()])
            else:
                await _say_entries(summary)

    asyncio.run(run())


def strike(
    session: Session,
    key: Annotated[str, typer.Argument(help="The entry's key, from `summary show`.")],
    config: ConfigPath = None,
    store: StoreUrl = None,
) -> None:
    """Take an entry out of the summary, the transcript and the profile, for good. The stored message stays."""

    async def run() -> None:
        async with _opened(session, config, store) as summary:
            say(f"Struck: {one_line((await summary.strike(key)).text, 200)}")

    asyncio.run(run())


def rebuild(
    session: Session,
    config: ConfigPath = None,
    store: StoreUrl = None,
    upstream: Annotated[str | None, typer.Option(metavar="URL", help="As given to `serve`.")] = None,
) -> None:
    """Make the summary again from the original messages. Struck entries stay out."""

    async def run() -> None:
        async with _opened(session, config, store, upstream) as summary:
            # With neither, the upstream would be the default one, which this session may never have been sent to.
            known = bool(upstream or summary.runtime.config.source.path)
            if problem := await summary.rebuild(with_model=known):
                say(
                    f"The model has not finished: {problem}. It goes on after the session's next request.",
                    style="yellow",
                )
            await _say_entries(summary)

    asyncio.run(run())


@asynccontextmanager
async def _opened(
    session: str, config: Path | None, store: str | None, upstream: str | None = None
) -> AsyncIterator["SessionSummary"]:
    from gateway.data.summaries import summary_of
    from gateway.pipeline.runtime import open_runtime
    from gateway.snapshots.queries import SessionFilter

    source = source_of(config, store, {"upstream.base_url": upstream})
    async with open_runtime(LiveConfig(source), create=False) as runtime:
        yield await summary_of(runtime, SessionFilter(session))


async def _say_entries(summary: "SessionSummary") -> None:
    if entries := await summary.entries():
        rows = [(e.key, e.position + 1, e.by, e.field, _shown(e)) for e in entries]
        say_table(("key", "message", "by", "field", "text"), rows)
    elif summary.policy.summary is None:
        say(f"The policy {summary.policy_name} keeps no summary.")
    else:
        say("The summary is empty." if summary.cut else "Nothing has left the window yet, so there is no summary.")


def _shown(entry: "Entry") -> str:
    """For a message of the transcript, `quote` is what remains of it."""
    text = entry.quote if entry.field == "transcript" else entry.text
    return one_line(f"{entry.name}: {text}" if entry.name else text, 400)
