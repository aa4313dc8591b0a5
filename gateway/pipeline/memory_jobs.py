"""After a turn: indexes and embeds the user's new memories, and keeps their profile from growing without end."""

import logging
from collections.abc import Awaitable, Callable, Hashable
from functools import partial

from sqlalchemy import tuple_

from gateway.core.jobs import JobQueue
from gateway.core.tasks import computed
from gateway.memory.forgetting import settle_removals
from gateway.memory.indexing import Indexer
from gateway.pipeline.attempt import Attempt
from gateway.search_models.client import Account, Models
from gateway.search_models.local import Unavailable
from gateway.store.database import StoreError
from gateway.store.rows import Rows
from gateway.store.state import SessionState
from gateway.store.store import Store
from gateway.store.tables import profiles
from gateway.store.writer import Write
from policies.layers.profile import MOST_PARTS, surplus
from policies.schema.search import EmbeddingSettings
from policies.schema.summary import ProfileSettings
from policies.thread.messages import Thread

log = logging.getLogger(__name__)

_AT_ONCE = 4
_PARTS_A_STEP = 200


class MemoryJobs:
    def __init__(self, store: Store, models: Models, *, remote_models: bool = True) -> None:
        self._store, self._indexer, self._remote_models = store, Indexer(store.database, models), remote_models
        self._in_store, self._with_models = JobQueue(), JobQueue()

    async def finish(self) -> None:
        await self._in_store.finish()
        await self._with_models.finish()

    async def close(self) -> None:
        await self._in_store.close()
        await self._with_models.close()

    def after_turn(self, attempt: Attempt, thread: Thread, state: SessionState) -> None:
        tenant, policy, profile = attempt.request.identity.tenant, attempt.policy, attempt.profile

        def submit(queue: JobQueue, key: Hashable, work: Callable[[], Awaitable[None]]) -> None:
            queue.submit((tenant, key), partial(_logged, work), tenant=tenant, slots=_AT_ONCE)

        if policy.past_chats and (scope := attempt.memory_scope) and not thread[-1].pending_calls:
            submit(self._in_store, scope, partial(self._indexer.index, tenant, scope))
            if (settings := policy.past_chats.embeddings) and (self._remote_models or not settings.model):
                submit(self._with_models, scope, partial(self._embed, attempt, scope, settings, state.epoch))
        if policy.profile and profile and len(profile.stored) > MOST_PARTS:
            submit(
                self._in_store, ("profile", profile.scope), partial(self._prune, tenant, profile.scope, policy.profile)
            )

    async def _embed(self, attempt: Attempt, scope: str, settings: EmbeddingSettings, epoch: str) -> None:
        request = attempt.request
        account = Account(request.config, attempt.route.policy, request.requester(attempt.policy))
        try:
            await self._indexer.embed(request.identity.tenant, scope, account, settings)
        finally:
            if calls := account.take_calls():
                await self._store.write_if_up(Write(request.identity, epoch, request.at, Rows(model_calls=calls)))

    async def _prune(self, tenant: str, scope: str, settings: ProfileSettings) -> None:
        database, parts = self._store.database, await self._store.reader.profile(tenant, scope)
        leaving = await computed(lambda: surplus(parts, settings), long=True)
        for start in range(0, len(leaving), _PARTS_A_STEP):
            await settle_removals(database, some := leaving[start : start + _PARTS_A_STEP])
            unchanged = tuple_(profiles.c.session, profiles.c.updated_at).in_([(key, parts[key][0]) for key in some])
            async with database.writing() as connection:
                await connection.execute(
                    profiles.delete().where(profiles.c.tenant == tenant, profiles.c.scope == scope, unchanged)
                )


async def _logged(work: Callable[[], Awaitable[None]]) -> None:
    try:
        await work()
    except (StoreError, Unavailable) as error:
        log.warning("work on a user's memories waits for their next turn", extra={"problem": str(error)})
