"""The gateway's own calls may be served from a provider's cache, as the rounds of the recall tool are."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0004", "0003"


def upgrade() -> None:
    op.add_column("model_calls", sa.Column("cached_tokens", sa.BigInteger))
