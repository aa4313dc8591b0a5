"""Finds snapshots and sessions."""

import time
from contextlib import suppress
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, func, select

from gateway.core.errors import OperatorError
from gateway.store.database import Database
from gateway.store.tables import sessions, snapshots
from policies.schema import units
from policies.text.jsontext import Json, loads

_WHO = ("tenant", "user_id", "session_id", "agent_id")
_NO_SWITCH = ("fallback", "side_request")
_REFERENCES = ("system", "tools", "leaf", "reply", "detail")

_FAILED = snapshots.c.outcome.not_in(("ok", "cancelled"))


class NotFound(OperatorError):
    """Says what was looked for, and how to find it."""


class SessionFilter(Struct, frozen=True):
    """Narrows sessions. `session` is a session id, or the key of one in the store."""

    session: str | None = None
    tenant: str | None = None
    user: str | None = None
    agent: str | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        given = {"tenant": self.tenant, "user_id": self.user, "agent_id": self.agent}
        found = [sessions.c[name] == value for name, value in given.items() if value is not None]
        if self.session is not None:
            found.append((sessions.c.session_id == self.session) | (sessions.c.key == self.session))
        return found


def period_start(since: str) -> float:
    """`since` is a length of time, or `all`."""
    if since == "all":
        return 0
    with suppress(ValueError):
        if length := units.seconds(since):
            return max(0, time.time() - length)
    raise OperatorError(f'"{since[:40]}" is not a length of time, such as 30m, 24h or 7d, or "all".')


def snapshot_query() -> Select[*tuple[Any, ...]]:
    return select(snapshots, *sessions.c[_WHO]).join(sessions, sessions.c.key == snapshots.c.session)


async def recent_snapshots(
    database: Database,
    which: SessionFilter,
    limit: int,
    *,
    after: int = 0,
    policy: str | None = None,
    failed: bool = False,
    start: float = 0,
) -> list[Json]:
    """The newest `limit`, oldest first."""
    query = snapshot_query().where(snapshots.c.seq > after, *which.conditions(), *_narrowed(policy, start))
    if failed:
        query = query.where(_FAILED)
    rows = await database.rows(query.order_by(snapshots.c.seq.desc()).limit(limit))
    return [overview(row._asdict()) for row in reversed(rows)]


async def sampled_snapshots(
    database: Database,
    which: SessionFilter,
    size: int,
    *,
    policy: str | None = None,
    failed: bool = False,
    start: float = 0,
) -> list[Json]:
    """Whole rows of answered requests, or of failed ones, each as likely as any other. Oldest first."""
    outcome = _FAILED if failed else snapshots.c.outcome == "ok"
    chosen = select(snapshots.c.seq).where(outcome, *_narrowed(policy, start)).correlate(None)
    if conditions := which.conditions():
        chosen = chosen.where(snapshots.c.session.in_(select(sessions.c.key).where(*conditions).correlate(None)))
    query = snapshot_query().where(snapshots.c.seq.in_(chosen.order_by(func.random()).limit(size)))
    return [row._asdict() for row in await database.rows(query.order_by(snapshots.c.seq))]


async def find_snapshot(database: Database, id: str | None) -> Json:
    """By its id or the start of it; the newest if there is none."""
    query = snapshot_query().order_by(snapshots.c.seq.desc()).limit(1)
    if id is not None:
        query = snapshot_query().where(snapshots.c.id >= id, snapshots.c.id < id + "g").limit(2)
    rows = await database.rows(query) if id is None or id.isalnum() else []
    if len(rows) != 1:
        problem = (
            f'More than one snapshot begins "{id}"' if rows else f'No snapshot "{id}"' if id else "No snapshot yet"
        )
        raise NotFound(f"{problem} in {database.name}. `ctxmode logs` lists them.")
    return rows[0]._asdict()


async def newest_snapshot(database: Database, which: SessionFilter) -> Json:
    query = snapshot_query().where(*which.conditions()).order_by(snapshots.c.seq.desc()).limit(1)
    if not (rows := await database.rows(query)):
        raise NotFound(f"No such requests in {database.name}. `ctxmode sessions` lists the sessions.")
    return rows[0]._asdict()


async def recent_sessions(database: Database, which: SessionFilter, limit: int) -> list[Json]:
    """Newest first."""
    query = select(sessions).where(*which.conditions()).order_by(sessions.c.updated_at.desc()).limit(limit)
    return [session_overview(row._asdict()) for row in await database.rows(query)]


async def one_session(database: Database, which: SessionFilter) -> Json:
    found = await recent_sessions(database, which, 6)
    if not found:
        raise NotFound(f'No session "{which.session}" in {database.name}. `ctxmode sessions` lists them.')
    if len(found) > 1:
        listed = "".join(
            f"\n  {s['key']}  tenant={s['tenant']} user={s['user_id']} agent={s['agent_id']} api={s['api']}"
            for s in found
        )
        raise NotFound(f'More than one session has the id "{which.session}". Name it by its key instead:{listed}')
    return found[0]


def overview(row: Json) -> Json:
    """A snapshot's figures, without what has to be put together from other tables."""
    shown = {name: value for name, value in row.items() if name not in _REFERENCES}
    return shown | {"sources": loads(row["sources"]), "flags": row["flags"].split()}


def is_switch(row: Json, before: Json | None) -> bool:
    """Routes flag their own switches. One by the X-Context-Policy header shows only against the request `before`."""
    if before is None or any(flag in one["flags"] for one in (row, before) for flag in _NO_SWITCH):
        return "switched" in row["flags"]
    return bool(row["policy"] != before["policy"])


def session_overview(row: Json) -> Json:
    state = loads(row["state"])
    shown = {name: row[name] for name in ("key", *_WHO, "opening", "created_at", "updated_at", "requests")}
    policy = (state["mode"] or {}).get("policy")
    return shown | {
        "title": state.get("title", ""),
        "messages": state["head"]["length"],
        "policy": policy,
        "api": state.get("dialect", "chat"),
    }


def _narrowed(policy: str | None, start: float) -> list[ColumnElement[bool]]:
    return [*([snapshots.c.policy == policy] if policy else ()), *([snapshots.c.at >= start] if start else ())]
