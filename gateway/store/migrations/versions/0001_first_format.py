"""The first format."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_WHO = "s.tenant, s.user_id, s.session_id, s.agent_id"
_VIEWS = {
    "request_log": f"""
        SELECT n.seq, n.id, {{time:n.at}} AS time, {_WHO}, n.turn, n.policy, n.config, n.model, n.outcome, n.status,
            n.flags, n.budget, n.tokens_received, n.tokens_history, n.tokens_sent, n.sources, n.prompt_tokens,
            n.cached_tokens, n.completion_tokens, n.first_token_ms, n.upstream_ms, n.gateway_ms,
            (SELECT t.text FROM messages m JOIN texts t ON t.session = m.session AND t.id = m.text
                WHERE m.session = n.session AND m.form = n.leaf) AS last_message,
            (SELECT t.text FROM messages m JOIN texts t ON t.session = m.session AND t.id = m.text
                WHERE m.session = n.session AND m.form = n.reply) AS reply,
            (SELECT t.text FROM texts t WHERE t.session = n.session AND t.id = n.detail) AS detail
        FROM snapshots n JOIN sessions s ON s.key = n.session
    """,
    "session_log": f"""
        SELECT s.key, {_WHO}, {{time:s.created_at}} AS started, {{time:s.updated_at}} AS last_active, s.requests
        FROM sessions s
    """,
    "message_log": f"""
        SELECT {_WHO}, m.session, m.id, m.position, m.role, t.text, {{time:min(m.said_at)}} AS said
        FROM messages m
        JOIN sessions s ON s.key = m.session
        JOIN texts t ON t.session = m.session AND t.id = m.text
        GROUP BY {_WHO}, m.session, m.id, m.position, m.role, t.text
    """,
}


def upgrade() -> None:
    _tables()
    op.execute("INSERT INTO tallied VALUES (0, 0)")
    time = r"datetime(\1, 'unixepoch')" if op.get_bind().dialect.name == "sqlite" else r"to_timestamp(\1)"
    for name, query in _VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {re.sub('{time:(.*?)}', time, query)}")


def _tables() -> None:
    op.create_table(
        "checkpoints",
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("shape", sa.Text(), nullable=False),
        sa.Column("anchor", sa.Text(), nullable=False),
        sa.Column("reach", sa.Integer(), nullable=False),
        sa.Column("json", sa.Text(), nullable=False),
        sa.Column("entries", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("session", "shape", "anchor"),
    )
    op.create_table(
        "deletions",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("finished", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("deletions_by_key", "deletions", ["key"])
    op.create_index("deletions_by_progress", "deletions", ["finished", "at"])
    op.create_table(
        "kb_collections",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "kb_documents",
        sa.Column("collection", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("encoding", sa.Text(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.Column("pages", sa.Integer(), nullable=False),
        sa.Column("passages", sa.Integer(), nullable=False),
        sa.Column("added_at", sa.Double(), nullable=False),
        sa.Column("headings", sa.Text(), nullable=False),
        sa.Column("layout", sa.LargeBinary(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("postings", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("collection", "name"),
    )
    op.create_table(
        "kb_leases",
        sa.Column("collection", sa.Text(), nullable=False),
        sa.Column("space", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("collection", "space"),
    )
    op.create_table(
        "kb_vectors",
        sa.Column("collection", sa.Text(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.Column("space", sa.Text(), nullable=False),
        sa.Column("passage", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("collection", "document", "space", "passage"),
    )
    op.create_table(
        "message_vectors",
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("space", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("passages", sa.Integer(), nullable=False),
        sa.Column("vectors", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("session", "space", "message"),
    )
    op.create_table(
        "messages",
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("form", sa.Text(), nullable=False),
        sa.Column("parent", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("shell", sa.Text(), nullable=False),
        sa.Column("said_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("session", "form"),
    )
    op.create_table(
        "model_calls",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("prompt_tokens", sa.BigInteger(), nullable=False),
        sa.Column("completion_tokens", sa.BigInteger(), nullable=False),
        sa.Column("ms", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("model_calls_by_session", "model_calls", ["session"])
    op.create_table(
        "pins",
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("scope", "id"),
    )
    op.create_table(
        "profiles",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("entries", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "scope", "session"),
    )
    op.create_index("profiles_by_session", "profiles", ["session"])
    op.create_table(
        "prompts",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("json", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "searches",
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("shape", sa.Text(), nullable=False),
        sa.Column("json", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("session", "question", "shape"),
    )
    op.create_table(
        "secrets",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "sessions",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.Column("opening", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("requests", sa.Integer(), nullable=False),
        sa.Column("head", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("sessions_by_id", "sessions", ["session_id"])
    op.create_index("sessions_by_owner", "sessions", ["tenant", "user_id", "session_id"])
    op.create_index("sessions_by_time", "sessions", ["updated_at"])
    op.create_table(
        "snapshots",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("config", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=False),
        sa.Column("stream", sa.Boolean(), nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("budget", sa.Integer(), nullable=False),
        sa.Column("tokens_received", sa.Integer(), nullable=False),
        sa.Column("tokens_history", sa.Integer(), nullable=False),
        sa.Column("tokens_sent", sa.Integer(), nullable=False),
        sa.Column("sources", sa.Text(), nullable=False),
        sa.Column("flags", sa.Text(), nullable=False),
        sa.Column("prompt_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cached_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cache_write_tokens", sa.BigInteger(), nullable=True),
        sa.Column("completion_tokens", sa.BigInteger(), nullable=True),
        sa.Column("first_token_ms", sa.Double(), nullable=True),
        sa.Column("upstream_ms", sa.Double(), nullable=False),
        sa.Column("gateway_ms", sa.Double(), nullable=False),
        sa.Column("system", sa.Text(), nullable=True),
        sa.Column("tools", sa.Text(), nullable=True),
        sa.Column("leaf", sa.Text(), nullable=True),
        sa.Column("reply", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("snapshots_by_id", "snapshots", ["id"], unique=True)
    op.create_index("snapshots_by_session", "snapshots", ["session", "seq"])
    op.create_index("snapshots_by_system", "snapshots", ["system"])
    op.create_index("snapshots_by_tools", "snapshots", ["tools"])
    op.create_table(
        "tallied",
        sa.Column("snapshots", sa.BigInteger(), nullable=False),
        sa.Column("model_calls", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "tallies",
        sa.Column("span", sa.Integer(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("counts", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("span", "start", "policy", "model"),
    )
    op.create_table(
        "texts",
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("session", "id"),
    )
