import time

import pytest

from gateway.data.retention import expire
from tests.rig import eventually
from tests.stock import POLICY, pin, stock, tables_holding
from tests.talk import user

pytestmark = pytest.mark.both_stores


async def test_an_idle_session_goes_with_its_pins_and_profile_part_while_the_users_pins_stay(serve):
    gateway = await serve(**POLICY)
    await stock(gateway, "Zebediah")
    await pin(gateway, "Zebediah never came.", session="unused")
    await pin(gateway, "Ann prefers mornings.", user="ann")
    await gateway.chat([user("Zebediah, without a session id")], session=None)
    await gateway.chat([user("Plan it.")], session="busy", headers={"x-agent-id": "planner"})
    await pin(gateway, "Still wanted.", session="busy")
    cutoff = time.time()
    await gateway.chat([user("Do it.")], session="busy")
    await gateway.chat([user("Another without an id")], session=None)

    assert await expire(gateway.runtime.store.database, cutoff) == 2

    assert not await tables_holding(gateway.store, "Zebediah")
    assert sorted(await gateway.sql("SELECT session_id FROM sessions")) == [("",), ("busy",), ("busy",)]
    assert sorted(await gateway.sql("SELECT text FROM pins")) == [("Ann prefers mornings.",), ("Still wanted.",)]


async def test_nothing_expires_until_retention_is_set(serve):
    gateway = await serve()
    await gateway.chat([user("Hello")])
    async with gateway.runtime.store.database.writing() as connection:
        await connection.exec_driver_sql("UPDATE sessions SET updated_at = 0")
    replica = await serve()
    await replica.chat([user("Hello")], session="recent")
    assert len(await gateway.sql("SELECT key FROM sessions")) == 2

    await serve({"retention": "30d"})

    async def only_the_recent_one_is_left():
        return await gateway.sql("SELECT session_id FROM sessions") == [("recent",)]

    await eventually(only_the_recent_one_is_left)
