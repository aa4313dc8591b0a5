import asyncio
from contextlib import suppress

import pytest

from gateway.core.tasks import Tasks
from gateway.store.store import open_store


async def test_a_task_that_loses_its_cancellation_does_not_hold_up_a_shutdown():
    tasks, started = Tasks(), asyncio.Event()

    async def stubborn():
        with suppress(asyncio.CancelledError):
            started.set()
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    task = tasks.start(stubborn())
    await started.wait()
    await tasks.cancel(patience=0.01)
    assert task.cancelled()


async def test_a_read_that_is_cancelled_just_as_it_ends_is_cancelled(store_url, monkeypatch):
    async def ends_as_it_is_cancelled(link):
        asyncio.get_running_loop().call_soon(reading.cancel)
        return []

    async def read_and_go_on():
        await store.linked("a")
        await asyncio.sleep(5)

    async with open_store(store_url) as store:
        monkeypatch.setattr(store.reader, "linked", ends_as_it_is_cancelled)
        with pytest.raises(asyncio.CancelledError):
            await (reading := asyncio.create_task(read_and_go_on()))
