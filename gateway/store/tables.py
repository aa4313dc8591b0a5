"""The store's tables: those of sessions and the log first, then deletions, tallies, documents and vectors."""

import re

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
)

_ESCAPE = "\ufdd0"
_UNSTORABLE = f"[\x00\ud800-\udfff{_ESCAPE}]"


class AnyText(TypeDecorator[str]):
    """Plain text, except that a NUL or a lone surrogate, which databases refuse, is U+FDD0 and four hex digits."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or (value.isascii() and "\x00" not in value):
            return value
        return re.sub(_UNSTORABLE, lambda found: f"{_ESCAPE}{ord(found[0]):04x}", value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or _ESCAPE not in value:
            return value
        return re.sub(f"{_ESCAPE}([0-9a-f]{{4}})", lambda found: chr(int(found[1], 16)), value)


Serial = BigInteger().with_variant(Integer, "sqlite")
metadata = MetaData()

secrets = Table(
    "secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("key", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("session_id", Text, nullable=False),
    Column("agent_id", Text, nullable=False),
    Column("opening", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("requests", Integer, nullable=False),
    Column("head", Text),
    Column("state", Text, nullable=False),
    Index("sessions_by_owner", "tenant", "user_id", "session_id"),
    Index("sessions_by_id", "session_id"),
    Index("sessions_by_time", "updated_at"),
)

# Messages' texts and large media, blocks and the parts of snapshots: each once in a session, under its hash.
texts = Table(
    "texts",
    metadata,
    Column("session", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("text", AnyText, nullable=False),
)

# System prompts and tool lists, as JSON: each once for a tenant.
prompts = Table(
    "prompts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("json", Text, nullable=False),
)

# A row is one exact form of a message after one exact form of its parent. `shell` is its JSON without those.
messages = Table(
    "messages",
    metadata,
    Column("session", Text, primary_key=True),
    Column("form", Text, primary_key=True),
    Column("parent", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("position", Integer, nullable=False),
    Column("role", AnyText, nullable=False),
    Column("text", Text, nullable=False),
    Column("shell", Text, nullable=False),
    Column("said_at", Double),
    Index("messages_by_id", "session", "id"),
)

# Cuts, under the shape of the policy that made them, and models' summaries, under that of their fields and prompt.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("session", Text, primary_key=True),
    Column("shape", Text, primary_key=True),
    Column("anchor", Text, primary_key=True),
    Column("reach", Integer, nullable=False),
    Column("json", Text, nullable=False),
    Column("entries", Text, nullable=False),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("session", Text, nullable=False),
    Column("policy", Text, nullable=False),
    Column("config", Text, nullable=False),
    Column("model", AnyText, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("status", Integer, nullable=False),
    Column("stream", Boolean, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("budget", Integer, nullable=False),
    Column("tokens_received", Integer, nullable=False),
    Column("tokens_history", Integer, nullable=False),
    Column("tokens_sent", Integer, nullable=False),
    Column("sources", Text, nullable=False),
    Column("flags", Text, nullable=False),
    Column("prompt_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("cache_write_tokens", BigInteger),
    Column("completion_tokens", BigInteger),
    Column("first_token_ms", Double),
    Column("upstream_ms", Double, nullable=False),
    Column("gateway_ms", Double, nullable=False),
    Column("system", Text),
    Column("tools", Text),
    Column("leaf", Text),
    Column("reply", Text),
    Column("detail", Text, nullable=False),
    # What the model of the provider's cache expects, as in `Reuse`. Null in rows of format 0004 and earlier.
    Column("tokens_reusable", Integer),
    Column("tokens_stored", Integer),
    Column("history_reusable", Integer),
    Index("snapshots_by_id", "id", unique=True),
    Index("snapshots_by_session", "session", "seq"),
    Index("snapshots_by_system", "system"),
    Index("snapshots_by_tools", "tools"),
    sqlite_autoincrement=True,
)

# Calls that the gateway made on its own account.
model_calls = Table(
    "model_calls",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("at", Double, nullable=False),
    Column("session", Text, nullable=False),
    Column("purpose", Text, nullable=False),
    Column("policy", Text, nullable=False),
    Column("model", AnyText, nullable=False),
    Column("error", AnyText),
    Column("prompt_tokens", BigInteger, nullable=False),
    Column("completion_tokens", BigInteger, nullable=False),
    Column("ms", Double, nullable=False),
    Column("cached_tokens", BigInteger),
    Index("model_calls_by_session", "session"),
)

# `scope` is a hash of the next three. `session_id` is empty for a pin that holds in all of a user's sessions.
pins = Table(
    "pins",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("session_id", Text, nullable=False),
    Column("text", AnyText, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("pins_by_time", "created_at"),
)

# Hashes of what the next request of a chat without an id may begin with. Each turn replaces them.
links = Table(
    "links",
    metadata,
    Column("session", Text, primary_key=True),
    Column("slot", Integer, primary_key=True, autoincrement=False),
    Column("link", Text, nullable=False),
    Index("links_by_link", "link"),
)

# `id` is a hash of a provider's id for a reply, or for one of its items. `form` names the message that it ends with.
provider_ids = Table(
    "provider_ids",
    metadata,
    Column("session", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("form", Text, nullable=False),
    Column("json", Text, nullable=False),
    Index("provider_ids_by_id", "id"),
)

# A user or another session, of the same tenant, whose text the session holds. `opening` names a chat without an id.
owners = Table(
    "owners",
    metadata,
    Column("session", Text, primary_key=True),
    Column("user_id", Text, primary_key=True),
    Column("session_id", Text, primary_key=True),
    Column("opening", Text, primary_key=True),
    Index("owners_by_owner", "user_id", "session_id", "opening"),
)

# What each session gives to a profile. `scope` is the header, its value and the agent.
profiles = Table(
    "profiles",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("scope", Text, primary_key=True),
    Column("session", Text, primary_key=True),
    Column("entries", Text, nullable=False),
    Column("updated_at", Double, nullable=False),
    Index("profiles_by_session", "session"),
)

# The turns of each session's current thread, for the user's other chats. `anchor` is the id of a turn's last message.
# A row with a `stamp` of 0 has no text. Its `id` is the key of words that the user has removed.
memories = Table(
    "memories",
    metadata,
    Column("session", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("stamp", BigInteger, nullable=False),
    Column("is_indexed", Boolean, nullable=False),
    Column("language", Text, nullable=False),
    Column("space", Text, nullable=False),
    Column("anchor", Text, nullable=False),
    Column("chat", Text, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("question_tokens", Integer, nullable=False),
    Column("reply_tokens", Integer, nullable=False),
    Column("question", AnyText, nullable=False),
    Column("reply", AnyText, nullable=False),
    Column("vectors", LargeBinary),
    Index("memories_by_stamp", "tenant", "scope", "stamp"),
    Index("memories_by_turn", "tenant", "scope", "turn", "stamp"),
    Index("memories_by_progress", "tenant", "scope", "is_indexed", "stamp"),
    Index("memories_by_session", "session", "turn"),
)

# The index of `memories`, from which it can be made again. `term` is a hash of the tenant and scope, then of a term.
postings = Table(
    "postings",
    metadata,
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("stamp", BigInteger, primary_key=True, autoincrement=False),
    Column("weight", SmallInteger, nullable=False),
    Index("postings_by_stamp", "stamp", "term"),
    sqlite_with_rowid=False,
)

# Where one of a session's `texts` quotes the session `source`: for each place, the message's id, a start and an end.
quotes = Table(
    "quotes",
    metadata,
    Column("session", Text, primary_key=True),
    Column("text", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("places", Text, nullable=False),
    Index("quotes_by_source", "source"),
)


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


# What happened in the `span` seconds from `start`. A span of 0 is all time. `tenant` is empty if none is known.
tallies = Table(
    "tallies",
    metadata,
    Column("span", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("tenant", Text, primary_key=True),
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
