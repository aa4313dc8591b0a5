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


async def test_only_a_crowd_waits_for_a_call_that_comes_just_after_it():
    trips = []

    async def run(items):
        trips.append(len(items))
        return items

    async def trips_of(calls):
        trips.clear()
        early = [batcher.submit(n) for n in range(calls)]
        await asyncio.sleep(0)
        await asyncio.gather(*early, batcher.submit(calls))
        return list(trips)

    batcher = Batcher(run, patience=60)
    assert await trips_of(3) == [3, 1]
    assert await trips_of(10) == [11]
    # The next few calls may be the first of another crowd. If they are not, the waiting ends.
    assert [await trips_of(1) for _ in range(5)] == [[2], [2], [2], [1, 1], [1, 1]]


async def test_a_crowd_that_never_stops_growing_is_still_served():
    async def run(items):
        return items

    batcher = Batcher(run, patience=10, most=10**9)
    first, *_ = [batcher.submit(n) for n in range(10)]
    while not first.done():
        batcher.submit(1)
        await asyncio.sleep(0)
    assert first.result() == 0
    await batcher.flush()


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
