"""Chats without an id are found by links, and a message's large media may be kept in `texts`."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "links",
        sa.Column("session", sa.Text, primary_key=True),
        sa.Column("slot", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("link", sa.Text, nullable=False),
    )
    op.create_index("links_by_link", "links", ["link"])
    op.create_index("pins_by_time", "pins", ["created_at"])
    op.create_index("messages_by_id", "messages", ["session", "id"])
