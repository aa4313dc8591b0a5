"""The tallies, and how far the log has been counted into them."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text

from gateway.store.tables import AnyText, metadata

# What happened in the `span` seconds from `start`. A span of 0 is all time.
tallies = Table(
    "tallies",
    metadata,
    Column("span", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("policy", Text, primary_key=True),
    Column("model", AnyText, primary_key=True),
    Column("counts", Text, nullable=False),
)

# One row: the last `seq` of each table that is in the tallies.
tallied = Table(
    "tallied",
    metadata,
    Column("snapshots", BigInteger, nullable=False),
    Column("model_calls", BigInteger, nullable=False),
)
