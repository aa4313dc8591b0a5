"""The list of sessions, and one session's requests."""

import re

from sqlalchemy import ColumnElement, case, func, literal, or_, select

from gateway.core.tasks import computed
from gateway.inspector.branches import with_abandoned
from gateway.inspector.lists import number_of, start_of, with_quotes
from gateway.snapshots.detail import Detail
from gateway.snapshots.queries import SessionFilter, is_switch, one_session, overview, session_overview
from gateway.store.database import Database
from gateway.store.queries import text_with_id
from gateway.store.rows import decoded
from gateway.store.tables import sessions, snapshots
from policies.text.jsontext import Json

SESSIONS_A_PAGE = 30
REQUESTS_A_PAGE = 500
_MOST_TENANTS = 20
_OF_THE_LAST = ("id", "policy", "outcome", "tokens_history", "tokens_sent")


async def search(database: Database, words: str, owner: SessionFilter, page: int) -> Json:
    """`words` is part of the id of a session, user or agent, or a whole tenant. Exact matches come first.

    Part of a tenant would match by chance, since most tenants are named by a hash.
    """
    query, rank = select(sessions).where(*owner.conditions()), literal(0).self_group()
    if words := words.strip():
        names = sessions.c["session_id", "user_id", "agent_id"]
        exact = or_(sessions.c.key == words, *(_holds(name, words, whole=True) for name in (*names, sessions.c.tenant)))
        query, rank = query.where(or_(exact, *(_holds(name, words) for name in names))), case((exact, 0), else_=1)
        query = query.order_by(rank)
    query = query.add_columns(rank.label("rank")).order_by(sessions.c.updated_at.desc())
    found = query.offset(page * SESSIONS_A_PAGE).limit(SESSIONS_A_PAGE + 1).subquery()
    newest = select(func.max(snapshots.c.seq)).where(snapshots.c.session == found.c.key).correlate(found)
    rows = await database.rows(
        select(found, *snapshots.c[_OF_THE_LAST], start_of("leaf").label("question"))
        .select_from(found)
        .outerjoin(snapshots, snapshots.c.seq == newest.scalar_subquery())
        .order_by(found.c.rank, found.c.updated_at.desc())
    )
    last = (*_OF_THE_LAST, "question")
    listed = [session_overview(row._asdict()) | {"last": {name: getattr(row, name) for name in last}} for row in rows]
    tenants = await _tenants_of(database, owner.user) if owner.user else []
    return {"sessions": listed[:SESSIONS_A_PAGE], "more": len(listed) > SESSIONS_A_PAGE, "tenants": tenants}


async def session_page(database: Database, key: str, before: int | None) -> Json:
    """Its newest requests, or those before the `seq` given, oldest first."""
    session = await one_session(database, SessionFilter(key))
    query = with_quotes().where(snapshots.c.session == session["key"], snapshots.c.seq < (before or 2**62))
    detail = text_with_id(snapshots.c.session, snapshots.c.detail)
    rows = await database.rows(query.add_columns(detail.label("written")).limit(REQUESTS_A_PAGE + 1))
    listed = await computed(lambda: _charted([row._asdict() for row in reversed(rows)]), long=len(rows) > 100)
    first = await number_of(database, session["key"], rows[-1].seq) if rows else 1
    for number, request in enumerate(listed, first):
        request["number"] = number
    shown = await with_abandoned(database, listed[-REQUESTS_A_PAGE:])
    return {"session": session, "requests": shown, "more": len(rows) > REQUESTS_A_PAGE}


async def _tenants_of(database: Database, user: str) -> list[str]:
    query = select(sessions.c.tenant).where(sessions.c.user_id == user).distinct().order_by(sessions.c.tenant)
    return [row.tenant for row in await database.rows(query.limit(_MOST_TENANTS))]


def _holds(column: ColumnElement[str], words: str, *, whole: bool = False) -> ColumnElement[bool]:
    """In any case. LIKE is quicker than a pattern, but may know only the case of A to Z."""
    if all(c.isascii() or c.lower() == c.upper() for c in words):
        escaped = re.sub("[%_!]", r"!\g<0>", words)
        return column.ilike(escaped if whole else f"%{escaped}%", escape="!")
    cases = ({c, *(other for other in (c.lower(), c.upper()) if len(other) == 1)} for c in words)
    pattern = "".join(f"(?:{'|'.join(map(re.escape, sorted(forms)))})" for forms in cases)
    return column.regexp_match(f"^{pattern}$" if whole else pattern)


def _charted(rows: list[Json]) -> list[Json]:
    """Adds the flags that show only against the answered request before.

    `budget` is in the model's tokens. `budget_counted` is in the gateway's, as all the other figures are.
    """
    requests, before, summary_before = [], None, None
    for row in rows:
        detail = decoded(written, Detail) if (written := row.pop("written")) else Detail()
        request: Json = overview(row) | {"budget_counted": int(row["budget"] / detail.ratio)}
        summary = [id for tag, _, id in detail.blocks if tag == "earlier_conversation"]
        if "switched" not in request["flags"] and is_switch(request, before):
            request["flags"].append("switched")
        if request["outcome"] == "ok" and "side_request" not in request["flags"]:
            request["flags"] += ["summary_changed"] * (before is not None and summary != summary_before)
            before, summary_before = request, summary
        requests.append(request)
    return requests
