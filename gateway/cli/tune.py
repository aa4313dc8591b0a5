"""`tune`."""

import asyncio
from collections.abc import Container
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
import yaml

from gateway.cli import trials
from gateway.cli.options import AsJson, ConfigPath, SessionId, StoreUrl, Tenant, UserId, existing_store, source_of
from gateway.cli.terminal import progress_bar, say, say_json, say_table
from gateway.cli.trials import shown_percent
from gateway.core.errors import OperatorError
from gateway.explain.findings import counted
from policies.text.jsontext import Json

if TYPE_CHECKING:
    from gateway.evaluation.tuning.search import Point
    from gateway.evaluation.tuning.tuner import Tuning

_NEWEST, _LOOKED_AT = 20, 1000
_LEAST_REQUESTS = 3


def tune(
    file: Annotated[Path | None, typer.Argument(help="Conversations. Default: recorded sessions.")] = None,
    config: ConfigPath = None,
    store: StoreUrl = None,
    session: SessionId = None,
    user: UserId = None,
    tenant: Tenant = None,
    policy: Annotated[
        str | None, typer.Option("--policy", "-p", metavar="NAME", help="To start from. Default: the most used.")
    ] = None,
    min_recall: Annotated[str, typer.Option(metavar="PERCENT", help="How much must be remembered.")] = "90",
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=1, max=10**6, metavar="N", help="A file's first, or the newest (20)."),
    ] = None,
    time_limit: Annotated[int, typer.Option(min=1, max=10**6, metavar="SECONDS", help="For all of it.")] = 110,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the trade-off, as SVG.")] = None,
    model: trials.Model = None,
    header: trials.Headers = None,
    api: trials.Api = None,
    as_json: AsJson = False,
) -> None:
    """Find the cheapest budget, shares and depth of cut that remember enough. It calls no model and changes nothing."""
    from gateway.evaluation.chats import read_chats
    from gateway.evaluation.tuning.plot import drawn
    from gateway.evaluation.tuning.trials import Traffic
    from gateway.evaluation.tuning.tuner import Tuner, workers_for

    floor = trials.percentage("--min-recall", min_recall)
    trials.check_traffic(file, session, user, model)
    if plot and (plot.suffix.lower() != ".svg" or not plot.parent.is_dir()):
        raise OperatorError("--plot needs a name that ends in .svg, in a folder that exists.")
    loaded = trials.trial_config(config, store, None)
    policies = trials.chosen_policies([policy] if policy else None, loaded)
    if len(policies) > 1:
        raise OperatorError("--policy names the one policy to start from.")
    caller = trials.caller_of(loaded, header, tenant, model, None, api)
    chats = read_chats(file, questions=True)[:limit] if file else []
    sessions = [] if file else asyncio.run(_sessions(config, store, (session, tenant, user), limit or _NEWEST))
    labelled, real_store = any(chat.questions for chat in chats), not file or trials.reads_documents(loaded, policies)
    source, who = source_of(config, store, keyless=True), (dict(caller.headers), caller.tenant, model)
    traffic = Traffic(source, file, sessions, labelled, real_store, *who, caller.dialect.name)

    with workers_for(traffic) as workers, progress_bar("Seconds") as progress:
        tuner = Tuner(loaded, workers, len(chats or sessions), time_limit, progress, labelled=labelled)
        tuning = tuner.tune(policies[0], floor)
    chosen = {"extends": tuning.base, **(tuning.choice.setting or {})}
    if as_json:
        names = ("min_recall", "tuned_on", "held_out", "choice", "today", "full", "checked", "tried", "notes")
        advice = {"policy": chosen, "keep_today": tuning.keep_today, "labelled": labelled}
        say_json(advice | {name: getattr(tuning, name) for name in names})
    else:
        _say_tuning(tuning, _unused_name(loaded.router.policies), chosen, labelled=labelled)
    try:
        if plot:
            plot.write_text(drawn(tuning), encoding="utf-8")
    except OSError as error:
        raise OperatorError(f"{plot}: {error.strerror}.") from None
    if tuning.choice.recall < floor and not tuning.keep_today:
        raise typer.Exit(1)


async def _sessions(
    config: Path | None, store: str | None, names: tuple[str | None, str | None, str | None], limit: int
) -> list[Json]:
    """A session of one or two requests has no past to lose."""
    from gateway.snapshots.queries import SessionFilter, recent_sessions

    async with existing_store(config, store) as opened:
        found = await recent_sessions(opened.database, SessionFilter(*names), max(limit, _LOOKED_AT))
    if not (longer := [row for row in found if row["requests"] >= _LEAST_REQUESTS and row["messages"]]):
        raise OperatorError(f"No such session has {_LEAST_REQUESTS} requests or more. `ctxmode sessions` lists them.")
    return longer[:limit]


def _unused_name(taken: Container[str]) -> str:
    """The result of an earlier run may be what this one extends."""
    return next(name for name in chain(["tuned"], (f"tuned-{n}" for n in count(2))) if name not in taken)


def _say_tuning(tuning: "Tuning", new_name: str, chosen: Json, *, labelled: bool) -> None:
    def line(name: str, point: "Point") -> list[object]:
        return [name, *map(shown_percent, (point.recall, point.cost, point.tokens)), point.cuts]

    heads, tried = ["policy", "remembered", "cost of full", "tokens of full", "cuts"], tuning.tried
    checks = counted(tuning.full.checks, "question" if labelled else "check")
    say(f"Tuned on {counted(tuning.tuned_on, 'conversation')}, with {checks}{'' if labelled else ' from the replies'}.")
    say(f"Of {counted(len(tried), 'setting')}, these are the best for their cost:\n")
    cutting = [p for p in tried if p.cuts or p is tuning.choice]
    best = [
        p
        for p in cutting
        if p is tuning.choice or not any(q.cuts and q.cost < p.cost and q.recall >= p.recall for q in cutting)
    ]
    rows = [line("* " * (p is tuning.choice) + _flow(p.setting), p) for p in sorted(best, key=lambda p: p.cost)]
    say_table(heads, [*rows, line("(today)", tuning.today), line("(full history)", tuning.full)])
    if tuning.checked:
        say(f"\nOn {counted(tuning.held_out, 'other conversation')}:\n")
        say_table(heads, [line("* tuned" if name == "choice" else "(today)", p) for name, p in tuning.checked.items()])
    for note in tuning.notes:
        say(f"\n{note}", style="yellow")
    advice = f"Put `{new_name}` among your config's policies, and use it where you now use `{tuning.base}`."
    say(
        f"\n# {'Nothing needs to change. This is the best setting that was tried.' if tuning.keep_today else advice}",
        style="dim",
    )
    say(yaml.safe_dump({"policies": {new_name: chosen}}, sort_keys=False, allow_unicode=True).rstrip())


def _flow(setting: Json | None) -> str:
    return yaml.safe_dump(setting, default_flow_style=True, sort_keys=False, width=10**6).strip()[1:-1]
