"""Where a session's snapshots quote other sessions, so that words which are deleted can be blotted out of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.store.tables import deletions, quotes, texts
from policies.candidates import Section
from policies.text.jsontext import digest, loads

Place = tuple[str, int, int]
"""The id of the quoted message, and where its words start and end."""
Places = dict[str, list[Place]]
"""By the key of the quoted session."""
_BLOT = "█"


def places_in(section: Section) -> Places:
    found: defaultdict[str, list[Place]] = defaultdict(list)
    for item in section.items:
        if item.source and item.span:
            session, _, message = item.source.partition(" ")
            found[session].append((message, *item.span))
    return dict(found)


def forgotten_key(session: str, message: str) -> str:
    """Under which the removal of one message's memory is noted in `deletions`."""
    return digest("forgotten", session, message)


def blotted(text: str, places: Iterable[Place]) -> str:
    """The length stays, since a snapshot knows its items by where they stand."""
    for _, start, end in places:
        text = text[:start] + _BLOT * len(text[start:end]) + text[end:]
    return text


async def deleted_since(connection: AsyncConnection, quoted: Mapping[str, Places], at: float) -> dict[str, list[Place]]:
    """By text, the places whose words were deleted while the request that quotes them was being answered."""
    each = [(id, source, place) for id, found in quoted.items() for source in found for place in found[source]]
    keys = {key for _, source, place in each for key in (source, forgotten_key(source, place[0]))}
    gone = set(await connection.scalars(select(deletions.c.key).where(deletions.c.key.in_(keys), deletions.c.at > at)))
    found: defaultdict[str, list[Place]] = defaultdict(list)
    for id, source, place in each if gone else ():
        if source in gone or forgotten_key(source, place[0]) in gone:
            found[id].append(place)
    return found


async def blot(
    connection: AsyncConnection, source: str, messages: Collection[str] | None = None, most: int | None = None
) -> int:
    """Takes a session's words, or those of some of its messages, out of `most` texts. Returns how many it read."""
    rows = (await connection.execute(select(quotes).where(quotes.c.source == source).limit(most))).all()
    for row in rows:
        places = [place for place in loads(row.places) if messages is None or place[0] in messages]
        which = texts.c.session == row.session, texts.c.id == row.text
        if places and (text := await connection.scalar(select(texts.c.text).where(*which).with_for_update())):
            await connection.execute(texts.update().where(*which).values(text=blotted(text, places)))
    if rows and messages is None:
        done = tuple_(quotes.c.session, quotes.c.text).in_([(row.session, row.text) for row in rows])
        await connection.execute(quotes.delete().where(quotes.c.source == source, done))
    return len(rows)
