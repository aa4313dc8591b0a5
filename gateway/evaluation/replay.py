"""Plays conversations, request by request, under several policies at once, and compares them with the full history."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gateway.evaluation.chats import Caller, Chat
from gateway.evaluation.evidence import Prompt, facts_in, names_reused
from gateway.evaluation.notes import Notes
from gateway.evaluation.recorded import RecordedSession, pins_in
from gateway.evaluation.sandbox import Bench, Sandbox
from gateway.evaluation.totals import Sent, Totals, rates_for, rounds_in
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.cache_use import cache_use
from gateway.sessions.request import ClientRequest
from gateway.snapshots.snapshot import Snapshot
from gateway.stats.bills import expected, lifetime_in
from gateway.upstreams.tariffs import Tariff, tariffs
from policies.cost import Rates
from policies.planner.budget import ModelLimit
from policies.text.jsontext import Json, loads


class Replayed(Struct, frozen=True):
    call: ClientRequest
    reply: list[Json]
    snapshot: Snapshot | None = None


def requests_of_chat(chat: Chat, caller: Caller) -> Iterator[Replayed]:
    return (Replayed(chat.call(messages, caller), caller.reply(reply)) for messages, reply in chat.turns())


def requests_of_session(bench: Bench, session: RecordedSession, headers: Mapping[str, str]) -> Iterator[Replayed]:
    for snapshot in session.snapshots():
        if "unmanaged" not in snapshot.row["flags"]:
            limit = ModelLimit(snapshot.detail.window, ratio=snapshot.detail.ratio)
            bench.limits.recorded[snapshot.row["model"]] = limit
            yield Replayed(session.call(snapshot, bench.config, headers), snapshot.reply, snapshot)


class Replay:
    def __init__(self, bench: Bench, policies: Sequence[str | None], cache_seconds: float | None = None) -> None:
        listed = tariffs(bench.config.settings)

        def tariff(model: str) -> Tariff:
            found = listed(model)
            return found if cache_seconds is None else _lasting(found, cache_seconds)

        self._bench, self._tariffs, self._notes = bench, tariff, Notes(bench)
        self._sandboxes = [Sandbox(bench, policy) for policy in policies]
        self._full, self._recorded = Totals("(full history)", tariff), Totals("(recorded)", tariff)
        self._totals = [Totals(sandbox.name, tariff) for sandbox in self._sandboxes]
        self._conversations = 0

    async def play_chat(self, chat: Chat, caller: Caller) -> None:
        await self._play(requests_of_chat(chat, caller))

    async def play_session(self, session: RecordedSession, headers: Mapping[str, str]) -> None:
        await self._play(requests_of_session(self._bench, session, headers), session.struck)
        self._recorded.add_model_calls(session.model_calls)

    def report(self) -> Json:
        rows = [totals for totals in (self._full, self._recorded, *self._totals) if totals.counts["requests"]]
        rates, unpriced = rates_for({tier for t in rows for tier in (*t.input, *t.summariser)}, self._tariffs)
        notes = self._notes.all()
        routes = str([rule.when.model_dump(exclude_none=True) for rule in self._bench.config.router.rules])
        if self._recorded.counts["requests"] and "'header':" in routes:
            notes.append("The log has a header only where a route matched on it. Give any other with --header.")
        if any("recall_tool" in totals.sources and not totals.counts["recall_rounds"] for totals in self._totals):
            notes.append("No model calls the recall tool in a replay. Each real call costs a further request.")
        if not self._full.counts["facts"]:
            notes.append("Users gave no id, path or e-mail address. `ctxmode eval` measures recall of what you name.")
        if unpriced:
            names, typical = ", ".join(model or "a model without a name" for model in unpriced), Rates()
            notes.append(
                f"No price is known for {names}, so costs are in input tokens: {typical.cached} for a cached one, "
                f"{typical.fresh} for a fresh one. Give --model, or the model's `price` in the config, for money."
            )
        return {
            "conversations": self._conversations,
            "unit": "tokens" if unpriced else "money",
            "results": [totals.as_json(self._full, rates) for totals in rows],
            "notes": notes,
        }

    async def _play(self, requests: Iterable[Replayed], struck: tuple[str, ...] = ()) -> None:
        for sandbox in self._sandboxes:
            sandbox.begin(struck)
        last, before = None, None
        for request in requests:
            attempts = [await self._attempt(sandbox, request) for sandbox in self._sandboxes]
            sents = self._sents(request, attempts, before)
            names = names_reused(map(request.call.dialect.read, request.reply), sents[0][1].messages)
            for totals, sent in sents:
                totals.add(sent, request.call.at)
                if names:
                    totals.counts.update(names=len(names), names_kept=sum(map(Prompt(sent.messages).has, names)))
            if not attempts[0].conversation.side_request:
                last, before = (attempts[0].conversation.thread, sents), request.snapshot
        for sandbox in self._sandboxes:
            await sandbox.end()
        if last is None:
            return
        self._conversations += 1
        facts = facts_in(last[0])
        for totals, sent in last[1]:
            prompt = Prompt(sent.messages)
            totals.counts.update(facts=len(facts), facts_kept=sum(map(prompt.has, facts)))
        for sandbox, totals in zip(self._sandboxes, self._totals, strict=True):
            totals.add_model_calls(sandbox.store.model_calls)
            self._notes.add_model_calls(sandbox.store.model_calls)

    async def _attempt(self, sandbox: Sandbox, request: Replayed) -> Attempt:
        attempt = await sandbox.plan(request.call, pins_in(request.snapshot) if request.snapshot else ())
        self._notes.add(attempt)
        if request.reply:
            await sandbox.answer(attempt, request.reply)
        return attempt

    def _sents(self, request: Replayed, attempts: list[Attempt], before: Snapshot | None) -> list[tuple[Totals, Sent]]:
        """The full history comes first. `before` is the recorded request before this one."""
        call, snapshot, first = request.call, request.snapshot, attempts[0]
        whole = snapshot.whole if snapshot else call.body
        sents = [(self._full, Sent(call.dialect, whole, call.model, cache_use(first).history, first.sent.lifetime))]
        if snapshot:
            row, flags, lifetime = snapshot.row, snapshot.row["flags"].split(), lifetime_in(snapshot.row)
            sent, history = expected(row, before.row if before else None, self._tariffs(row["model"]).cache)
            body = whole if snapshot.detail.layout == "received" else snapshot.sent or {}
            figures = row["policy"], "cut" in flags, "over_budget" in flags, loads(row["sources"]), rounds_in(snapshot)
            sents = [
                (self._full, Sent(call.dialect, whole, call.model, history, lifetime)),
                (self._recorded, Sent(call.dialect, body, row["model"], sent, lifetime, *figures)),
            ]
        return [*sents, *zip(self._totals, (Sent.of(attempt, snapshot) for attempt in attempts), strict=True)]


def _lasting(tariff: Tariff, seconds: float) -> Tariff:
    marked = {name: _lasting(other, seconds) for name, other in tariff.marked.items()}
    return replace(tariff, cache=replace(tariff.cache, lifetime=seconds), marked=marked)
