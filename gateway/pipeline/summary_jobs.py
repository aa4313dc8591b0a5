"""Keeps models' summaries ahead of the cuts, in the background. No reply ever waits for one.

A lease in the session's state gives each piece to one replica, and carries the back-off after a failure.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.jobs import JobQueue
from gateway.core.tasks import computed
from gateway.pipeline.attempt import Attempt, summary_shape
from gateway.pipeline.summariser import Summariser, SummaryRequest, SummaryResult
from gateway.sessions.profiles import Profile
from gateway.store.database import StoreError
from gateway.store.rows import Rows
from gateway.store.state import Job, SessionState
from gateway.store.store import Store
from gateway.store.writer import Write
from gateway.upstreams.slots import Displaced
from policies.layers.profile import current, learned
from policies.schema.summary import ProfileSettings, Record
from policies.summary.record import said_in
from policies.summary.schedule import profile_due, summary_due
from policies.thread.checkpoint import Summary
from policies.thread.messages import Thread

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 2, 600
_LEASE_MARGIN = 15
_PIECES_A_TURN = 20
"""A history of a million tokens is caught up with over many turns, and not at all if its user never returns."""
_MOST_POSTPONED = 1000


class SummaryTask(Struct, frozen=True):
    order: SummaryRequest
    epoch: str
    profile: Profile | None = None
    """The profile that the result goes to, if it is for one."""
    dates: Mapping[str, float] = {}


class SummaryJobs:
    def __init__(self, store: Store, summariser: Summariser) -> None:
        self._store, self._summariser = store, summariser
        self._jobs = JobQueue()
        self._postponed: dict[str, tuple[SummaryTask, asyncio.TimerHandle]] = {}
        """By session, the turns that the model has still to read for a profile."""

    async def finish(self) -> None:
        """Waits until there is no work left."""
        await self._jobs.finish()

    async def close(self) -> None:
        for _, timer in self._postponed.values():
            timer.cancel()
        await self._jobs.close()

    def hurry(self) -> None:
        """Starts the work that is waiting for a pause."""
        for key in list(self._postponed):
            self._resume(key)

    def after_turn(self, attempt: Attempt, thread: Thread, state: SessionState) -> None:
        request, policy, conversation = attempt.request, attempt.policy, attempt.conversation
        if conversation.side_request or _keeps_starting_again(attempt, thread, state):
            return

        def work(settings: Record, until: int, profile: Profile | None = None) -> SummaryTask:
            others = [e for e in current(profile.entries(request.at)) if not said_in(thread, e)] if profile else ()
            requester = request.requester(policy)
            order = SummaryRequest(
                request.config, request.identity, requester, attempt.route.policy, settings, thread, until, others
            )
            return SummaryTask(
                replace(order, snapshot=attempt.id), state.epoch, profile, conversation.session.cached.dates
            )

        # A history that the client keeps trimming is a new thread each time, so its summary would never be used.
        if (summary := attempt.summary_by_model) and policy.window and not conversation.trimmed:
            plan = attempt.plan
            covered, cut = plan.inputs.summary.covered, plan.checkpoint.cut if plan.checkpoint else 0
            # A user who asks again may have been forgotten, so the notes are brought up to date at once.
            next_cut = len(thread) if plan.inputs.repeated and cut else plan.next_cut
            if until := summary_due(thread, covered, cut, next_cut):
                self._queue(work(summary, until), state)
        profile, settings = attempt.profile, policy.profile
        if (
            settings
            and settings.method == "model"
            and profile
            and request.is_remembered
            and not thread[-1].pending_calls
        ):
            job, key = work(settings, len(thread), profile), request.identity.key
            if earlier := self._postponed.pop(key, None):
                earlier[1].cancel()
            if not conversation.session.state.head.length:
                self._resume_all(profile)
            due = not conversation.trimmed and profile_due(settings, thread, profile.covered)
            if due or len(self._postponed) >= _MOST_POSTPONED:
                self._queue(job, state)
            else:
                self._postponed[key] = job, asyncio.get_running_loop().call_later(settings.pause, self._resume, key)

    def _resume_all(self, profile: Profile) -> None:
        """The user has opened another chat, which should know what they said in the others."""
        for key, (work, _) in list(self._postponed.items()):
            if work.profile and (work.order.identity.tenant, work.profile.scope) == (
                profile.identity.tenant,
                profile.scope,
            ):
                self._resume(key)

    def _resume(self, key: str) -> None:
        work, timer = self._postponed.pop(key)
        timer.cancel()
        self._queue(work, SessionState())

    def _queue(self, work: SummaryTask, state: SessionState) -> None:
        order, shape = work.order, summary_shape(work.order.settings)
        key = order.identity.key, shape
        # If this worker has the job, the lease in the state is its own.
        is_free = key in self._jobs or state.jobs.get(shape, Job()).not_before <= time.time()
        if not is_free or order.requester.obstacle(order.target):
            return

        async def summarise() -> None:
            with suppress(StoreError):
                await self.catch_up(work, _PIECES_A_TURN)

        self._jobs.submit(
            key, summarise, tenant=order.identity.tenant, slots=order.config.settings.server.max_summaries
        )

    async def catch_up(self, work: SummaryTask, pieces: int) -> str:
        """Summarises up to `work.order.until`. Returns why it stopped short, or nothing if it did not."""
        order = work.order
        key, shape, length = order.identity.key, summary_shape(order.settings), len(order.thread)
        upstreams, reader = self._summariser.upstreams, self._store.reader
        if obstacle := order.requester.obstacle(order.target):
            return str(obstacle)
        for _ in range(pieces):
            await upstreams.slots.pause(order.target)
            if upstreams.is_rate_limited(order.target, order.identity.tenant):
                return "the upstream is rate-limited"
            if (state := await self._lease(work, shape)) is None:
                return "another worker is at it, or it failed a moment ago"
            job, summary, result = state.jobs[shape], Summary(), None
            try:
                # A later turn's summary, from another replica, may hold this piece and yet end beyond this thread.
                if await reader.reaches_past(key, shape, state.head, length):
                    return ""
                summary = await reader.furthest(key, shape, order.thread, Summary) or Summary()
                if summary.covered >= order.until:
                    return ""
                async with upstreams.slots.borrowed(order.target):
                    result = await self._summariser.extend(order, summary, job.failures)
            except Displaced:
                continue
            finally:
                await asyncio.shield(self._release(work, shape, job, summary.covered, result))
            if result.summary is None:
                log.warning("the summariser failed", extra={"model": order.target.model, "problem": result.error})
                return result.error
            if result.summary.covered >= order.until:
                return ""
        return "there is more left"

    async def _lease(self, work: SummaryTask, shape: str) -> SessionState | None:
        now = time.time()
        until = now + work.order.settings.timeout + _LEASE_MARGIN

        def take(state: SessionState, rows: Rows) -> SessionState:
            job = state.jobs.get(shape, Job())
            return (
                state
                if job.not_before > now
                else replace(state, jobs=state.jobs | {shape: replace(job, not_before=until)})
            )

        state = await self._store.write(Write(work.order.identity, work.epoch, now, change=take))
        return state if state and state.jobs[shape].not_before == until else None

    async def _release(
        self, work: SummaryTask, shape: str, job: Job, covered: int, result: SummaryResult | None
    ) -> None:
        """`covered` is how many messages had been summarised before this piece."""
        order, now, rows = work.order, time.time(), Rows()
        settings, summary, profile = order.settings, result.summary if result else None, None
        after = replace(job, not_before=0)
        if result:
            rows.model_calls.append(result.call)
            pause = max(min(_FIRST_PAUSE * 2 ** min(job.failures, 20), _LONGEST_PAUSE), result.retry_after)
            after = Job() if summary else Job(now + pause, job.failures + 1, result.error)
        if summary:
            rows.checkpoint(shape, summary)
            if work.profile and isinstance(settings, ProfileSettings):
                count = self._summariser.count
                entries = await computed(lambda: learned(settings, order.thread, summary, work.dates, count), long=True)
                profile = replace(work.profile, learned=entries)

        read = _tokens(order.thread, summary.covered) - _tokens(order.thread, covered) if summary else 0

        def settle(state: SessionState, rows: Rows) -> SessionState:
            # If the session has moved on, perhaps by an edit, its newer turn writes the profile instead.
            is_current = state.head.id == order.thread[-1].id
            rows.profiles = profile.changed_rows(now, state.struck) if profile and is_current else []
            jobs = {name: other for name, other in (state.jobs | {shape: after}).items() if other != Job()}
            revision = state.revision + (summary is not None)
            return replace(state, jobs=jobs, revision=revision, read_again=state.read_again + read)

        await self._store.write(Write(order.identity, work.epoch, now, rows, settle))


def _keeps_starting_again(attempt: Attempt, thread: Thread, state: SessionState) -> bool:
    """Whether a model has read the session several times over, or nothing shows that it will be continued."""
    request, was_known = attempt.request, attempt.conversation.session.state.head.length > 0
    is_stray = not (request.identity.session or request.previous or was_known) and thread[-1].turn > 1
    return is_stray or state.read_again > thread[-1].total


def _tokens(thread: Thread, length: int) -> int:
    return thread[length - 1].total if length else 0
