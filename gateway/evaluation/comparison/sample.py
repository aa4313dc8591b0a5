"""Chooses the turns to ask about, and works out what asking will cost. It calls no model."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct

from gateway.config.loader import Config
from gateway.core.errors import OperatorError
from gateway.evaluation.comparison.asking import LeftOut, check_repeatable
from gateway.evaluation.comparison.judge import INSTRUCTIONS, Judge
from gateway.evaluation.comparison.turns import Traffic, Turn
from gateway.evaluation.sandbox import Bench, Sandbox
from gateway.evaluation.totals import Totals, rates_for
from gateway.pipeline.attempt import Attempt, summary_shape
from gateway.upstreams.tariffs import tariffs
from policies.text.jsontext import digest

Progress = Callable[[int, int], None]

_SHORT_ANSWER, _A_VERDICT = 100, 100


class Call(Struct, frozen=True, array_like=True):
    model: str
    input: int
    output: int


class Chosen(Struct, frozen=True):
    key: str
    conversation: str
    calls: list[Call]
    """The two answers, and the two verdicts."""
    summaries: list[Call]
    """What the summariser must have read of the conversation before this turn."""


class Sample(Struct, frozen=True):
    turns: list[Chosen]
    requests: int
    eligible: int
    """The requests that it was drawn from."""
    left_out: dict[str, int]
    """By reason, the requests that may not be sent again."""


class Estimate(Struct, frozen=True):
    turns: int
    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float | None
    unpriced: list[str]


async def draw_sample(
    bench: Bench, traffic: Traffic, policies: Sequence[str], judge: Judge, size: int, progress: Progress
) -> Sample:
    """Every turn has the same chance, by a hash, so a larger sample of the same turns holds the smaller one.

    A policy that is compared with itself sends the same at every turn, so there all the turns are eligible.
    """
    sandboxes = [Sandbox(bench, policy) for policy in policies]
    eligible, left_out, requests = list[Chosen](), Counter[str](), 0
    for done, conversation in enumerate(conversations := await traffic.conversations(bench)):
        progress(done, len(conversations))
        forbidden = ""
        for turn in await traffic.begin(bench, conversation, sandboxes):
            if not turn.model:
                raise OperatorError("Say which model to call, with --model.")
            attempts = [await turn.plan(sandbox) for sandbox in sandboxes]
            requests += 1
            # Later turns hold this one's text, and the summariser reads it on the way to them.
            forbidden = forbidden or _why_forbidden(turn, attempts, judge)
            is_wanted = policies[0] == policies[1] or _sent(attempts[0]) != _sent(attempts[1])
            if is_wanted and forbidden:
                left_out[forbidden] += 1
            elif is_wanted:
                calls = await _calls(bench, turn, attempts, judge)
                eligible.append(Chosen(turn.key, conversation, calls, _summaries(sandboxes)))
            for sandbox, attempt in zip(sandboxes, attempts, strict=True):
                await turn.end(sandbox, attempt)
        for sandbox in sandboxes:
            await sandbox.end()
    drawn = set(sorted((turn.key for turn in eligible), key=digest)[:size])
    return Sample([turn for turn in eligible if turn.key in drawn], requests, len(eligible), dict(left_out))


def estimate_of(turns: Sequence[Chosen], config: Config) -> Estimate:
    """With nothing read from a provider's cache. `turns` are in the order in which they were recorded."""
    latest = {turn.conversation: turn for turn in turns}
    calls = [call for turn in turns for call in turn.calls]
    calls += [call for turn in latest.values() for call in turn.summaries]
    totals = Totals("", tariffs(config.settings))
    totals.add_model_calls(
        {"model": call.model, "prompt_tokens": call.input, "completion_tokens": call.output, "error": None}
        for call in calls
    )
    rates, unpriced = rates_for(totals.summariser, totals.tariffs)
    tokens = sum(call.input for call in calls), sum(call.output for call in calls)
    return Estimate(len(turns), len(calls), *tokens, None if unpriced else sum(totals.costs(rates)), unpriced)


def _why_forbidden(turn: Turn, attempts: Sequence[Attempt], judge: Judge) -> str:
    try:
        for attempt in attempts:
            check_repeatable(turn.requester, attempt)
        judge.seat(turn, attempts)
    except LeftOut as reason:
        return str(reason)
    return ""


def _sent(attempt: Attempt) -> object:
    """Cache marks do not bear on the answer. A model's summary is not written yet, so its settings stand in."""
    requests, body = attempt.request.dialect.requests, attempt.sent.body
    summary = attempt.summary_by_model if attempt.plan.is_cut else None
    written_by = summary and (summary.model, summary_shape(summary))
    return attempt.target.model, attempt.plan.messages, requests.envelope(body), requests.prompt_text(body), written_by


async def _calls(bench: Bench, turn: Turn, attempts: Sequence[Attempt], judge: Judge) -> list[Call]:
    """Each answer is taken to be as long as the recorded one."""
    snapshot, messages = turn.replayed.snapshot, turn.call.dialect.messages
    said = sum(messages.tokens_of(raw, bench.count) for raw in turn.replayed.reply)
    answer = max(said, _SHORT_ANSWER, (snapshot.row["completion_tokens"] or 0) if snapshot else 0)
    calls = [Call(a.target.model, int(a.plan.total * a.budget.limit.ratio), answer) for a in attempts]
    target, _ = judge.seat(turn, attempts)
    read = attempts[0].tokens_history + 2 * said + bench.count(INSTRUCTIONS)
    return calls + 2 * [Call(target.model, min(read, await judge.room(turn, target) or read), _A_VERDICT)]


def _summaries(sandboxes: Sequence[Sandbox]) -> list[Call]:
    rows = (row for sandbox in sandboxes for row in sandbox.store.model_calls)
    return [Call(row["model"], row["prompt_tokens"], row["completion_tokens"]) for row in rows]
