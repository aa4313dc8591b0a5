"""Indexes and embeds memories after their turn, newest first. No reply waits for it."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, select, tuple_

from gateway.core.tasks import computed
from gateway.memory.reader import WHOLE
from gateway.search_models.client import Account, Models, space_of
from gateway.search_models.replies import packed
from gateway.store.database import Database
from gateway.store.postings import first_key, term_key
from gateway.store.prepared import PreparedWrite
from gateway.store.tables import memories, postings
from policies.memory.search import WINDOW, embedded_texts, postings_of
from policies.memory.turns import Memory
from policies.schema.search import EmbeddingSettings

_A_STEP = 10
_m = memories.c
_OURS = _m.tenant == bindparam("tenant"), _m.scope == bindparam("scope"), _m.stamp > 0
_UNINDEXED = select(*WHOLE, _m.anchor).where(*_OURS, _m.is_indexed == False)  # noqa: E712
_NEXT = _UNINDEXED.order_by(_m.stamp.desc()).limit(_A_STEP)


class Indexer:
    def __init__(self, database: Database, models: Models) -> None:
        self._database, self._models = database, models
        self._insert = PreparedWrite(database.insert(postings).on_conflict_do_nothing().inline())

    async def index(self, tenant: str, scope: str) -> None:
        """Raises `StoreError`."""
        while rows := await self._database.rows(_NEXT, {"tenant": tenant, "scope": scope}):
            await self._index(first_key(tenant, scope), rows)
            if len(rows) < _A_STEP:
                return

    async def embed(self, tenant: str, scope: str, account: Account, settings: EmbeddingSettings) -> None:
        """Raises `StoreError` or `Unavailable`."""
        space, ours = space_of(account.config, settings), {"tenant": tenant, "scope": scope}
        window = select(_m.session, _m.id, _m.space).where(*_OURS).order_by(_m.stamp.desc()).limit(WINDOW)
        missing = [row[:2] for row in await self._database.rows(window, ours) if not row.space.startswith(space)]
        for start in range(0, len(missing), _A_STEP):
            some = tuple_(_m.session, _m.id).in_(missing[start : start + _A_STEP])
            if not (rows := await self._database.rows(select(*WHOLE, _m.anchor).where(some))):
                continue
            made = await self._models.grouped(account, settings, [embedded_texts(Memory(*row[:-1])) for row in rows])
            async with self._database.writing() as connection:
                for row, vectors in zip(rows, made, strict=True):
                    change = memories.update().where(*_unchanged([row]))
                    await connection.execute(change.values(space=f"{space} {row.anchor}", vectors=packed(vectors)))

    async def _index(self, first: int, rows: Sequence[Any]) -> None:
        def keyed(memory: Memory) -> dict[int, int]:
            return {term_key(first, term): weight for term, weight in postings_of(memory).items()}

        made = await computed(lambda: {row.stamp: keyed(Memory(*row[:-1])) for row in rows}, long=True)
        async with self._database.writing() as connection:
            claim = memories.update().where(*_unchanged(rows), ~_m.is_indexed).values(is_indexed=True)
            stamps = list(await connection.scalars(claim.returning(_m.stamp)))
            added = sorted((term, stamp, weight) for stamp in stamps for term, weight in made[stamp].items())
            if added:
                await self._insert.run(
                    connection, [dict(zip(("term", "stamp", "weight"), p, strict=True)) for p in added]
                )


def _unchanged(rows: Sequence[Any]) -> list[Any]:
    """A memory may have been deleted, or have lost its reply or got another, since it was read."""
    names = "session", "id", "anchor", "reply_tokens"
    same = tuple_(*_m[names]).in_([tuple(getattr(row, name) for name in names) for row in rows])
    return [_m.session.in_({row.session for row in rows}), _m.id.in_({row.id for row in rows}), same]
