"""Finds the replies, and the items of replies, that requests name by a provider's id."""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select

from gateway.core.identity import Identity
from gateway.store.database import Database
from gateway.store.rows import Row, decoded, encoded
from gateway.store.state import Tip
from gateway.store.tables import provider_ids, sessions
from policies.text.jsontext import digest

_PAGE = 400
_OWNER = sessions.c["tenant", "user_id", "session_id", "agent_id", "opening"]


class RecordedReply(Struct, frozen=True, omit_defaults=True):
    tip: Tip = Tip()
    """The end of its thread, or the item itself. Empty if the gateway did not see all of the conversation."""
    held_by: str = ""
    """Names the provider that remembers it just as it is recorded, if one does."""
    model: str = ""
    handed_down: str = ""
    """The id of a text: what a request that continues it leaves out."""
    items: tuple[str, ...] = ()
    """The ids of its items."""
    body_user: str = ""


class OwnedReply(Struct, frozen=True):
    owner: Identity
    reply: RecordedReply


def id_row(id: str, reply: RecordedReply) -> Row:
    return {"id": digest(id), "form": reply.tip.form, "json": encoded(reply)}


async def replies_named(database: Database, ids: Collection[str]) -> dict[str, list[OwnedReply]]:
    """Of every tenant, the latest session's first. Local servers may give the same id twice."""
    named, found = {digest(id): id for id in ids}, dict[str, list[OwnedReply]]()
    query = select(*provider_ids.c["id", "json"], *_OWNER).join(sessions, sessions.c.key == provider_ids.c.session)
    for start in range(0, len(named), _PAGE):
        some = provider_ids.c.id.in_(list(named)[start : start + _PAGE])
        for row in await database.rows(query.where(some).order_by(sessions.c.updated_at.desc())):
            reply = decoded(row.json, RecordedReply)
            owner = replace(Identity.of_row(row._mapping), body_user=reply.body_user)
            found.setdefault(named[row.id], []).append(OwnedReply(owner, reply))
    return found


def meant_by(who: Identity, candidates: list[OwnedReply]) -> list[OwnedReply]:
    """The caller's replies that an id may mean, one for each thread. Its own session comes first."""
    own = [found for found in candidates if who.may_continue(found.owner)]
    same_thread = [found for found in own if found.owner.key == who.key]
    same_session = [found for found in own if who.session and found.owner.session == who.session]
    closest = same_thread or same_session or own
    return list({found.reply.tip.id: found for found in reversed(closest)}.values())


async def forget_reply(database: Database, id: str, found: OwnedReply) -> None:
    """After this, no request can continue the reply or refer to its items. The session keeps its messages."""
    ids = provider_ids.c.id.in_([digest(name) for name in (id, *found.reply.items)])
    async with database.writing() as connection:
        await connection.execute(provider_ids.delete().where(provider_ids.c.session == found.owner.key, ids))
