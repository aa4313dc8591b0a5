"""`export`, `import`, `delete`, `move`, `backup` and `compact`."""

import asyncio
import getpass
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import AsJson, ConfigPath, SessionId, StoreUrl, Tenant, UserId, existing_store, source_of
from gateway.cli.terminal import say, say_json
from gateway.core.errors import OperatorError
from gateway.explain.findings import counted

if TYPE_CHECKING:
    from gateway.store.store import Store

Replace = Annotated[bool, typer.Option("--replace", help="Overwrite a session that is already there.")]


def export(
    session: SessionId = None,
    user: UserId = None,
    tenant: Tenant = None,
    everything: Annotated[bool, typer.Option("--all", help="Every tenant's.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: stdout.")] = None,
    config: ConfigPath = None,
    store: StoreUrl = None,
) -> None:
    """Write out a session's, a user's or a tenant's data, for `import`."""
    from gateway.data import archive_export
    from gateway.data.files import new_private_file
    from gateway.data.scope import Scope, find_scope

    if everything == any(name is not None for name in (session, user, tenant)):
        raise OperatorError("Say what to export: either --all, or any of --session, --user and --tenant.")
    if output is None and sys.stdout.isatty():
        raise OperatorError("An export is not for a terminal. Name a file with --output, or use a pipe.")

    async def run(file: IO[bytes]) -> archive_export.Exported:
        async with existing_store(config, store) as opened:
            database = opened.database
            scope = Scope() if everything else await find_scope(database, tenant=tenant, user=user, session=session)
            return await archive_export.export(opened, scope, file)

    with ExitStack() as stack:
        path = stack.enter_context(new_private_file(output)) if output else None
        done = asyncio.run(run(stack.enter_context(path.open("wb")) if path else sys.stdout.buffer))
    say(f"Exported {_amounts(done.sessions, done.pins)}.", error=output is None)


