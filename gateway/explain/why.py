"""Where a text was said, which requests showed it to the model, and what would have kept it."""

from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from gateway.config.loader import Config
from gateway.core.identity import Identity
from gateway.core.tasks import computed
from gateway.explain.findings import Finding
from gateway.explain.needle import Needle
from gateway.explain.remedies import remedies
from gateway.explain.request_names import Names
from gateway.explain.session_mismatch import apart, mixups, said_before
from gateway.explain.sources import left_to_past_chats, sources, unsent_items
from gateway.explain.timeline import lapse, runs, story, subject
from gateway.explain.traces import MOST_REQUESTS, Traces, sessions_of, traces_in
from gateway.explain.visibility import Sighting, sightings
from gateway.snapshots.queries import NotFound, SessionFilter, find_snapshot, snapshot_query
from gateway.snapshots.snapshot import Snapshot, load_snapshot
from gateway.store.store import Store
from gateway.store.tables import snapshots
from policies.text.english import ENGLISH
from policies.text.jsontext import Json
from policies.text.reasons import because, in_pieces, in_words
from policies.text.tokens import Count

USUAL_LIMIT = 5
_MOST_CANDIDATES = 200
_MOST_TRIED = 3
"""Sessions for which settings are tried. Each costs a few plans of its whole thread."""


class _Case(Struct, frozen=True):
    session: Json
    traces: Traces
    seen: list[Sighting]

    @property
    def is_private(self) -> bool:
        """The text is this session's own. A document or a prompt would have reached another session as well."""
        return bool(self.traces.said) or any("pins" in sighting.through for sighting in self.seen)

    def was_sent_in(self, request: Json) -> bool:
        return any(sighting.through for sighting in self.seen if sighting.request.id == request["id"])


