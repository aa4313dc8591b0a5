"""A session lists the users and sessions whose text it holds, and its state names what kind of client it has.

A snapshot says how much of its request the provider's cache could serve.
"""

import json

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0005", "0004"

_PAGE = 500
_SESSIONS = sa.text("SELECT key, user_id, state FROM sessions WHERE key > :after ORDER BY key LIMIT :page")
_ENVELOPES = sa.text(
    """SELECT text FROM texts WHERE session = :key AND text LIKE '{%'
    AND (text LIKE :chat OR text LIKE :responses)"""
).bindparams(chat='%"messages":null%', responses='%"input":null%')


def upgrade() -> None:
    for name in ("tokens_reusable", "tokens_stored", "history_reusable"):
        op.add_column("snapshots", sa.Column(name, sa.Integer))
    owners = op.create_table(
        "owners",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("session", "user_id", "session_id", "opening")),
    )
    op.create_index("owners_by_owner", "owners", ["user_id", "session_id", "opening"])
    connection, after = op.get_bind(), ""
    while rows := connection.execute(_SESSIONS, {"after": after, "page": _PAGE}).all():
        for key, user, written in rows:
            if (client := _client(state := json.loads(written))) != "sends_new":
                change = sa.text("UPDATE sessions SET state = :state WHERE key = :key")
                connection.execute(change, {"key": key, "state": json.dumps(state | {"client": client})})
            names = set() if user else set(map(_user_in, connection.scalars(_ENVELOPES, {"key": key})))
            for name in names - {""}:
                connection.execute(owners.insert(), {"session": key, "user_id": name, "session_id": "", "opening": ""})
        after = rows[-1].key


def _client(state: dict[str, object]) -> str:
    aside = state.get("aside")
    if state.get("sliding"):
        return "keeps_last"
    if isinstance(aside, dict) and aside.get("before"):
        return "moved_once"
    return "resends" if state.get("client_history") else "resends_loop" if state.get("resends_steps") else "sends_new"


def _user_in(envelope: str) -> str:
    """The user that a request's body named. The text may also be a message that only looks like such a body."""
    try:
        body = json.loads(envelope)
        name = body.get("user") or body.get("safety_identifier") or body["metadata"]["user_id"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
    return name.strip() if isinstance(name, str) and name.isprintable() and len(name) <= 256 else ""
