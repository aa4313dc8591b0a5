import pytest

from gateway.snapshots.queries import NotFound, SessionFilter, newest_snapshot
from tests.talk import user


async def test_a_sessions_newest_snapshot_is_found_behind_those_of_others(serve):
    gateway = await serve()
    sent = [await gateway.chat([user("Hello")], session=session) for session in "aab"]
    database = gateway.runtime.store.database
    assert (await newest_snapshot(database, SessionFilter("a")))["id"] == (await gateway.snapshot(sent[1]))["id"]
    with pytest.raises(NotFound):
        await newest_snapshot(database, SessionFilter("c"))
