"""Lists of requests. Each is one page long, and quotes no more than the start of a message."""

from typing import Any, Literal

from sqlalchemy import ColumnElement, ScalarSelect, Select, func, select

from gateway.inspector.branches import with_abandoned
from gateway.snapshots.queries import SessionFilter, overview, snapshot_query
from gateway.stats.report import Selection
from gateway.store.database import Database
from gateway.store.queries import moved_chat_on, of_message
from gateway.store.tables import AnyText, snapshots, texts
from policies.text.jsontext import Json

LISTED_A_PAGE = 50
_QUOTED = 160

Kind = Literal[
    "all", "failed", "timeout", "refused", "cancelled",
    "over_budget", "truncated", "repeated", "summary_failed", "cut", "switched",
]  # fmt: skip


async def requests_of_period(database: Database, which: Selection, only: Kind, before: int | None) -> Json:
    """Those that the overview counts for the same period, newest first. `over_budget` has failed ones as well."""
    start, end, _ = which.period()
    query = with_quotes().where(snapshots.c.at >= start, snapshots.c.at < end, snapshots.c.seq < (before or 2**62))
    query = query.where(snapshots.c.policy == which.policy) if which.policy else query
    query = query.where(*SessionFilter(tenant=which.tenant).conditions())
    rows = await database.rows(query.where(*_conditions(only)).limit(LISTED_A_PAGE + 1))
    listed = [overview(row._asdict()) for row in rows[:LISTED_A_PAGE]]
    return {"requests": await with_abandoned(database, listed), "more": len(rows) > LISTED_A_PAGE}


async def number_of(database: Database, session: str, seq: int) -> int:
    """A request's place in its session, from 1. It tells apart those of one turn."""
    query = select(func.count()).where(snapshots.c.session == session, snapshots.c.seq <= seq)
    return int((await database.rows(query))[0][0])


def with_quotes() -> Select[*tuple[Any, ...]]:
    said = start_of("leaf").label("question"), start_of("reply").label("answer")
    return snapshot_query().add_columns(*said).order_by(snapshots.c.seq.desc())


def start_of(column: Literal["leaf", "reply"]) -> ScalarSelect[str]:
    start: ColumnElement[str] = func.substr(texts.c.text, 1, _QUOTED, type_=AnyText)
    ours, text = texts.c.session == snapshots.c.session, of_message(column, "text")
    return select(start).where(ours, texts.c.id == text).correlate(snapshots).scalar_subquery()


def _conditions(only: Kind) -> list[ColumnElement[bool]]:
    outcome, flagged = snapshots.c.outcome, snapshots.c.flags.contains(only, autoescape=True)
    if only == "all":
        return []
    if only == "failed":
        return [outcome.not_in(("ok", "refused", "cancelled", "rejected")), ~snapshots.c.flags.contains("retried")]
    if only in ("timeout", "refused", "cancelled"):
        return [outcome == only]
    if only != "switched":
        return [flagged] if only == "over_budget" else [flagged, outcome == "ok"]
    earlier = snapshots.alias()
    previous = select(earlier.c.policy).where(earlier.c.session == snapshots.c.session, earlier.c.seq < snapshots.c.seq)
    policy = previous.where(moved_chat_on(earlier)).order_by(earlier.c.seq.desc()).limit(1).scalar_subquery()
    return [
        outcome == "ok",
        flagged | (moved_chat_on() & ~snapshots.c.flags.contains("fallback") & (snapshots.c.policy != policy)),
    ]
