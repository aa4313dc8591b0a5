"""Records each attempt: its snapshot, and with it, in one transaction, its turn if the reply was complete."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from gateway.config.loader import Config
from gateway.core.api_errors import APIError
from gateway.core.identity import Identity
from gateway.core.tasks import Tasks
from gateway.pipeline.admission import LARGEST_UNPROVEN_BODY, Admission
from gateway.pipeline.commit import AfterTurn, Commit
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.provider_ids import id_rows
from gateway.pipeline.snapshot_rows import bare_row, outcome_columns, plan_row, round_rows, with_reply
from gateway.sessions.cache import SessionCache
from gateway.sessions.conversation import unavailable
from gateway.snapshots.detail import Detail
from gateway.store.database import StoreError
from gateway.store.rows import Row, Rows
from gateway.store.store import Store
from gateway.store.writer import Write
from gateway.upstreams.limits import Limits
from policies.text.reasons import Explanation, Reason, because

log = logging.getLogger("gateway.requests")

REFUSED = Identity("", session="(refused)")
"""Holds the snapshots of requests that were turned away, or whose key is not yet proven. They have no text."""


class Recorder(Struct, frozen=True):
    store: Store
    cache: SessionCache
    limits: Limits
    tasks: Tasks
    after_turn: Sequence[AfterTurn]
    after_snapshot: Sequence[Callable[[Row], None]] = ()
    admission: Admission = field(default_factory=Admission)
    streams: dict["Recording", Callable[[], bool]] = field(default_factory=dict)
    """The streamed attempts that are not yet stored, each with a function that says whether its client has gone."""

    async def after_stops(self, tenant: str) -> None:
        """A client that stops a reply does not wait for it to be stored, and may send its next turn at once."""
        stopped = [
            recording for recording, has_gone in self.streams.items() if has_gone() and recording.tenant == tenant
        ]
        if stopped:
            await asyncio.wait([recording.stored for recording in stopped], timeout=1)

    def start(self, exchange: Exchange, earlier: "Recording | None", has_gone: Callable[[], bool]) -> "Recording":
        """`earlier` is that of the request's previous attempt, which must come first in the log."""
        recording = Recording(self, exchange, earlier, has_gone)
        if exchange.attempt.options.stream:
            self.streams[recording] = has_gone
        return recording

    def refused(self, refusal: APIError, config: Config) -> str | None:
        """Returns the snapshot's id, if there is room for one."""
        row = bare_row(secrets.token_hex(8), time.time(), config.version) | {"status": refusal.status}
        return str(row["id"]) if self.without_text(row, refusal.reason) else None

    def without_text(self, row: Row, problem: Explanation) -> bool:
        """Stores only a request's outcome. Returns False if there is no room even for that."""
        rows, has_room = Rows(), self.admission.allow_unproven()
        self.report(row | {"is_stored": has_room})
        if has_room:
            rows.snapshots.append(row | {"detail": rows.json(Detail(problem=problem))})
            self.tasks.start(self.store.write_if_up(Write(REFUSED, "", row["at"], rows, requests=1)))
        return has_room

    def report(self, row: Row) -> None:
        if log.isEnabledFor(logging.INFO):
            names = ("outcome", "status", "policy", "model", "tokens_received", "tokens_sent", "gateway_ms", "flags")
            fields = {"snapshot": row["id"]} | {name: row[name] for name in names}
            # `log.info` would also walk the stack to find this line.
            log.handle(log.makeRecord(log.name, logging.INFO, "", 0, "request", (), None, extra=fields))
        for observe in self.after_snapshot:
            observe(row)


