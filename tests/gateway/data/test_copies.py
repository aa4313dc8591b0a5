"""A deletion takes the text wherever it went."""

import asyncio
import json

import pytest

from tests.rig import completion, eventually, once
from tests.stock import tables_holding
from tests.talk import turn, user

pytestmark = pytest.mark.both_stores

SECRET = "The door code is ZX7741."


def body(name, text=SECRET):
    return {"model": "gpt-4o", "user": name, "messages": [user(text)]}


async def post(gateway, name, session, text=SECRET):
    return await gateway.request(
        "POST", "/v1/chat/completions", json=body(name, text), headers={"x-session-id": session}
    )


async def test_a_users_sessions_include_those_that_named_them_only_in_the_body(serve):
    gateway = await serve()
    await post(gateway, "ann", "one")
    await post(gateway, "bob", "two", "Bob stays.")
    await gateway.request("POST", "/context/pins", json={"text": SECRET}, headers={"x-session-id": "one"})
    assert SECRET in await gateway.cli("export", "--user", "ann")
    assert "Deleted 1 session and 1 pin" in await gateway.cli("delete", "--user", "ann")
    assert not await tables_holding(gateway.store, SECRET) and await tables_holding(gateway.store, "Bob stays.")


@pytest.mark.parametrize("header", ["x-codex-parent-thread-id", "x-parent-session-id"])
async def test_a_sub_agents_copy_goes_with_its_parent_and_not_the_other_way(serve, header):
    gateway = await serve()
    await gateway.chat([user(SECRET)], session="root")
    for session, parent in (("child", "root"), ("grandchild", "child"), ("other", "root")):
        await gateway.chat([*turn(SECRET), user("Run the tests.")], session=session, headers={header: parent})
    await gateway.chat([user("Another tenant's.")], session="child", key="key-b", headers={header: "root"})
    assert "Deleted 1 session" in await gateway.cli("delete", "--session", "other")
    assert "Deleted 3 sessions" in await gateway.cli("delete", "--session", "root")
    assert not await tables_holding(gateway.store, SECRET) and await gateway.sql("SELECT count(*) FROM sessions") == [
        (1,)
    ]


@pytest.mark.parametrize("first", ["first", None])
async def test_a_chain_that_went_on_under_another_id_goes_with_its_start(serve, responses, first):
    gateway = await serve()
    await responses.chat(gateway, SECRET, session=first)
    [(key,)] = await gateway.sql("SELECT key FROM sessions")
    await responses.chat(gateway, "Go on.", session="second", previous_response_id="resp_0")
    await responses.chat(gateway, "Unrelated.", session=None)
    assert "Deleted 2 sessions" in await gateway.cli("delete", "--session", key)
    assert not await tables_holding(gateway.store, SECRET)


@pytest.mark.parametrize("named_by", ["header", "body"])
async def test_a_first_turn_that_is_under_way_when_its_user_is_deleted_is_not_stored(serve, upstream, named_by):
    gateway, released = await serve(), asyncio.Event()
    await gateway.chat([user("Hello.")], user="ann")
    upstream.script.append(once(released))
    sending = (
        gateway.send([user(SECRET)], session="new", user="ann") if named_by == "header" else post(gateway, "ann", "new")
    )
    waiting = asyncio.create_task(sending)
    await eventually(lambda: len(upstream.chats) == 2)
    await gateway.cli("delete", "--user", "ann")
    released.set()
    assert (await waiting).status == 200 and not await tables_holding(gateway.store, SECRET)
    await gateway.chat([user("I am back.")], session="new", user="ann")
    assert await tables_holding(gateway.store, "I am back.")


async def test_the_counts_of_a_session_that_is_deleted_at_once_stay(serve, upstream):
    gateway = await serve()
    upstream.script.append(completion())
    await gateway.chat([user("a")])
    await gateway.send([user("b")], stream=True)
    await gateway.cli("delete", "--session", "s")
    [figures] = json.loads(await gateway.cli("stats", "--json"))["policies"]
    assert figures["requests"] == 2
