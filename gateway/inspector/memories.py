"""A user's memories, as `/context/memories` gives them, with the sessions that they came from."""

from msgspec.structs import asdict
from sqlalchemy import select

from gateway.data.scope import find_user
from gateway.memory.listing import memories_of
from gateway.snapshots.queries import NotFound, SessionFilter
from gateway.store.store import Store
from gateway.store.tables import sessions
from policies.text.jsontext import Json

MEMORIES_A_PAGE = 50


async def memories_page(store: Store, tenant: str | None, user: str, words: str, before: int | None) -> Json:
    """A row's `sessions` are those that its chat's name fits, which are several if agents share the chat."""
    who = await find_user(store.database, tenant, user)
    rows = await (await memories_of(store, who)).listed(words.strip(), MEMORIES_A_PAGE, before or 2**62)
    chats, names = {row.chat for row in rows if row.chat}, sessions.c["key", "session_id"]
    theirs = select(*names).where(*SessionFilter(tenant=who.tenant, user=who.user).conditions())
    found = await store.database.rows(theirs.where(sessions.c.key.in_(chats) | sessions.c.session_id.in_(chats)))
    listed = [asdict(row) | {"sessions": [one.key for one in found if row.chat in one]} for row in rows]
    return {"tenant": who.tenant, "memories": listed, "more": not words and len(rows) >= MEMORIES_A_PAGE}


async def remove_memory(store: Store, tenant: str | None, user: str, id: str) -> Json:
    theirs = await memories_of(store, await find_user(store.database, tenant, user))
    if not await theirs.remove(id):
        raise NotFound("That user has no memory with that id.")
    return {"id": id, "deleted": True}
