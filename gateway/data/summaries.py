"""What an operator can do to a session's summary: read it, strike an entry, or have it made again."""

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import OperatorError
from gateway.core.identity import Identity
from gateway.memory.forgetting import forget
from gateway.pipeline.attempt import summary_shape
from gateway.pipeline.runtime import Runtime
from gateway.pipeline.summariser import SummaryRequest
from gateway.pipeline.summary_jobs import SummaryTask
from gateway.sessions.cache import CachedSession
from gateway.sessions.threads import Threads
from gateway.snapshots.detail import LayerRecord
from gateway.snapshots.queries import SessionFilter, one_session, snapshot_query
from gateway.snapshots.snapshot import load_snapshot
from gateway.store.queries import moved_chat_on
from gateway.store.rows import decoded, encoded
from gateway.store.state import SessionState
from gateway.store.tables import checkpoints, profiles, sessions, snapshots
from gateway.upstreams.paths import APIPath
from gateway.upstreams.requester import Requester
from gateway.upstreams.target import target_for
from policies.dialects.data_controls import DataControls
from policies.dialects.known import DIALECTS
from policies.layers.base import Context
from policies.layers.plan_input import PlanInput
from policies.layers.registry import layers_of
from policies.layers.summary import Notes
from policies.layers.transcript import words_of
from policies.schema.policy import Policy
from policies.summary.facts import blank_entry
from policies.text.jsontext import loads
from policies.thread.checkpoint import Entry, Summary
from policies.thread.messages import Thread


class SessionSummary(Struct, frozen=True):
    """A session as its latest answered request left it."""

    runtime: Runtime
    identity: Identity
    state: SessionState
    thread: Thread
    memory: CachedSession
    policy_name: str
    policy: Policy
    requester: Requester
    budget: int
    cut: int
    transcribed: list[int]
    """The positions of the messages that the latest request's transcript held."""

    async def entries(self) -> list[Entry]:
        """The transcript's messages, what the summary is made from, and what the session gives to a profile."""
        settings, struck, dates = self.policy.summary, frozenset(self.state.struck), self.memory.dates
        summary = None
        if settings:
            shape = summary_shape(settings)
            summary = await self.runtime.store.reader.furthest(self.identity.key, shape, self.thread, Summary)
        inputs = PlanInput(
            self.policy, self.budget, self.runtime.count, self.thread,
            summary=summary or Summary(), struck=struck, dates=dates,
        )  # fmt: skip
        entries = [
            replace(
                blank_entry(message), field="transcript", text=message.said, quote=words, said_at=dates.get(message.id)
            )
            for message in (self.thread[position] for position in self.transcribed if position < self.cut)
            if (words := words_of(inputs, message))
        ]
        if settings:
            whole = {entry.key for entry in entries}
            context = Context(inputs, layers_of(self.policy).wording, self.budget, cut=self.cut)
            entries += [entry for entry in Notes("summary", settings).entries(context) if entry.key not in whole]
        given = await self.runtime.store.database.rows(profiles.select().where(profiles.c.session == self.identity.key))
        listed = {entry.key for entry in entries}
        for row in given:
            entries += [e for e in decoded(row.entries, tuple[Entry, ...]) if e.text and e.key not in listed]
        return sorted(entries, key=lambda entry: entry.position)

    async def strike(self, key: str) -> Entry:
        """The entry goes for good: from the transcript, the summary and what this session gives to a profile."""
        entries = await self.entries()
        entry = next((entry for entry in entries if entry.key == key), None)
        if entry is None:
            raise OperatorError(f'The summary has no entry "{key}". `ctxmode summary show` lists them.')
        turns = [entry.origin] if entry.field == "transcript" else []
        await forget(self.runtime.store.database, self.identity.key, keys=[key], turns=turns)
        return entry

    async def rebuild(self, *, with_model: bool = True) -> str:
        """Drops every cut and summary, and has the model start again. Returns why it could not finish, if so."""
        key = self.identity.key
        async with self.runtime.store.database.writing() as connection:
            locked = await connection.execute(sessions.select().where(sessions.c.key == key).with_for_update())
            state = decoded(locked.one().state, SessionState)
            await connection.execute(checkpoints.delete().where(checkpoints.c.session == key))
            renewed = encoded(replace(state, revision=state.revision + 1, jobs={}))
            await connection.execute(sessions.update().where(sessions.c.key == key).values(state=renewed))
        settings = self.policy.summary
        if settings is None or settings.method != "model" or not self.cut:
            return ""
        if not with_model:
            return "neither a config nor --upstream says where it is"
        config = self.runtime.config.current
        order = SummaryRequest(config, self.identity, self.requester, self.policy_name, settings, self.thread, self.cut)
        return await self.runtime.summaries.catch_up(SummaryTask(order, self.state.epoch), pieces=len(self.thread))


async def summary_of(runtime: Runtime, which: SessionFilter) -> SessionSummary:
    store, session = runtime.store, await one_session(runtime.store.database, which)
    identity = Identity.of_row(session)
    answered = snapshots.c.session == identity.key, moved_chat_on()
    latest = await store.database.rows(snapshot_query().where(*answered).order_by(snapshots.c.seq.desc()).limit(1))
    if not latest:
        raise OperatorError("That session has no answered request, so it has no summary.")
    row, policies = latest[0], runtime.config.current.router.policies
    if row.policy not in policies:
        raise OperatorError(
            f'That session is under the policy "{row.policy}", which this config lacks. Name it with --config.'
        )
    snapshot = await load_snapshot(store, row._asdict() | {"leaf": None, "reply": None})
    cut = max((end for _, end, fate, _ in snapshot.detail.marks if fate == "dropped"), default=0)
    lines = snapshot.layers.get("transcript", LayerRecord()).items
    transcribed = [line.position for line in lines if line.span and line.position is not None]
    (state, _), memory = await store.session(identity), CachedSession()
    thread = await Threads(runtime.store, runtime.count).stored(
        identity.key, memory, state.head, DIALECTS[state.dialect]
    )
    envelope = loads(snapshot.texts[snapshot.detail.envelope_text]) if snapshot.detail.envelope_text else {}
    target = target_for(runtime.config.current.settings, row.model)
    controls = DataControls.of(snapshot.dialect, envelope)
    requester = Requester(identity.tenant, {}, target, APIPath.of(snapshot.dialect), controls)
    names = (row.policy, policies[row.policy], requester)
    return SessionSummary(
        runtime, identity, state, thread, memory, *names, row.budget, min(cut, len(thread)), transcribed
    )
