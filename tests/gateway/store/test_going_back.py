"""A restore, or a failover to a standby that lagged, takes the store back to an earlier time under running workers."""

import asyncio

import pytest

from gateway.data.layout import session_tables
from gateway.store import tables
from tests.rig import error, eventually, once
from tests.stock import contents
from tests.talk import system, turn, user

pytestmark = pytest.mark.both_stores

ORDER = [system("Be brief."), user("我的订单号是 A2001")]


async def restore(gateway, backup):
    async with gateway.runtime.store.database.writing() as connection:
        for table in (tables.sessions, tables.prompts, *session_tables()):
            await connection.execute(table.delete())
            if rows := backup[table.name]:
                await connection.execute(table.insert(), rows)


@pytest.mark.parametrize("lost", ["a turn", "a failed request"])
@pytest.mark.parametrize("meanwhile", [[], ["b", "c", "d"]], ids=["at once", "after another replica has gone on"])
async def test_what_a_worker_stored_before_is_stored_again(serve, upstream, lost, meanwhile):
    one, other = await serve(), await serve()
    await one.chat([system("Be"), user("a")])
    backup = await contents(one.store)
    upstream.script += [error(500)] * (lost == "a failed request")
    await one.snapshot(await one.send(ORDER))
    await restore(one, backup)
    for text in meanwhile:
        await other.chat([user(text)])

    await one.chat(ORDER)
    earlier = [message for text in ("a", *meanwhile) for message in turn(text)]
    expected = [ORDER[0], *earlier, *turn(ORDER[1]["content"]), user("z")]
    assert (await other.chat([user("z")])).messages == expected == (await other.snapshot())["sent"]["messages"]


async def test_a_reply_that_was_under_way_does_not_break_its_session(serve, upstream):
    one, other, release = await serve(), await serve(), asyncio.Event()
    await one.chat([user("a")])
    backup = await contents(one.store)
    await one.chat(ORDER)
    upstream.script.append(once(release))
    asking = asyncio.create_task(one.send([ORDER[0], *turn("a"), *turn(ORDER[1]["content"]), user("b")]))
    await eventually(lambda: len(upstream.chats) == 3)
    await restore(one, backup)
    release.set()
    await asking
    following = await other.chat([user("z")], headers={"x-context-history": "gateway"})
    assert following.messages == [*turn("a"), user("z")]