class Why(Struct, frozen=True):
    store: Store
    config: Config
    count: Count
    language: Mapping[str, str] = field(default_factory=lambda: ENGLISH)

    async def explain(
        self, text: str, which: SessionFilter, snapshot: str | None = None, limit: int = USUAL_LIMIT
    ) -> Json:
        """With `snapshot`, its session as far as that request."""
        needle, row, until, notes = Needle(text), None, None, list[Finding]()
        if snapshot:
            row = await find_snapshot(self.store.database, snapshot)
            which, until = SessionFilter(row["session"]), row["seq"]
        named = await sessions_of(self.store, which, _MOST_CANDIDATES) if which.session else []
        if which.session and not named:
            raise NotFound(
                f'No session "{which.session}" in {self.store.database.name}. `ctxmode sessions` lists them.'
            )
        candidates = named or await sessions_of(self.store, which, _MOST_CANDIDATES + limit, needle)
        cases, rest = await self._cases(candidates, needle, limit, until)
        if not named and not cases and not rest:
            # Full-width forms cost another pass over the store, so they are looked for only now.
            candidates = await sessions_of(self.store, which, _MOST_CANDIDATES + limit, needle, wide=True)
            cases, rest = await self._cases(candidates, needle, limit, until)
        is_elsewhere = bool(named and not cases)
        last = await self._last_request(named[0]["key"], until) if is_elsewhere else None
        if is_elsewhere:
            cases, notes = await self._elsewhere(named[0], needle, limit, row, last)
            rest = []
        elif row and "side_request" in row["flags"]:
            verdict = because("side_held") if cases[0].was_sent_in(row) else because("side_lacked")
            notes.append(Finding("verdict", "side_request", verdict, row["id"]))
        if not rest:
            notes += await self._waiting(needle, named, cases, until, last)
        if not cases and not rest and not any(note.kind == "said" for note in notes):
            notes.append(Finding("note", "not_found", because("not_found", needle.text)))
            notes += unsent_items(last) if last else []
        elif not (named or cases or rest) and notes[-1].code == "documents":
            notes.append(Finding("verdict", "never_sent", because("never_sent")))
        if rest:
            code = "many_more_sessions" if len(candidates) > _MOST_CANDIDATES else "more_sessions"
            notes.append(Finding("note", "more", because(code, len(rest))))
        holders = {session["key"] for session in (*rest, *(case.session for case in cases))}
        reports = [
            await self._report(case, needle, holders, fix=n < _MOST_TRIED, is_named=bool(named))
            for n, case in enumerate(cases)
        ]
        overall = {"text": needle.text, "findings": self._worded(notes), "sessions": reports, "more": len(rest)}
        sent = {"sent": not is_elsewhere and cases[0].was_sent_in(row)} if row else {}
        return overall | sent | {"elsewhere": is_elsewhere}

    def _worded(self, findings: list[Finding]) -> list[Finding]:
        return [
            replace(finding, text=in_words(finding.text, self.language), pieces=in_pieces(finding.text, self.language))
            for finding in findings
        ]

    async def _waiting(
        self, needle: Needle, named: list[Json], cases: list[_Case], until: int | None, last: Snapshot | None
    ) -> list[Finding]:
        """Documents and pins, unless the session in question has the text from a message or was just sent it."""
        key = named[0]["key"] if named else cases[0].session["key"] if cases else None
        case = next((case for case in cases if case.session["key"] == key), None)
        if case and (case.traces.said or (case.seen and case.seen[-1].through)):
            return []
        return await sources(self.store, self.config, needle, last or await self._last_request(key, until))

    async def _last_request(self, session: str | None, until: int | None) -> Snapshot | None:
        query = snapshot_query().where(snapshots.c.session == session, snapshots.c.leaf.is_not(None))
        query = query.where(snapshots.c.seq <= until) if until else query
        rows = await self.store.database.rows(query.order_by(snapshots.c.seq.desc()).limit(1))
        return await load_snapshot(self.store, rows[0]._asdict()) if rows else None

    async def _cases(
        self, candidates: list[Json], needle: Needle, limit: int, until: int | None = None
    ) -> tuple[list[_Case], list[Json]]:
        """The first `limit` that do hold the text, and the candidates that were not looked at."""
        cases: list[_Case] = []
        for n, session in enumerate(candidates):
            if len(cases) == limit or n == _MOST_CANDIDATES + limit - 1:
                return cases, candidates[n:]
            if case := await self._case(session, needle, until):
                cases.append(case)
        return cases, []

    async def _case(self, session: Json, needle: Needle, until: int | None) -> _Case | None:
        if (traces := await traces_in(self.store, session["key"], needle, until)) is None:
            return None
        seen = await computed(lambda: sightings(traces, needle), long=True)
        replied = any(request.reply in traces.said for request, _ in traces.requests)
        return _Case(session, traces, seen) if seen or replied else None

    async def _elsewhere(
        self, named: Json, needle: Needle, limit: int, request: Json | None, last: Snapshot | None
    ) -> tuple[list[_Case], list[Finding]]:
        """The sessions that hold the text. First come those that may have been meant: of its id, or of its caller."""

        def related(other: Json) -> bool:
            same_caller = (other["tenant"], other["user_id"]) == (named["tenant"], named["user_id"])
            return other["key"] != named["key"] and (same_caller or other["session_id"] == named["session_id"] != "")

        for wide in (False, True):
            candidates = await sessions_of(self.store, SessionFilter(), 10_000, needle, wide=wide)
            cases, _ = await self._cases(sorted(candidates, key=lambda other: not related(other)), needle, limit)
            if cases:
                break
        verdict = because("not_yet") if request else because("not_here")
        notes = [Finding("verdict", "not_here", verdict, request["id"] if request else None)]
        if holder := next((case.session for case in cases if case.is_private and related(case.session)), None):
            cause = await apart(self.store, holder, named, is_about_other=True)
            notes.append((cause.kind == "note" and last and left_to_past_chats(self.config, holder, last)) or cause)
        return cases, notes

    async def _report(self, case: _Case, needle: Needle, holders: set[str], *, fix: bool, is_named: bool) -> Json:
        traces, last = case.traces, subject(case.seen)
        findings = await computed(lambda: story(traces, case.seen), long=True)
        if len(traces.requests) == MOST_REQUESTS:
            findings.append(Finding("note", "older", because("older_requests", MOST_REQUESTS)))
        findings += _vanished_system(traces, last, findings)
        said_at = case.seen[0].request.at if case.seen else traces.requests[-1][0].at
        # A session that has lost the text itself needs no other explanation.
        if case.is_private and (last is None or last.through):
            # If the session went on after the text was said, nothing suggests that its next request went astray.
            guesses = not is_named and len({sighting.request.turn for sighting in case.seen}) <= 1
            findings += await mixups(self.store, case.session, holders, said_at, guesses=guesses)
        first = case.seen[0] if case.seen else None
        # If a layer or a reply brought the text first, no change of session kept it from the model.
        if first and first.message is not None and first.message.role == "user":
            findings += filter(None, [await said_before(self.store, case.session, traces, needle, holders)])
        lost = next(reversed(lapse(case.seen)), last)
        if lost and not lost.through and lost.message is not None:
            position = lost.message.position
            if fix:
                snapshot = await load_snapshot(self.store, await find_snapshot(self.store.database, lost.request.id))
                struck = frozenset((await self.store.session(Identity.of_row(case.session)))[0].struck)
                asked = (snapshot, position, needle, self.config, self.count, struck)
                tried = await computed(lambda: remedies(*asked), long=True)
                findings += [replace(finding, position=position) if finding.snapshot else finding for finding in tried]
            else:
                findings.append(Finding("note", "untried", because("untried")))
        names = Names(traces)
        told = {"findings": self._worded(findings), "runs": runs(names, case.seen), "numbered_by": names.noun}
        return case.session | {"sent": bool(last and last.through)} | told


def _vanished_system(traces: Traces, last: Sighting | None, told: list[Finding]) -> list[Finding]:
    """Whatever the text, a bot that has lost its system prompt seems to have become stupid."""
    if last is None or last.request.system or any(finding.code == "system_vanished" for finding in told):
        return []
    had = [request for request, _ in traces.requests if request.system and "side_request" not in request.flags]
    if not had:
        return []
    text = because("system_last_sent", Names(traces).one(had[-1]))
    return [Finding("cause", "system_vanished", text, last.request.id)]
