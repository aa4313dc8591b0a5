"""Single messages of a request's thread. The database walks the thread, and hands over only those asked for."""

from collections.abc import Sequence

from sqlalchemy import select

from gateway.core.tasks import computed
from gateway.explain.needle import Needle
from gateway.inspector.passages import FURTHER_PIECE, passage, written_out
from gateway.inspector.requests import parts_of
from gateway.snapshots.queries import NotFound
from gateway.snapshots.snapshot import Snapshot
from gateway.store.queries import path_to, text_with_id
from gateway.store.store import Store
from policies.text.jsontext import Json

_MOST_FOUND = 1000
_OF_A_BLOCK = 260


async def messages_at(store: Store, snapshot: Snapshot, positions: Sequence[int]) -> list[Json]:
    """Each as it was received, what it was shortened to, and the blocks that were put in front of it."""
    found = await _read(store, snapshot, positions)

    def shown(position: int, role: str, text: str) -> Json:
        shortened, blocks = snapshot.shortened.get(position), snapshot.detail.blocks
        return {
            "position": position,
            "role": role[:40],
            "received": passage(f"message.{position}", text),
            "shortened": passage(f"shortened.{position}", written_out(snapshot.dialect.read(shortened)))
            if shortened
            else None,
            "blocks": [
                {"tag": tag, **passage(f"block.{id}", snapshot.texts[id].rstrip(), length=_OF_A_BLOCK)}
                for tag, at, id in blocks
                if at == position
            ],
        }

    return [shown(*message) for message in found]


async def more_text(store: Store, snapshot: Snapshot, part: str, offset: int) -> Json:
    kind, _, name = part.partition(".")
    position = int(name) if name.isascii() and name.isdigit() and len(name) < 10 else None
    if kind == "message" and position is not None:
        text = next((text for _, _, text in await _read(store, snapshot, [position])), None)
    elif kind == "shortened" and position in snapshot.shortened:
        text = written_out(snapshot.dialect.read(snapshot.shortened[position]))
    elif kind == "block" and name in snapshot.texts:
        text = snapshot.texts[name].rstrip()
    else:
        text = (await parts_of(store, snapshot)).get(part)
    if text is None:
        raise NotFound(f'This snapshot has no part "{part}".')
    return passage(part, text, offset, FURTHER_PIECE)


async def positions_with(store: Store, snapshot: Snapshot, words: str) -> list[int]:
    """The first messages whose text or tool calls hold `words`, as `why` would find them."""
    if not words.strip():
        return []
    needle, sqlite = Needle(words), store.database.is_sqlite
    path = path_to(snapshot.row["session"], snapshot.row["leaf"])
    text = text_with_id(snapshot.row["session"], path.c.text).label("words")
    thread = select(path.c.position, path.c.shell, text).subquery()
    in_calls = thread.c.shell.contains(snapshot.dialect.messages.IN_CALLS) & needle.may_be_in(
        thread.c.shell, sqlite=sqlite
    )
    query = select(thread).where(needle.may_be_in(thread.c.words, sqlite=sqlite) | in_calls)
    rows = await store.database.rows(query.order_by(thread.c.position).limit(_MOST_FOUND))
    return await computed(
        lambda: [
            row.position for row in rows if needle.is_in_message(snapshot.dialect.unpacked(row.shell, row.words or ""))
        ],
        long=True,
    )


async def _read(store: Store, snapshot: Snapshot, positions: Sequence[int]) -> list[tuple[int, str, str]]:
    positions = [position for position in positions if position < 2**31]
    path = path_to(snapshot.row["session"], snapshot.row["leaf"], min(positions, default=0))
    query = select(path.c.position, path.c.role, path.c.shell, text_with_id(snapshot.row["session"], path.c.text))
    rows = await store.database.rows(query.where(path.c.position.in_(positions)).order_by(path.c.position))
    return await computed(
        lambda: [
            (at, role, written_out(snapshot.dialect.unpacked(shell, text or ""))) for at, role, shell, text in rows
        ],
        long=True,
    )
