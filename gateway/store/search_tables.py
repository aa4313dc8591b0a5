"""The tables of documents and of vectors."""

from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Table, Text

from gateway.store.tables import AnyText, metadata

# `revision` is new after every change, so one row tells a replica whether it is up to date.
kb_collections = Table(
    "kb_collections",
    metadata,
    Column("name", Text, primary_key=True),
    Column("revision", Text, nullable=False),
)

# One row holds all of a document, so none is ever seen half indexed. `origin` is empty for an upload.
kb_documents = Table(
    "kb_documents",
    metadata,
    Column("collection", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("version", Text, nullable=False),
    Column("origin", AnyText, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("encoding", Text, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("pages", Integer, nullable=False),
    Column("passages", Integer, nullable=False),
    Column("added_at", Double, nullable=False),
    Column("headings", Text, nullable=False),
    Column("layout", LargeBinary, nullable=False),
    Column("text", AnyText, nullable=False),
    Column("postings", LargeBinary, nullable=False),
)

# `space` names the model and its settings. `passage` is a hash of the text, so a vector outlives edits elsewhere.
kb_vectors = Table(
    "kb_vectors",
    metadata,
    Column("collection", Text, primary_key=True),
    Column("document", Text, primary_key=True),
    Column("space", Text, primary_key=True),
    Column("passage", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)

# Which worker is embedding a collection.
kb_leases = Table(
    "kb_leases",
    metadata,
    Column("collection", Text, primary_key=True),
    Column("space", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("until", Double, nullable=False),
)

message_vectors = Table(
    "message_vectors",
    metadata,
    Column("session", Text, primary_key=True),
    Column("space", Text, primary_key=True),
    Column("message", Text, primary_key=True),
    Column("passages", Integer, nullable=False),
    Column("vectors", LargeBinary, nullable=False),
)

# What a turn that went on to call tools had found, so that every replica repeats it for the rest of the loop.
searches = Table(
    "searches",
    metadata,
    Column("session", Text, primary_key=True),
    Column("question", Text, primary_key=True),
    Column("shape", Text, primary_key=True),
    Column("json", Text, nullable=False),
)
