"""Single messages of a request's thread. The database walks the thread, and hands over only those asked for."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Struct
from sqlalchemy import ColumnElement, false, or_, select

from gateway.core.tasks import computed
from gateway.explain.needle import Needle, readable
from gateway.inspector.passages import passage, speaker, written_out
from gateway.snapshots.snapshot import Snapshot
from gateway.store.queries import path_to, text_with_id
from gateway.store.store import Store
from policies.dialects.content import ToolCall
from policies.dialects.dialect import Content
from policies.text.jsontext import Json

MOST_FOUND = 1000
_OF_A_BLOCK = 260
_LONGEST_STEP = 128
"""A result's call is looked for among so many messages before it."""


class Written(Struct, frozen=True):
    speaker: str
    received: str
    shortened: str | None


async def written_at(store: Store, snapshot: Snapshot, positions: Sequence[int], leaf: str = "") -> dict[int, Written]:
    """By position, in the thread that ends at `leaf`, or else at the request's last message."""
    positions, leaf = [position for position in positions if position < 2**31], leaf or snapshot.row["leaf"]
    found = await _read(store, snapshot, leaf, [(position, position) for position in positions])
    steps = [(position - _LONGEST_STEP, position) for position, content in found.items() if content.results]
    earlier = await _read(store, snapshot, leaf, steps, only_calls=True) if steps else {}

    def written(position: int, content: Content) -> Written:
        # Some clients give every step's calls the same ids, so the nearest counts.
        calls: dict[str, ToolCall] = {c.id: c for at, one in earlier.items() if at <= position for c in one.calls}
        shortened = snapshot.shortened.get(position)
        short = written_out(snapshot.dialect.read(shortened), calls) if shortened else None
        return Written(speaker(content), written_out(content, calls), short)

    return await computed(lambda: {position: written(position, one) for position, one in found.items()}, long=True)


async def messages_at(store: Store, snapshot: Snapshot, positions: Sequence[int]) -> list[Json]:
    """Each as it was received, what it was shortened to, and the blocks that were put in front of it."""
    owners = {item.block: name for name, layer in reversed(snapshot.layers.items()) for item in layer.items}
    return [
        {
            "position": position,
            "speaker": message.speaker,
            "received": passage(f"message.{position}", message.received),
            "shortened": passage(f"shortened.{position}", message.shortened) if message.shortened else None,
            "blocks": [
                {"tag": tag, "layer": owners.get(tag, "")}
                | passage(f"block.{id}", snapshot.texts[id].rstrip(), length=_OF_A_BLOCK)
                for tag, at, id in snapshot.detail.blocks
                if at == position
            ],
        }
        for position, message in (await written_at(store, snapshot, positions)).items()
    ]


async def messages_with(store: Store, snapshot: Snapshot, needle: Needle) -> list[Json]:
    """The first messages that hold the words: as `why` would find them, as the page shows them, or in their stubs."""
    sqlite, dialect = store.database.is_sqlite, snapshot.dialect
    path = path_to(snapshot.row["session"], snapshot.row["leaf"])
    text = text_with_id(snapshot.row["session"], path.c.text).label("words")
    thread = select(path.c.position, path.c.shell, text).subquery()
    may_hold = or_(*(needle.may_be_in(column, sqlite=sqlite) for column in thread.c["words", "shell"]))
    rows = await store.database.rows(select(thread).where(may_hold))

    def matches() -> list[Json]:
        received = ((row.position, dialect.unpacked(row.shell, row.words or "")) for row in rows)
        stubs = ((position, dialect.read(raw)) for position, raw in snapshot.shortened.items())
        found: dict[int, str] = {}
        for position, content in chain(received, stubs):
            for text in filter(needle.is_in, (written_out(content), readable(content))):
                found.setdefault(position, text)
        return [{"position": at, "excerpt": needle.excerpt(found[at])} for at in sorted(found)[:MOST_FOUND]]

    return await computed(matches, long=True)


async def _read(
    store: Store, snapshot: Snapshot, leaf: str, spans: Sequence[tuple[int, int]], *, only_calls: bool = False
) -> dict[int, Content]:
    session, dialect = snapshot.row["session"], snapshot.dialect
    path = path_to(session, leaf, min((first for first, _ in spans), default=0))
    wanted: ColumnElement[bool] = or_(false(), *(path.c.position.between(*span) for span in spans))
    wanted = wanted & path.c.shell.contains(dialect.messages.IN_CALLS) if only_calls else wanted
    query = select(path.c.position, path.c.shell, text_with_id(session, path.c.text)).where(wanted)
    rows = await store.database.rows(query.order_by(path.c.position))
    return await computed(lambda: {at: dialect.unpacked(shell, text or "") for at, shell, text in rows}, long=True)
