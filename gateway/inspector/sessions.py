"""Lists of sessions and of requests. Each is one page long, and quotes no more than the start of a message."""

from typing import Any

from sqlalchemy import ColumnElement, ScalarSelect, Select, func, or_, select

from gateway.core.tasks import computed
from gateway.snapshots.detail import Detail
from gateway.snapshots.queries import SessionFilter, is_switch, one_session, overview, session_overview
from gateway.store.database import Database
from gateway.store.queries import text_with_id
from gateway.store.rows import decoded
from gateway.store.tables import AnyText, messages, sessions, snapshots, texts
from policies.text.jsontext import Json

SESSIONS_A_PAGE = 30
REQUESTS_A_PAGE = 500
_QUOTED = 160
_NOTABLE_FLAGS = ("repeated", "over_budget", "truncated", "summary_failed")
_NOTABLE_AMONG, _MOST_NOTABLE = 5000, 5
_OF_THE_LAST = ("id", "policy", "outcome", "tokens_history", "tokens_sent")
_NAMES = ("session_id", "user_id", "agent_id", "tenant")


async def search(database: Database, words: str, page: int) -> Json:
    """Newest first. `words` is part of an id of the session, its user, agent or tenant, or a snapshot's whole id."""
    query = select(sessions).order_by(sessions.c.updated_at.desc())
    if words := words.strip():
        named = (sessions.c[name].icontains(words, autoescape=True) for name in _NAMES)
        of_snapshot = select(snapshots.c.session).where(snapshots.c.id == words).scalar_subquery()
        query = query.where(or_(*named, sessions.c.key == words, sessions.c.key == of_snapshot))
    found = query.offset(page * SESSIONS_A_PAGE).limit(SESSIONS_A_PAGE + 1).subquery()
    newest = select(func.max(snapshots.c.seq)).where(snapshots.c.session == found.c.key).correlate(found)
    rows = await database.rows(
        select(found, *snapshots.c[_OF_THE_LAST], _said("leaf").label("question"))
        .select_from(found)
        .outerjoin(snapshots, snapshots.c.seq == newest.scalar_subquery())
        .order_by(found.c.updated_at.desc())
    )
    last = (*_OF_THE_LAST, "question")
    listed = [session_overview(row._asdict()) | {"last": {name: getattr(row, name) for name in last}} for row in rows]
    return {"sessions": listed[:SESSIONS_A_PAGE], "more": len(listed) > SESSIONS_A_PAGE}


async def session_page(database: Database, key: str, before: int | None) -> Json:
    """Its newest requests, or those before the `seq` given, oldest first."""
    session = await one_session(database, SessionFilter(key))
    query = _requests().where(snapshots.c.session == session["key"], snapshots.c.seq < (before or 2**62))
    detail = text_with_id(snapshots.c.session, snapshots.c.detail)
    rows = await database.rows(query.add_columns(detail.label("written")).limit(REQUESTS_A_PAGE + 1))
    listed = await computed(
        lambda: _with_switches([_charted(row._asdict()) for row in reversed(rows)]), long=len(rows) > 100
    )
    first = await number_of(database, session["key"], rows[-1].seq) if rows else 1
    listed = [request | {"number": number} for number, request in enumerate(listed, first)]
    return {"session": session, "requests": listed[-REQUESTS_A_PAGE:], "more": len(rows) > REQUESTS_A_PAGE}


async def number_of(database: Database, session: str, seq: int) -> int:
    """A request's place in its session, from 1. It tells apart those of one turn."""
    query = select(func.count()).where(snapshots.c.session == session, snapshots.c.seq <= seq)
    return int((await database.rows(query))[0][0])


async def notable_requests(database: Database) -> list[Json]:
    """Of each session, the newest that failed, or that bears a sign of a bad answer."""
    recent = snapshots.c.seq > select(func.max(snapshots.c.seq) - _NOTABLE_AMONG).correlate(None).scalar_subquery()
    signs = or_(snapshots.c.outcome.not_in(("ok", "refused")), *map(snapshots.c.flags.contains, _NOTABLE_FLAGS))
    query = _requests().add_columns(*sessions.c[_NAMES]).join(sessions, sessions.c.key == snapshots.c.session)
    # Grouped by an expression, since SQLite would rather walk the whole index on `session` than sort.
    newest = (
        select(func.max(snapshots.c.seq)).where(recent, signs).group_by(snapshots.c.session.concat("")).correlate(None)
    )
    rows = await database.rows(query.where(snapshots.c.seq.in_(newest)).limit(_MOST_NOTABLE))
    return [overview(row._asdict()) for row in rows]


def _requests() -> Select[*tuple[Any, ...]]:
    said = _said("leaf").label("question"), _said("reply").label("answer")
    return select(snapshots, *said).order_by(snapshots.c.seq.desc())


def _said(column: str) -> ScalarSelect[str]:
    start: ColumnElement[str] = func.substr(texts.c.text, 1, _QUOTED, type_=AnyText)
    message = (messages.c.session == snapshots.c.session) & (messages.c.form == snapshots.c[column])
    text = select(messages.c.text).where(message).correlate(snapshots).scalar_subquery()
    ours = texts.c.session == snapshots.c.session
    return select(start).where(ours, texts.c.id == text).correlate(snapshots).scalar_subquery()


def _charted(row: Json) -> Json:
    """`budget` is in the model's tokens. `budget_counted` is in the gateway's, as all the other figures are."""
    written = row.pop("written")
    return overview(row) | {"budget_counted": int(row["budget"] / (decoded(written, Detail).ratio if written else 1))}


def _with_switches(requests: list[Json]) -> list[Json]:
    before = None
    for request in requests:
        if "switched" not in request["flags"] and is_switch(request, before):
            request["flags"].append("switched")
        if request["outcome"] == "ok" and "side_request" not in request["flags"]:
            before = request
    return requests
