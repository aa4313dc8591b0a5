"""`logs`, `show` and `sessions`."""

import asyncio
from contextlib import suppress
from typing import Annotated

import typer

from gateway.cli.options import AsJson, ConfigPath, SessionId, StoreUrl, Tenant, UserId, existing_store
from gateway.cli.snapshot_view import say_snapshot, session_name
from gateway.cli.terminal import say, say_json, say_table, when
from gateway.core.errors import OperatorError
from policies.text.jsontext import Json

Limit = Annotated[int, typer.Option("--limit", "-n", min=1, max=10**9, metavar="N", help="How many of the newest.")]

_HEADS = ("time", "snapshot", "session", "turn", "policy", "model", "history", "sent", "cached", "outcome")
_QUIET_FLAGS = ("window_unknown", "summary_behind", "cache_")
_OVERLAP = 200
"""Replicas commit out of order, so following looks this far behind the newest snapshot that it has seen."""


def logs(
    config: ConfigPath = None,
    store: StoreUrl = None,
    session: SessionId = None,
    user: UserId = None,
    tenant: Tenant = None,
    policy: Annotated[str | None, typer.Option(metavar="NAME", help="Only requests under this policy.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only requests that failed.")] = False,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only the last 30m, 24h or 7d, say.")] = None,
    limit: Limit = 20,
    sample: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, metavar="N", help="Export N random requests whole, as JSON Lines, for grading."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new ones.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List the newest requests: tokens in the whole history, tokens sent, and how each ended."""
    from gateway.snapshots.queries import SessionFilter, period_start, recent_snapshots, sampled_snapshots

    if sample and follow:
        raise OperatorError("--sample is drawn once, so it does not go with --follow.")
    which, start = SessionFilter(session, tenant, user), period_start(since or "all")

    async def export(size: int) -> None:
        from gateway.snapshots.snapshot import load_snapshot

        async with existing_store(config, store) as opened:
            rows = await sampled_snapshots(opened.database, which, size, policy=policy, failed=failed, start=start)
            for row in rows:
                say_json((await load_snapshot(opened, row)).as_json(), indent=None)
            if len(rows) < size:
                say(f"That is all: {opened.database.name} has {len(rows):,} of those.", error=True)

    async def run() -> None:
        widths = None
        async with existing_store(config, store) as opened:
            found = await recent_snapshots(opened.database, which, limit, policy=policy, failed=failed, start=start)
            if not found and not as_json:
                hint = " `ctxmode stats --since all` names the policies that have any." * bool(policy)
                say(f"No such requests in {opened.database.name} yet.{hint}", error=True)
            floor, seen = found[0]["seq"] - 1 if found else 0, set[int]()
            while True:
                new = [row for row in found if row["seq"] not in seen]
                if as_json:
                    for row in new:
                        say_json(row, indent=None)
                elif new:
                    widths = say_table(_HEADS, map(_log_line, new), widths)
                if not follow:
                    return
                seen = {row["seq"] for row in found}
                floor = max(floor, max(seen, default=0) - _OVERLAP)
                await asyncio.sleep(0.3)
                found = await recent_snapshots(
                    opened.database, which, 10_000, after=floor, policy=policy, failed=failed, start=start
                )

    with suppress(KeyboardInterrupt):
        asyncio.run(export(sample) if sample else run())


def show(
    snapshot: Annotated[str | None, typer.Argument(help="Its id, or the start of it. Default: the newest.")] = None,
    config: ConfigPath = None,
    store: StoreUrl = None,
    session: SessionId = None,
    user: UserId = None,
    tenant: Tenant = None,
    full: Annotated[bool, typer.Option("--full", help="Print every message whole.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what the model saw in one request, what it did not, and why."""
    from gateway.snapshots.queries import SessionFilter, find_snapshot, newest_snapshot
    from gateway.snapshots.snapshot import load_snapshot

    which = SessionFilter(session, tenant, user)
    if snapshot is not None and which != SessionFilter():
        raise OperatorError("Give either a snapshot's id, or --session, --user or --tenant for the newest of theirs.")

    async def run() -> Json:
        async with existing_store(config, store) as opened:
            database = opened.database
            row = await (
                find_snapshot(database, snapshot) if which == SessionFilter() else newest_snapshot(database, which)
            )
            return (await load_snapshot(opened, row)).as_json()

    if as_json:
        say_json(asyncio.run(run()))
    else:
        say_snapshot(asyncio.run(run()), full=full)


def sessions(
    config: ConfigPath = None,
    store: StoreUrl = None,
    session: SessionId = None,
    user: UserId = None,
    tenant: Tenant = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List the sessions that were last active."""
    from gateway.snapshots.queries import SessionFilter, recent_sessions

    async def run() -> list[Json]:
        async with existing_store(config, store) as opened:
            return await recent_sessions(opened.database, SessionFilter(session, tenant, user), limit)

    found = asyncio.run(run())
    if as_json:
        say_json(found)
    elif not found:
        say("No such sessions yet.", error=True)
    else:
        columns = ("user_id", "tenant", "requests", "messages", "policy", "api", "key")
        rows = [
            (when(s["updated_at"]), session_name(s), *(s[name] if s[name] != "" else None for name in columns))
            for s in found
        ]
        say_table(("last active", "session", "user", "tenant", "requests", "messages", "policy", "api", "key"), rows)


def _log_line(row: Json) -> tuple[object, ...]:
    outcome = row["outcome"] if row["status"] in (0, 200) else f"{row['outcome']} {row['status']}"
    flags = [flag for flag in row["flags"] if not flag.startswith(_QUIET_FLAGS)]
    names = (when(row["at"]), row["id"], session_name(row), row["turn"], row["policy"], row["model"])
    return *names, row["tokens_history"], row["tokens_sent"], row["cached_tokens"], ", ".join([outcome, *flags])
