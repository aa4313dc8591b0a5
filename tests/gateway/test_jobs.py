import asyncio

import pytest

from gateway.core.jobs import JobQueue
from tests.rig import eventually


class Jobs:
    """Jobs that run until they are ended. The first letter of a job's name is its tenant."""

    def __init__(self):
        self.queue, self.started, self._ends = JobQueue(capacity=12), [], {}

    def submit(self, name, key=None, slots=4):
        end = self._ends[name] = asyncio.Event()

        async def work():
            self.started.append(name)
            await end.wait()

        self.queue.submit(key or name, work, tenant=name[0], slots=slots)

    def end(self, *names):
        for name in names or self._ends:
            self._ends[name].set()


@pytest.fixture
async def jobs():
    yield (made := Jobs())
    await made.queue.close()


async def test_a_free_slot_goes_to_the_tenant_with_the_fewest_and_the_last_to_one_with_none(jobs):
    for name in ("a1", "a2", "a3", "a4", "a5", "b1", "b2", "c1", "d1"):
        jobs.submit(name)
    await eventually(lambda: len(jobs.started) == 4)
    assert jobs.started == ["a1", "a2", "a3", "b1"]
    jobs.end("a1", "a2")
    await eventually(lambda: len(jobs.started) == 6)
    assert jobs.started[4:] == ["c1", "d1"]


async def test_a_key_runs_one_job_at_a_time_and_only_its_newest_waits(jobs):
    for name in ("a1", "a2", "a3"):
        jobs.submit(name, key="session")
    await asyncio.sleep(0)
    assert jobs.started == ["a1"]
    jobs.end()
    await jobs.queue.finish()
    assert jobs.started == ["a1", "a3"]
    assert "session" not in jobs.queue


async def test_one_tenant_cannot_fill_the_queue(jobs):
    for name in (*(f"a{n}" for n in range(20)), "b1"):
        jobs.submit(name, slots=1)
    jobs.end()
    await jobs.queue.finish()
    assert sorted(jobs.started) == [*(f"a{n}" for n in range(7)), "b1"]


async def test_a_job_that_fails_is_logged_and_frees_its_slot(jobs, caplog):
    async def fail():
        raise ValueError

    jobs.queue.submit("failing", fail, slots=1)
    jobs.submit("a1", slots=1)
    await eventually(lambda: jobs.started)
    assert "background work failed" in caplog.text
    caplog.clear()


async def test_closing_starts_no_waiting_job(jobs):
    jobs.submit("a1", slots=1)
    jobs.submit("b1", slots=1)
    await eventually(lambda: jobs.started)
    await jobs.queue.close()
    assert jobs.started == ["a1"]
