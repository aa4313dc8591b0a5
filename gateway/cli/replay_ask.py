"""`replay --ask`: says what the comparison will cost, runs it, and puts its result into words."""

import asyncio
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from gateway.cli import trials
from gateway.cli.terminal import one_line, progress_bar, say, say_json, say_table
from gateway.config.loader import Config
from gateway.core.errors import OperatorError
from gateway.evaluation.comparison.journal import Journal
from gateway.evaluation.comparison.run import Comparison
from gateway.evaluation.comparison.sample import Estimate, Sample, estimate_of
from gateway.evaluation.comparison.score import CLOSE, CONFIDENCE, Score
from gateway.evaluation.comparison.turns import Traffic
from gateway.evaluation.sandbox import open_bench
from gateway.explain.findings import counted
from policies.text.jsontext import Json

_WORST = 5


def two_policies(written: Sequence[str] | None, config: Config) -> list[str]:
    """The same one may be named twice, which shows how much the answers and the judge vary by chance."""
    if len(names := trials.named_policies(written, config)) != 2:
        raise OperatorError("--ask compares two policies. Name the present one first, as in -p full -p hybrid.")
    return names


def compare(
    config: Config,
    traffic: Traffic,
    policies: Sequence[str],
    judge: str | None,
    size: int,
    file: Path,
    *,
    yes: bool,
    as_json: bool,
) -> None:
    comparison = Comparison(config, traffic, policies, judge, size, Journal(file))
    real = not traffic.chats or trials.reads_documents(config, policies)

    async def choose() -> Sample:
        async with open_bench(config, real_store=real) as bench:
            with progress_bar("Conversations") as progress:
                return await comparison.sample(bench, progress)

    async def ask() -> None:
        async with open_bench(config, real_store=real, call_models=True) as bench:
            with progress_bar("Turns") as progress:
                await comparison.ask(bench, sample, progress)

    sample = asyncio.run(choose())
    if not sample.requests:
        raise OperatorError("There is no answered request to ask again. `ctxmode sessions` lists what is recorded.")
    estimate = estimate_of(comparison.waiting(sample), config)
    if estimate.turns:
        _say_cost(estimate, sample, file)
        if not yes and sys.stdin.isatty():
            typer.confirm("Go on?", abort=True, err=True)
        # The report's notes say once what the log would say at every turn.
        logging.getLogger("gateway").setLevel(logging.ERROR)
        asyncio.run(ask())
    elif sample.turns:
        say(f"All the answers are in {file} already. Delete it to ask again.\n", error=True)
    report = comparison.report(sample) | {"estimate": estimate}
    (say_json if as_json else _say_report)(report)
    if report["left_out"] and not report["score"]:
        raise OperatorError("No turn could be compared.")


def _say_report(report: Json) -> None:
    baseline, candidate, score = report["baseline"], report["candidate"], report["score"]
    if score:
        turns, conversations = counted(len(report["turns"]), "turn"), counted(report["conversations"], "conversation")
        say(f"{candidate} against {baseline}, at {turns} of {conversations}\n")
        figures = [score.wins, score.ties, score.losses, _points(score.net), " to ".join(map(_points, score.interval))]
        say_table(["wins", "ties", "losses", "net", f"{CONFIDENCE:.0%} interval"], [figures])
        say(f"\n{_finding(score, report)}", style="bold")
        ties = {
            "same_answers": "the two answers were the same",
            "orders_disagree": "the judge's verdict changed with the order",
        }
        for kind, cause in ties.items():
            if report[kind]:
                say(f"At {counted(report[kind], 'tie')}, {cause}.")
    elif not report["left_out"]:
        requests = counted(report["requests"], "request")
        say(f"In {requests}, {baseline} and {candidate} always send the same, so there is nothing to compare.")
    for reason, turns in report["left_out"].items():
        say(f"{counted(turns, 'turn')} left out: {reason}.")
    if losses := [turn for turn in report["turns"] if turn["result"] < 0][:_WORST]:
        say("\nThe worst losses", style="bold")
    for turn in losses:
        say(f"\n{turn['snapshot']}  {one_line(turn['question'], 100)}")
        for order, name, answer in zip(("first", "second"), (baseline, candidate), turn["answers"], strict=True):
            say(f"  {name} ({order}): {one_line(answer, 200)}")
        say(f"  judge: {one_line(turn['reason'], 400)}", style="dim")
    for note in report["notes"]:
        say(f"\n{note}", style="dim")


def _say_cost(estimate: Estimate, sample: Sample, file: Path) -> None:
    money = f"about ${estimate.dollars:,.2f}" if (estimate.dollars or 0) >= 0.01 else "under $0.01"
    if estimate.unpriced:
        money = f"an unknown sum, since {', '.join(estimate.unpriced)} has no `price`"
    answered = len(sample.turns) - estimate.turns
    lines = [
        f"The sample is {len(sample.turns):,} of {counted(sample.eligible, 'turn')} that can be compared."
        + f" {answered:,} of them are done already." * bool(answered),
        f"Asking will cost {money}: {counted(estimate.calls, 'call')}, with {estimate.input_tokens:,} tokens in and "
        f"{estimate.output_tokens:,} out. Thinking, recall rounds and searches come on top.",
        f"The answers are kept in {file}. If this stops, the same command goes on from there.\n",
    ]
    say("\n".join(lines), error=True)


def _finding(score: Score, report: Json) -> str:
    if score.finding == "even":
        return f"The answers are as good under one as under the other, to within {100 * CLOSE:.0f} points."
    if score.finding != "too_few":
        return f"The answers are {score.finding} under {report['candidate']} than under {report['baseline']}."
    has_more = report["eligible"] >= (score.turns_needed or 0)
    remedy = "Raise --sample" if has_more else "Raise --sample and --limit, or record more"
    return (
        "No difference is shown, but the sample is too small to rule one out. "
        f"That would take about {score.turns_needed:,} turns. {remedy}."
    )


def _points(part: float) -> str:
    return f"{round(100 * part):+d}%" if round(100 * part) else "0%"
