"""`eval`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer
import yaml

from gateway.cli import trials
from gateway.cli.demo import story
from gateway.cli.options import AsJson, ConfigPath, StoreUrl, Tenant
from gateway.cli.terminal import one_line, say, say_json, say_table
from gateway.cli.trials import shown_percent
from gateway.core.errors import OperatorError
from gateway.explain.findings import counted
from policies.text.jsontext import Json

_FOR_THE_EXAMPLE = ["window", "summary", "retrieval", "hybrid"]


def eval_(
    file: Annotated[Path | None, typer.Argument(help="Conversations with questions. Default: the demo's.")] = None,
    config: ConfigPath = None,
    store: StoreUrl = None,
    policy: trials.Policies = None,
    budget: trials.Budget = None,
    min_recall: Annotated[str | None, typer.Option(metavar="PERCENT", help="Fail if a policy's is lower.")] = None,
    misses: Annotated[bool, typer.Option("--misses", help="List the evidence that was not sent.")] = False,
    play: Annotated[bool, typer.Option("--play", help="Play each conversation turn by turn first.")] = False,
    ask: Annotated[bool, typer.Option("--ask", help="Ask the real model, and check its answers.")] = False,
    min_right: Annotated[str | None, typer.Option(metavar="PERCENT", help="With --ask: fail under this.")] = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", min=1, metavar="N", help="The first N only.")] = None,
    model: trials.Model = None,
    header: trials.Headers = None,
    api: trials.Api = None,
    tenant: Tenant = None,
    call_models: trials.CallModels = False,
    api_key: trials.ApiKey = None,
    example: Annotated[bool, typer.Option("--example", help="Print the demo's story, to start a file from.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure how much of each question's evidence reaches the model, under each policy."""
    if example:
        return say(yaml.safe_dump(story.example(), sort_keys=False, width=120).rstrip())
    from gateway.evaluation.chats import chat_of, read_chats
    from gateway.evaluation.recall import Evaluation
    from gateway.evaluation.sandbox import open_bench

    floors = {
        "recall": trials.percentage("--min-recall", min_recall),
        "right": trials.percentage("--min-right", min_right),
    }
    if file is None:
        policy, budget = policy or _FOR_THE_EXAMPLE, budget or str(story.BUDGET)
    loaded = trials.trial_config(config, store, budget, with_keys=ask or call_models)
    policies = trials.chosen_policies(policy, loaded)
    caller = trials.caller_of(loaded, header, tenant, model, api_key, api)
    chats = read_chats(file, questions=True)[:limit] if file else [chat_of(story.example(), "the example", 1)]
    if not any(chat.questions for chat in chats):
        raise OperatorError(f'{file}: no conversation has "questions". `ctxmode eval --example` prints one that does.')
    if min_right is not None and not ask:
        raise OperatorError("--min-right needs --ask.")
    if ask and not any(question.answers for chat in chats for question in chat.questions):
        raise OperatorError(f'{file}: --ask needs questions with an "answer" to check the reply against.')
    if (ask or call_models) and not all(model or chat.fields.get("model") for chat in chats):
        raise OperatorError("Say which model to call, with --model.")

    async def run() -> Json:
        real = trials.reads_documents(loaded, policies)
        async with open_bench(loaded, real_store=real, call_models=call_models, asks=ask) as bench:
            evaluation = Evaluation(bench, policies, play=play or call_models, asks=ask)
            for chat in trials.with_progress(chats):
                await evaluation.score(chat, caller)
            return evaluation.report()

    report = asyncio.run(run())
    if as_json:
        say_json(report)
    else:
        source = (
            f"in {counted(len(chats), 'conversation')}" if file else f"on the demo's story, at a budget of {budget}"
        )
        _say_report(report, source, misses=misses)
    if low := [
        f"{result['name']}: {result[figure]}% {figure}, under the {floor:g}% required."
        for result in report["results"]
        for figure, floor in floors.items()
        if floor and result[figure] < floor
    ]:
        raise OperatorError("\n".join(low))
    return None


def _say_report(report: Json, source: str, *, misses: bool) -> None:
    def line(result: Json) -> Json:
        return {
            "policy": result["name"],
            "recall": shown_percent(result["recall"]),
            f"one piece ({result['single']['questions']:,})": shown_percent(result["single"]["recall"]),
            f"several ({result['multiple']['questions']:,})": shown_percent(result["multiple"]["recall"]),
            "complete": shown_percent(result["complete"]),
            "mean tokens": result["mean_tokens"],
            **({f"right ({result['asked']:,})": shown_percent(result["right"])} if result["asked"] else {}),
        }

    results = report["results"]
    say(f"{counted(results[0]['questions'], 'question')} {source}\n")
    say_table(list(line(results[0])), (list(line(result).values()) for result in results))
    if kinds := results[0]["kinds"]:
        say()
        rows = (
            [kind, asked["questions"], *(shown_percent(r["kinds"][kind]["recall"]) for r in results)]
            for kind, asked in kinds.items()
        )
        say_table(["kind", "questions", *(result["name"] for result in results)], rows)
    for result in results if misses else ():
        if result["misses"]:
            say(f"\nMissed under {result['name']}", style="bold")
        for score in result["misses"]:
            say(f"  {one_line(score.conversation)}: {one_line(score.question, 100)}")
            for piece in score.missing:
                say(f"    not sent: {one_line(piece, 100)}", style="dim")
            if score.right is False:
                say(f"    wrong answer: {one_line(score.reply, 100)}", style="dim")
    for note in report["notes"]:
        say(f"\n{note}", style="dim")