def import_(
    file: Annotated[Path, typer.Argument(help="From `export`, or - for stdin.")],
    replace: Replace = False,
    config: ConfigPath = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Read an export into the store, which is made if there is none."""
    from gateway.data.archive import read_header
    from gateway.data.archive_import import Imported, import_archive
    from gateway.store.store import open_store

    async def run(archive: IO[bytes]) -> Imported:
        async with open_store(source_of(config, store).store_url()) as opened:
            return await import_archive(opened, archive, replacing=replace)

    with _rereadable(file) as archive:
        read_header(archive)
        done = asyncio.run(run(archive))
    if as_json:
        return say_json(done)
    say(f"Imported {_amounts(done.sessions, done.pins)}.{_skipped(done.skipped)}")
    for name in done.unreachable_tenants:
        say(f"No key leads to {name} in this store. Give it to one with: ctxmode move --from {name}", style="yellow")
    return None


def delete(
    session: SessionId = None,
    user: UserId = None,
    tenant: Tenant = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="On a terminal, do not ask first.")] = False,
    config: ConfigPath = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Delete a session's, a user's or a tenant's data, from the store and from every replica's memory."""
    from gateway.config.providers import load_providers
    from gateway.data import deletion, reserve
    from gateway.data.scope import Scope, find_scope

    async def find() -> Scope:
        async with existing_store(config, store) as opened:
            return await find_scope(opened.database, tenant=tenant, user=user, session=session)

    async def run(scope: Scope) -> deletion.Deleted:
        async with existing_store(config, store) as opened:
            return await deletion.delete(opened.database, scope, load_providers(source_of(config, store, keyless=True)))

    if (url := source_of(config, store).store_url()).startswith("sqlite:///"):
        reserve.release_if_full(Path(url.removeprefix("sqlite:///")))
    scope = asyncio.run(find())
    if sys.stdin.isatty() and not yes:
        what = f"session {session!r}" if session else f"user {user!r}" if user else f"tenant {tenant!r}"
        typer.confirm(f"Delete all data of the {what}, for good?", abort=True, err=True)
    done = asyncio.run(run(scope))
    if as_json:
        say_json(done)
    else:
        say(f"Deleted {_amounts(done.sessions, done.pins)}. {done.remains}".strip())


def move(
    source: Annotated[str | None, typer.Option("--from", metavar="TENANT", help="Left out: asks for its key.")] = None,
    target: Annotated[str | None, typer.Option("--to", metavar="TENANT", help="Left out: asks for its key.")] = None,
    session: SessionId = None,
    user: UserId = None,
    replace: Replace = False,
    config: ConfigPath = None,
    store: StoreUrl = None,
) -> None:
    """Give a tenant's sessions to another, as after rotating a passed-through key. Keys are read from stdin."""
    from gateway.core.credentials import tenant_for_credential
    from gateway.data import tenant_move
    from gateway.data.scope import find_scope

    keys = [None if name else _read_key(which) for name, which in ((source, "old"), (target, "new"))]

    async def run() -> None:
        async with existing_store(config, store) as opened:
            old, new = (tenant_for_credential(key or "", opened.tenant_secret) for key in keys)
            scope = await find_scope(opened.database, tenant=source or old, user=user, session=session)
            if target and not await _is_tenant(target, opened, config):
                raise OperatorError(
                    "--to takes a tenant's name, and there is no such tenant. To give a key, leave it out."
                )
            done = await tenant_move.move(opened.database, scope, target or new, replacing=replace)
            say(f"Moved {_amounts(done.sessions, done.pins)} to {target or new}.{_skipped(done.skipped)}")

    asyncio.run(run())


def backup(
    file: Annotated[Path, typer.Argument(help="A new file. It is a store like any other.")],
    config: ConfigPath = None,
    store: StoreUrl = None,
) -> None:
    """Copy a SQLite store, while the gateway runs."""
    from gateway.data.backup import back_up

    asyncio.run(back_up(source_of(config, store).store_url(), file))
    say(f"Backed up to {file} ({file.stat().st_size / 2**20:,.1f} MB).")


def compact(config: ConfigPath = None, store: StoreUrl = None) -> None:
    """Rewrite a SQLite store without its unused space, and so without any trace of what was deleted. Writes wait."""
    from gateway.store import scrub

    async def run() -> None:
        async with existing_store(config, store) as opened:
            if not opened.database.is_sqlite:
                raise OperatorError("PostgreSQL has its own command for this: VACUUM FULL.")
            if problem := await scrub.compact(opened.database):
                raise OperatorError(problem)
            say(f"Rewrote {opened.database.name}.")

    asyncio.run(run())


@contextmanager
def _rereadable(path: Path) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        try:
            file: IO[bytes] = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            if not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise OperatorError(f"cannot read {path}: {error.strerror}.") from None
        yield file


def _read_key(which: str) -> str:
    """Never from the command line, which other users and the shell's history can see."""
    if key := (getpass.getpass(f"The {which} key: ") if sys.stdin.isatty() else sys.stdin.readline()).strip():
        return key
    raise OperatorError(
        f"The {which} key is missing. Give one key a line on stdin, or name tenants with --from and --to."
    )


async def _is_tenant(name: str, store: "Store", config: Path | None) -> bool:
    """Anything else may be a key, given by mistake, and must be neither stored nor repeated."""
    from gateway.config.loader import load
    from gateway.snapshots.queries import SessionFilter, recent_sessions

    return bool(
        re.fullmatch("key-[0-9a-f]{24}", name)
        or (name.isprintable() and await recent_sessions(store.database, SessionFilter(tenant=name), 1))
        or name in load(source_of(config)).settings.keys
    )


def _amounts(sessions: int, pins: int) -> str:
    return f"{counted(sessions, 'session')} and {counted(pins, 'pin')}"


def _skipped(count: int) -> str:
    return f" Skipped {count:,} already there; --replace overwrites them." if count else ""
