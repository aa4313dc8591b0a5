import asyncio

import pytest

from gateway.store.batcher import Batcher


async def test_calls_that_arrive_together_share_a_round_trip_and_each_gets_its_own_result():
    trips = []

    async def run(items):
        trips.append(items)
        return [ValueError() if item == 2 else -item for item in items]

    batcher = Batcher(run, patience=60, most=3)
    first, second, third, fourth = await asyncio.gather(*map(batcher.submit, (1, 2, 3, 4)), return_exceptions=True)
    assert (trips, first, type(second), third, fourth) == ([[1, 2, 3], [4]], -1, ValueError, -3, -4)


async def test_calls_that_are_ready_share_a_round_trip_and_those_that_arrive_meanwhile_share_the_next():
    trips, begun, released = [], asyncio.Event(), asyncio.Event()

    async def run(items):
        trips.append(len(items))
        begun.set()
        await released.wait()
        return items

    batcher = Batcher(run, patience=60)
    calls = [batcher.submit(n) for n in range(9)]
    await asyncio.sleep(0)
    calls.append(batcher.submit(9))
    await begun.wait()
    for n in range(2):
        calls.append(batcher.submit(n))
        await asyncio.sleep(0)
    released.set()
    await asyncio.gather(*calls)
    assert trips == [10, 2]


async def test_every_call_behind_a_round_trip_that_hangs_times_out_and_is_still_done():
    begun, released, done = asyncio.Event(), asyncio.Event(), []

    async def run(items):
        begun.set()
        await released.wait()
        done.extend(items)
        return items

    batcher = Batcher(run, patience=0.02)
    calls = [batcher.submit(1)]
    await begun.wait()
    calls.append(batcher.submit(2))
    await asyncio.wait(calls, timeout=30)
    calls.append(batcher.submit(3))
    await asyncio.wait(calls, timeout=30)
    for call in calls:
        with pytest.raises(TimeoutError):
            call.result()
    released.set()
    await batcher.flush()
    assert done == [1, 2, 3]
