"""The dull causes: the text was said in one session, and the later requests went to another."""

from collections.abc import Container

from sqlalchemy import select

from gateway.debugging.findings import Finding
from gateway.store.store import Store
from gateway.store.tables import sessions, snapshots
from policies.jsontext import Json

_MOST = 3
_SOON = 3600
"""Seconds. Another session of the same caller that begins later than this is taken to be meant as a new one."""


async def mixups(store: Store, session: Json, holders: Container[str], said_at: float) -> list[Finding]:
    """`holders` are the keys of the sessions that hold the text, and so cannot have missed it."""
    later = select(sessions).where(sessions.c.key != session["key"], sessions.c.updated_at > said_at)
    caller = later.where(sessions.c.tenant == session["tenant"], sessions.c.user_id == session["user_id"])
    caller = caller.where(sessions.c.created_at > said_at, sessions.c.created_at < session["updated_at"] + _SOON)
    queries = [caller.where(sessions.c.session_id == "")]
    if session["session_id"]:
        queries.insert(0, later.where(sessions.c.session_id == session["session_id"]))
    # Without a user id, a key's other sessions are other people's, unless this one looks cut short.
    if session["user_id"] or session["requests"] == 1:
        queries.append(caller.where(sessions.c.session_id.not_in(["", session["session_id"]])))

    found = []
    for n, query in enumerate(queries):
        rows = await store.database.rows(query.order_by(sessions.c.created_at).limit(20))
        for other in [row._asdict() for row in rows if row.key not in holders][: 1 if n else _MOST]:
            newest = select(snapshots.c.id).where(snapshots.c.session == other["key"]).order_by(snapshots.c.seq.desc())
            ids = await store.database.rows(newest.limit(1))
            found.append(Finding("cause", *apart(session, other), ids[0].id if ids else None, session=other["key"]))
    return found


def apart(holder: Json, other: Json) -> tuple[str, str]:
    """Why `other` is not the session that holds the text."""
    if not other["session_id"]:
        return "no_session_id", (
            "A later request from the same caller had no X-Session-Id, so it got no history but what it sent itself."
        )
    if not holder["session_id"]:
        return "no_session_id", f'It was said without an X-Session-Id, so session "{other["session_id"]}" lacks it.'
    if holder["session_id"] != other["session_id"]:
        return "other_session_id", (
            f'The same caller went on under another session id, "{other["session_id"]}". '
            "Sessions share nothing but a profile and a user's pins."
        )
    names = {"tenant": ("other_key", "key"), "user_id": ("other_user", "X-User-Id")}
    column = next((name for name in names if holder[name] != other[name]), "agent_id")
    code, what = names.get(column, ("other_agent", "X-Agent-Id"))
    theirs, ours = (f'"{row[column]}"' if row[column] else "none" for row in (other, holder))
    return code, (
        f'The id "{other["session_id"]}" was also used with another {what} ({theirs}, not {ours}). '
        "That is a separate session, which does not have the text."
    )
