"""Which requests a conversation no longer goes through, and what an edit or a regeneration replaced."""

from sqlalchemy import exists, func, select

from gateway.inspector.passages import passage
from gateway.inspector.threads import written_at
from gateway.snapshots.snapshot import Snapshot
from gateway.store.database import Database
from gateway.store.queries import moved_chat_on, of_message, path_to
from gateway.store.store import Store
from gateway.store.tables import sessions, snapshots
from policies.text.jsontext import Json, loads

_NEW_START = {"trimmed", "reworded", "afresh"}


async def abandoned(database: Database, *keys: str) -> dict[str, str | None]:
    """The ids of the answered requests that these sessions' threads have left, each with the next that was kept.

    Requests from before a thread last had its start changed are not judged, since nothing replaced those.
    """
    branched = exists().where(snapshots.c.session == sessions.c.key, snapshots.c.flags.contains("branched"))
    found: dict[str, str | None] = {}
    for row in await database.rows(select(*sessions.c["key", "state"]).where(sessions.c.key.in_(keys), branched)):
        found |= await _abandoned_in(database, row.key, loads(row.state))
    return found


async def with_abandoned(database: Database, requests: list[Json]) -> list[Json]:
    """Adds the flag `abandoned` to those of the requests' overviews that are."""
    left = await abandoned(database, *{request["session"] for request in requests})
    return [request | {"flags": request["flags"] + ["abandoned"] * (request["id"] in left)} for request in requests]


async def _abandoned_in(database: Database, session: str, state: Json) -> dict[str, str | None]:
    ours = snapshots.c.session == session
    thread = {row.id for row in await database.rows(select(path_to(session, state["head"]["form"]).c.id))}
    query = select(snapshots.c.id, of_message("leaf", "id").label("asked"), of_message("reply", "id").label("answer"))
    query = query.add_columns(snapshots.c.flags).where(ours, snapshots.c.at >= state.get("afresh_at", 0))
    rows = await database.rows(query.where(moved_chat_on()).order_by(snapshots.c.seq))
    rows = rows[max((n for n, row in enumerate(rows) if _NEW_START.intersection(row.flags.split())), default=0) :]
    # Of the replies to one message, the thread has one. If the client has tidied it, it is taken to be the newest.
    live = {row.asked: row.id for row in sorted(rows, key=lambda row: row.answer in thread) if row.asked in thread}
    found, following = dict[str, str | None](), None
    for row in reversed(rows):
        if live.get(row.asked) == row.id:
            following = row.id
        else:
            found[row.id] = following
    return found


async def replaced_by(store: Store, snapshot: Snapshot, before: Snapshot) -> Json | None:
    """The first message in which the request departs from the thread that the request `before` it left."""
    session, tip = snapshot.row["session"], before.row["reply"] or before.row["leaf"]
    if "branched" not in snapshot.row["flags"].split() or not tip:
        return None
    old, new = path_to(session, tip), path_to(session, snapshot.row["leaf"])
    shared = select(func.max(old.c.position)).where(old.c.id.in_(select(new.c.id)))
    last = (await store.database.rows(shared))[0][0]
    position = 0 if last is None else last + 1
    was = (await written_at(store, before, [position], tip)).get(position)
    now = (await written_at(store, snapshot, [position])).get(position)
    if was is None:
        return None
    return {
        "request": before.row["id"],
        "position": position,
        "was": passage(f"message.{position}", was.received),
        "now": now and passage(f"message.{position}", now.received),
    }
