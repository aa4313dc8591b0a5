"""The record of deletions, from which every worker learns what to drop from its memory."""

from sqlalchemy import Boolean, Column, Double, Index, Table, Text

from gateway.store.tables import Serial, metadata

# Written under one lock, so rows appear in the order of `seq`. One that is not `finished` has rows left to remove.
deletions = Table(
    "deletions",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("key", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("finished", Boolean, nullable=False),
    Index("deletions_by_key", "key"),
    Index("deletions_by_progress", "finished", "at"),
    sqlite_autoincrement=True,
)
