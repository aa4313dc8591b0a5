"""A user's turns can be searched from their other chats, and a snapshot says where it quotes another session."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0006", "0005"


def upgrade() -> None:
    def columns(kind: type, *names: str) -> list[sa.Column[object]]:
        return [sa.Column(name, kind, nullable=False, autoincrement=False) for name in names]

    op.create_table(
        "memories",
        *columns(sa.Text, "session", "id", "tenant", "scope"),
        *columns(sa.BigInteger, "stamp"),
        *columns(sa.Boolean, "is_indexed"),
        *columns(sa.Text, "language", "space", "anchor", "chat"),
        *columns(sa.Integer, "turn", "question_tokens", "reply_tokens"),
        *columns(sa.Text, "question", "reply"),
        sa.Column("vectors", sa.LargeBinary),
        sa.PrimaryKeyConstraint("session", "id"),
    )
    op.create_index("memories_by_stamp", "memories", ["tenant", "scope", "stamp"])
    op.create_index("memories_by_turn", "memories", ["tenant", "scope", "turn", "stamp"])
    op.create_index("memories_by_progress", "memories", ["tenant", "scope", "is_indexed", "stamp"])
    op.create_index("memories_by_session", "memories", ["session", "turn"])
    op.create_table(
        "postings",
        *columns(sa.BigInteger, "term", "stamp"),
        *columns(sa.SmallInteger, "weight"),
        sa.PrimaryKeyConstraint("term", "stamp"),
        sqlite_with_rowid=False,
    )
    op.create_index("postings_by_stamp", "postings", ["stamp", "term"])
    op.create_table(
        "quotes",
        *columns(sa.Text, "session", "text", "source", "places"),
        sa.PrimaryKeyConstraint("session", "text", "source"),
    )
    op.create_index("quotes_by_source", "quotes", ["source"])
