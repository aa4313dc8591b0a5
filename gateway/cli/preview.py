"""`preview`."""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from gateway.cli import trials
from gateway.cli.options import AsJson, ConfigPath, SessionId, StoreUrl, Tenant, UserId
from gateway.cli.snapshot_view import say_snapshot
from gateway.cli.terminal import say_json
from gateway.core.errors import OperatorError
from gateway.core.logs import set_up_command_logging
from policies.text.jsontext import Json, dumps

if TYPE_CHECKING:
    from gateway.core.identity import Identity
    from gateway.evaluation.sandbox import Bench
    from gateway.snapshots.queries import SessionFilter
    from gateway.snapshots.snapshot import Snapshot


def preview(
    file: Annotated[Path | None, typer.Argument(help="A request's JSON body; - for standard input.")] = None,
    message: Annotated[str | None, typer.Option("--message", "-m", metavar="TEXT", help="The next message.")] = None,
    config: ConfigPath = None,
    store: StoreUrl = None,
    session: SessionId = None,
    user: UserId = None,
    tenant: Tenant = None,
    policy: Annotated[str | None, typer.Option("--policy", "-p", metavar="NAME", help="Default: as routed.")] = None,
    budget: trials.Budget = None,
    model: trials.Model = None,
    header: trials.Headers = None,
    api: trials.Api = None,
    full: Annotated[bool, typer.Option("--full", help="Print every message whole.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what the model would be sent for a request. It calls no model and changes nothing."""
    from gateway.core.api_errors import APIError
    from gateway.core.bodies import json_object
    from gateway.evaluation.files import read_text
    from gateway.evaluation.recorded import chosen_policy, routed_on
    from gateway.evaluation.sandbox import open_bench
    from gateway.explain.preview import preview as planned
    from gateway.sessions.chains import with_previous
    from gateway.sessions.request import as_received, parse_request
    from gateway.snapshots.queries import SessionFilter
    from gateway.upstreams.paths import APIPath
    from policies.dialects.base import InvalidRequest
    from policies.dialects.known import DIALECTS, dialect_written_in

    if (file is None) == (message is None):
        raise OperatorError("Give a request as a file, or the next message with --message.")
    set_up_command_logging(tracebacks=True)
    loaded = trials.trial_config(config, store, budget)
    chosen = trials.chosen_policies([policy] if policy else None, loaded)[0]
    caller = trials.caller_of(loaded, header, tenant, model)
    data = sys.stdin.buffer.read() if str(file) == "-" else read_text(file).encode() if file else b""

    stored = not loaded.store.startswith("sqlite") or Path(loaded.store.removeprefix("sqlite:///")).exists()

    async def run() -> Json:
        async with open_bench(loaded, real_store=stored or session is not None, real_chats=True) as bench:
            who, last = await _continued(bench, SessionFilter(session, tenant, user)) if session else (None, None)
            resends = last is not None and (last.detail.history == "client" or last.continues_reply)
            body = json_object(data) if file else {}
            dialect = DIALECTS[api] if api else last.dialect if last else dialect_written_in(body)
            if not file:
                held = [*last.system, *last.thread, *last.reply] if last and resends else []
                following = dialect.messages.arranged([*held, dialect.messages.new("user", message or "")])
                body = dialect.requests.with_messages(last.whole if last else {}, following)
            body = dialect.requests.with_options(body, model=model)
            routed = as_received(routed_on(last)) if last else {}
            request = parse_request(
                dumps(body), routed | dict(caller.headers), caller.tenant, loaded, APIPath.of(dialect)
            )
            who = who or replace(request.identity, user=user or request.identity.user)
            history = request.history if file else "client" if resends else "gateway"
            asked_for = chosen or request.policy or (chosen_policy(last, loaded) if last else None)
            request = replace(request, identity=who, policy=asked_for, history=history)
            request = await with_previous(bench.store, request)
            plan = await planned(bench.store, bench.limits, bench.searcher, bench.count, request)
            if last and resends and not file:
                plan = replace(plan, detail=replace(plan.detail, history_rule=last.detail.history_rule))
            return plan.as_json()

    try:
        snapshot = asyncio.run(run())
    except (APIError, InvalidRequest) as error:
        raise OperatorError(f"{file or 'The request'}: {error}") from None
    if as_json:
        say_json(snapshot)
    else:
        say_snapshot(snapshot, full=full)


async def _continued(bench: "Bench", which: "SessionFilter") -> tuple["Identity", "Snapshot | None"]:
    """A recorded session's identity, and its last request that was answered."""
    from gateway.core.identity import Identity
    from gateway.snapshots.queries import find_snapshot, one_session, recent_snapshots
    from gateway.snapshots.snapshot import load_snapshot
    from policies.planner.budget import ModelLimit

    database = bench.store.database
    session = await one_session(database, which)
    recent = await recent_snapshots(database, replace(which, session=session["key"]), 50)
    if not (answered := [row for row in recent if row["outcome"] == "ok" and "side_request" not in row["flags"]]):
        return Identity.of_row(session), None
    last = await load_snapshot(bench.store, await find_snapshot(database, answered[-1]["id"]))
    bench.limits.recorded[last.row["model"]] = ModelLimit(last.detail.window, ratio=last.detail.ratio)
    return Identity.of_row(session), last