class Recording:
    def __init__(
        self, recorder: Recorder, exchange: Exchange, earlier: "Recording | None", has_gone: Callable[[], bool]
    ) -> None:
        self._recorder, self._exchange, self._earlier, self._has_gone = recorder, exchange, earlier, has_gone
        self.tenant = exchange.attempt.request.identity.tenant
        self.stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._saving: asyncio.Task[StoreError | None] | None = None
        self._row: Row | None = None
        self._epoch = exchange.attempt.conversation.session.state.epoch

    async def commit(self) -> None:
        """Raises a 503 `APIError` if the client counts on the gateway to remember a turn that it could not store."""
        if self._saving:
            return
        self._saving = self._recorder.tasks.start(self._save())
        held = self._exchange.attempt.conversation.history == "gateway"
        if held or not self._recorder.store.faults:
            error = await asyncio.shield(self._saving)
            if error and held and self._exchange.outcome == "ok":
                # Unless a stream has begun, the request is logged as the refusal that it now is.
                self._row = self._row if self._exchange.streaming else None
                raise unavailable(error)

    def close(self) -> None:
        """For every attempt, however it ended. It does not wait, so that it works in a task that is being cancelled."""
        exchange = self._exchange
        is_unfinished = (
            exchange.attempt.options.stream and exchange.outcome == "cancelled" and not exchange.reader.error
        )
        exchange.stopped = is_unfinished and self._has_gone()
        self._saving = self._saving or self._recorder.tasks.start(self._save())
        self._saving.add_done_callback(self._note_stored)
        if self._saving.done() and not (self._exchange.streaming or self._exchange.rounds):
            self._learn()
        else:
            self._recorder.tasks.start(self._finish(self._saving, outcome_columns(self._exchange, "")))

    def _note_stored(self, _: object) -> None:
        self._recorder.streams.pop(self, None)
        self.stored.set_result(None)

    async def _finish(self, saving: asyncio.Task[StoreError | None], late: Row) -> None:
        failed = await saving
        calls = round_rows(self._exchange, self._row["tokens_stored"]) if self._row else []
        rows, request = Rows(model_calls=calls), self._exchange.attempt.request
        if self._row and self._exchange.streaming:
            self._row = self._row | late | {"flags": f"{self._row['flags']} {late['flags']}".strip()}
            rows.snapshots.append(self._row)
        if self._row and not failed and (rows.snapshots or rows.model_calls):
            await self._recorder.store.write_if_up(Write(request.identity, self._epoch, request.at, rows))
        self._learn()

    def _learn(self) -> None:
        attempt, reported = self._exchange.attempt, self._exchange.comparable_prompt_tokens
        if self._row:
            self._recorder.report(self._row)
        if reported:
            estimate = attempt.plan.total
            dropped = attempt.old_reasoning if reported < 0.75 * estimate else 0
            self._recorder.limits.learn_usage(attempt.target, attempt.request.identity, estimate, reported, dropped)

    async def _save(self) -> StoreError | None:
        if self._earlier and self._earlier._saving:
            await asyncio.wait([self._earlier._saving])
        exchange, recorder, now = self._exchange, self._recorder, time.time()
        attempt = exchange.attempt
        if unadmitted := await self._not_admitted():
            recorder.cache.forget(attempt.request.identity.key)
            row = bare_row(attempt.id, now, attempt.request.config.version) | {"status": exchange.status}
            recorder.without_text(row | unadmitted[0], unadmitted[1])
            return None
        commit = Commit(recorder.store, recorder.cache, attempt, now, recalled=bool(exchange.rounds))
        await commit.prepare(exchange.reply())
        rows, reply = commit.rows, commit.reply
        rows.provider_ids = id_rows(exchange, reply, rows)
        row, detail = plan_row(attempt, rows)
        row |= commit.cache_use.columns
        row["flags"] = f"{row['flags']} recalled".strip() if exchange.rounds else row["flags"]
        row["flags"] = f"{row['flags']} retried".strip() if exchange.is_retried else row["flags"]
        row["detail"] = rows.json(with_reply(detail, exchange, rows, joined=len(reply)))
        self._row = row | outcome_columns(exchange, row["flags"]) | {"reply": reply[-1].form if reply else None}
        rows.snapshots.append(self._row)
        if exchange.streaming:
            self._row = self._row | {"flags": row["flags"]}
        try:
            if not await commit.write(recorder.after_turn):
                self._row = None
        except StoreError as error:
            return error
        self._epoch = commit.epoch
        return None

    async def _not_admitted(self) -> tuple[Row, Explanation] | None:
        """What may be stored of a request whose text may not, and why."""
        exchange, admission = self._exchange, self._recorder.admission
        request, state = exchange.attempt.request, exchange.attempt.conversation.session.state
        if not exchange.attempt.target.callers_key:
            return None
        admission.note(tenant := request.identity.tenant, exchange.status)
        proven = exchange.status != 401 and (
            state.head.length or await admission.was_accepted(self._recorder.store, tenant)
        )
        if exchange.status in (401, 403) and not proven:
            return {}, because("failure.key_refused")
        if proven or (len(request.data) <= LARGEST_UNPROVEN_BODY and admission.allow_unproven()):
            return None
        # An upstream's own words may quote the request.
        cause = exchange.problem if isinstance(exchange.problem, Reason) else ""
        return {"outcome": exchange.outcome, "policy": exchange.attempt.route.policy}, because(
            "failure.key_unproven", cause
        )
