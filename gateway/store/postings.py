"""The keys of the index of memories, and taking memories out of it."""

from zlib import crc32

from sqlalchemy import ColumnElement, bindparam, select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.store.tables import memories, postings
from policies.text.jsontext import digest

_TERM_BITS = 32
_REMOVAL = postings.delete().where(
    postings.c.stamp == bindparam("of"), postings.c.term.between(bindparam("first"), bindparam("last"))
)


def first_key(tenant: str, scope: str) -> int:
    """A user's postings stand together. Two users may share a range, so what it finds is checked against the scope."""
    return int(digest(tenant, scope), 16) % 2**31 << _TERM_BITS


def term_key(first: int, term: str) -> int:
    return first + crc32(term.encode(errors="replace"))


async def unindex(connection: AsyncConnection, *conditions: ColumnElement[bool]) -> None:
    """Call it before changing or deleting these memories. Locking them waits for an indexer that is at them."""
    query = select(*memories.c["tenant", "scope", "stamp", "is_indexed"]).where(*conditions).with_for_update()
    firsts = [(r.stamp, first_key(r.tenant, r.scope)) for r in await connection.execute(query) if r.is_indexed]
    if firsts:
        ranges = [{"of": stamp, "first": first, "last": first + 2**_TERM_BITS - 1} for stamp, first in firsts]
        await connection.execute(_REMOVAL, ranges)
        await connection.execute(memories.update().where(*conditions).values(is_indexed=False))
