"""Plays one conversation under one setting, in a worker process, and says what that cost and what it remembered."""

import asyncio
import signal
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import cast

from msgspec import Struct, field
from msgspec.structs import replace

from gateway.config.loader import load
from gateway.config.source import Source
from gateway.evaluation.chats import Caller, Chat, read_chats
from gateway.evaluation.evidence import Prompt
from gateway.evaluation.recall import missing_evidence
from gateway.evaluation.recorded import RecordedSession, load_session, pins_in
from gateway.evaluation.replay import requests_of_chat, requests_of_session
from gateway.evaluation.sandbox import Bench, Sandbox, open_bench
from gateway.evaluation.totals import Sent, Tier, Totals
from gateway.evaluation.tuning.checks import taken_from
from gateway.upstreams.tariffs import tariffs
from policies.cost import BilledTokens
from policies.dialects.known import DIALECTS
from policies.schema.policy import Policy
from policies.text.jsontext import Json
from policies.text.reasons import involves

_TRIED = "(tried)"


class Traffic(Struct, frozen=True):
    """What a worker needs in order to find the conversations for itself."""

    source: Source
    file: Path | None
    sessions: list[Json]
    labelled: bool
    """Recall is that of the file's questions."""
    real_store: bool
    headers: dict[str, str]
    tenant: str
    model: str | None
    api: str


class Outcome(Struct):
    input: dict[Tier, BilledTokens] = field(default_factory=dict)
    summariser: dict[Tier, BilledTokens] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    """Those of `Totals`, with `checks`, and the requests `with_tool` and `without_tool` for lack of room."""
    remembered: float = 0
    policies: Counter[str] = field(default_factory=Counter)
    layers: set[str] = field(default_factory=set)
    largest: int = 0
    prompt: int = 0
    """The largest system prompt with its tools."""


class _Worker:
    def __init__(self, traffic: Traffic) -> None:
        self._traffic, self._config = traffic, load(traffic.source)
        self._chats = read_chats(traffic.file, questions=traffic.labelled) if traffic.file else []
        caller = traffic.headers, traffic.tenant, traffic.model, time.time(), DIALECTS[traffic.api]
        self._caller, self._checks = Caller(self._config, *caller), defaultdict[int, list[list[str]]](list)

    async def play(self, number: int, policy: Json | None, deadline: float) -> Outcome | None:
        if time.time() > deadline:
            return None
        if policy is not None:
            cast(dict[str, Policy], self._config.router.policies)[_TRIED] = Policy.model_validate(policy)
        async with open_bench(self._config, real_store=self._traffic.real_store) as bench:
            sandbox = Sandbox(bench, None if policy is None else _TRIED)
            if self._traffic.file:
                return await self._play(bench, sandbox, number, self._chats[number], deadline)
            session = await load_session(bench.store, self._traffic.sessions[number])
            sandbox.begin(session.struck)
            return await self._play(bench, sandbox, number, session, deadline)

    async def _play(
        self, bench: Bench, sandbox: Sandbox, number: int, talk: Chat | RecordedSession, deadline: float
    ) -> Outcome | None:
        totals = Totals("", tariffs(self._config.settings))
        outcome, checks, caller, answered = Outcome(), self._checks[number], self._caller, None
        requests = (
            requests_of_chat(talk, caller)
            if isinstance(talk, Chat)
            else requests_of_session(bench, talk, caller.headers)
        )
        for n, request in enumerate(requests):
            if time.time() > deadline:
                return None
            attempt = await sandbox.plan(request.call, pins_in(request.snapshot) if request.snapshot else ())
            inputs, sent = attempt.plan.inputs, Sent.of(attempt, request.snapshot)
            totals.add(sent, request.call.at)
            outcome.prompt = max(outcome.prompt, inputs.tools + attempt.plan.tokens.get("system", 0))
            outcome.layers.update(section.layer for section in attempt.plan.sections if section.size)
            totals.counts["with_tool"] += attempt.plan.offers_recall
            totals.counts["without_tool"] += any(involves(note, "recall.no_room") for note in attempt.notes)
            if n == len(checks) and not self._traffic.labelled:
                checks.append(taken_from(inputs.thread, inputs.system, list(map(sent.dialect.read, request.reply))))
            if checks and checks[n]:
                totals.counts["checks"] += len(checks[n])
                outcome.remembered += sum(map(Prompt(sent.messages).has, checks[n]))
            if request.reply:
                await sandbox.answer(attempt, request.reply)
                answered = request
        await sandbox.end()
        totals.add_model_calls(sandbox.store.model_calls)
        if isinstance(talk, Chat) and talk.questions:
            # They are asked just after a cut, as `eval` asks them, when the window holds least.
            sandbox.begin()
            if answered:
                await sandbox.answer(await sandbox.plan(answered.call), answered.reply)
            for question in talk.questions:
                if time.time() > deadline:
                    return None
                attempt, missing = await missing_evidence(sandbox, talk, question, caller)
                totals.counts["checks"] += 1
                outcome.remembered += 1 - len(missing) / len(question.evidence)
                totals.largest = max(totals.largest, attempt.plan.total)
        figures = {name: getattr(totals, name) for name in ("counts", "policies", "largest")}
        return replace(outcome, input=dict(totals.input), summariser=dict(totals.summariser), **figures)


_worker: _Worker


def start_worker(traffic: Traffic) -> None:
    global _worker
    # The parent hears of Ctrl-C too, and ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _worker = _Worker(traffic)


def run_trial(number: int, policy: Json | None, deadline: float) -> Outcome | None:
    """`policy` is a whole policy, or None for what the config routes to. Returns None if the time runs out."""
    return asyncio.run(_worker.play(number, policy, deadline))
