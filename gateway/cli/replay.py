"""`replay`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli import trials
from gateway.cli.options import AsJson, ConfigPath, SessionId, StoreUrl, Tenant, UserId
from gateway.cli.terminal import say, say_json, say_table
from gateway.cli.trials import Figure, shown_percent
from gateway.core.errors import OperatorError
from gateway.explain.findings import counted
from policies.text.jsontext import Json

_NEWEST, _SAMPLE, _ANSWERS = 20, 50, "ctxmode-answers.jsonl"


def replay(
    file: Annotated[Path | None, typer.Argument(help="Conversations. Default: recorded sessions.")] = None,
    config: ConfigPath = None,
    store: StoreUrl = None,
    session: SessionId = None,
    user: UserId = None,
    tenant: Tenant = None,
    policy: trials.Policies = None,
    budget: trials.Budget = None,
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=1, max=10**9, metavar="N", help="A file's first, or the newest (20)."),
    ] = None,
    model: trials.Model = None,
    header: trials.Headers = None,
    api: trials.Api = None,
    cache_seconds: Annotated[
        float | None,
        typer.Option(min=0, metavar="N", help="How long the provider keeps a prefix. Default: the model's."),
    ] = None,
    call_models: trials.CallModels = False,
    api_key: trials.ApiKey = None,
    ask: Annotated[
        bool,
        typer.Option("--ask", help="Ask the model under two policies, and have its answers judged. It costs money."),
    ] = False,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="With --ask. Default: the model that answered each turn.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"With --ask: how many turns ({_SAMPLE}).")
    ] = None,
    answers: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"With --ask: where answers are kept ({_ANSWERS}).")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="With --ask: do not wait for the cost to be agreed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run recorded sessions, or a file's conversations, under other policies: tokens, cost, cuts and facts kept."""
    from gateway.evaluation.chats import read_chats
    from gateway.evaluation.recorded import load_session
    from gateway.evaluation.replay import Replay
    from gateway.evaluation.sandbox import open_bench
    from gateway.snapshots.queries import SessionFilter, recent_sessions

    trials.check_traffic(file, session, user, model)
    if not ask and (judge or sample or answers):
        raise OperatorError("--judge, --sample and --answers need --ask.")
    loaded = trials.trial_config(config, store, budget, with_keys=call_models or ask)
    policies = trials.chosen_policies(policy, loaded)
    caller = trials.caller_of(loaded, header, tenant, model, api_key, api)
    chats = read_chats(file, questions=False)[:limit] if file else []
    which, newest = SessionFilter(session, tenant, user), limit or _NEWEST
    if ask:
        from gateway.cli import replay_ask
        from gateway.evaluation.comparison.turns import Traffic

        traffic = Traffic(
            lambda its: trials.caller_of(loaded, header, tenant, model, api_key, its or api), chats, which, newest
        )
        pair, kept = replay_ask.two_policies(policy, loaded), answers or Path(_ANSWERS)
        return replay_ask.compare(loaded, traffic, pair, judge, sample or _SAMPLE, kept, yes=yes, as_json=as_json)

    async def run() -> Json:
        real = not file or trials.reads_documents(loaded, policies)
        async with open_bench(loaded, real_store=real, call_models=call_models) as bench:
            playing = Replay(bench, policies, cache_seconds)
            if file:
                for chat in trials.with_progress(chats):
                    await playing.play_chat(chat, caller)
            else:
                found = await recent_sessions(bench.store.database, which, newest)
                for row in trials.with_progress(found[::-1]):
                    await playing.play_session(await load_session(bench.store, row), caller.headers)
            if not (report := playing.report())["conversations"]:
                named = f' of session "{session}"' if session else ""
                stored = f"No answered request{named} is in {bench.store.database.name}. `ctxmode sessions` lists them."
                raise OperatorError(
                    f"{file}: holds no message that a model would be asked to answer." if file else stored
                )
            return report

    report = asyncio.run(run())
    return say_json(report) if as_json else _say_report(report)


def _say_report(report: Json) -> None:
    results = report["results"]

    def cost(value: float) -> Figure:
        return Figure(value, f"${value:,.4f}" if report["unit"] == "money" else f"{value:,.0f}")

    def line(result: Json) -> Json:
        kept = {f"{what} kept": (result[f"{what}_kept"], result[what]) for what in ("facts", "names")}
        return {
            "policy": result["name"],
            "tokens": result["tokens"],
            "of full": shown_percent(result["tokens_percent"]),
            "largest": result["largest"],
            "cached": shown_percent(result["cached_percent"]),
            "input cost": cost(result["cost"]),
            "summariser": cost(result["summariser_cost"]),
            "cost of full": shown_percent(result["cost_percent"]),
            "cuts": result["cuts"],
            **{head: Figure(part, f"{part:,}/{whole:,}") for head, (part, whole) in kept.items() if whole},
        }

    say(f"{counted(report['conversations'], 'conversation')}, {counted(results[0]['requests'], 'request')}\n")
    say_table(list(line(results[0])), (list(line(result).values()) for result in results))
    say()
    for result in results:
        if result["policies"] and result["name"] not in result["policies"]:
            say(f"{result['name']}:", ", ".join(f"{n:,} under {name}" for name, n in result["policies"].items()))
        if sources := ", ".join(f"{name} {tokens:,}" for name, tokens in result["sources"].items()):
            say(f"{result['name']}: mean tokens from {sources}")
        if result["over_budget"]:
            say(f"{result['name']}: {counted(result['over_budget'], 'request')} over the budget")
    for note in report["notes"]:
        say(note, style="dim")
