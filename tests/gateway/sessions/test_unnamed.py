import asyncio
import json

import pytest

from gateway.data.retention import expire
from tests.rig import completion, error, eventually, once
from tests.stock import pin, tables_holding
from tests.talk import assistant, chatter, turn, user

pytestmark = pytest.mark.both_stores


async def listed(gateway):
    return sorted((s["title"], s["requests"]) for s in json.loads(await gateway.cli("sessions", "--json")))


async def test_chats_that_open_alike_are_listed_and_expire_each_on_its_own(serve, upstream):
    replicas, released = [await serve(), await serve()], asyncio.Event()
    for gateway in replicas:
        await gateway.chat([user("Hi")], session=None)
    upstream.script += [once(released)] * 2
    both = asyncio.gather(*(replicas[0].send([*turn("Hi"), user(name)], session=None) for name in ("Ann", "Bob")))
    await eventually(lambda: len(upstream.chats) == 4)
    released.set()
    await both
    await replicas[1].chat([*turn("Hi"), *turn("Bob", "OK, tidied."), user("More")], session=None)
    assert await listed(replicas[0]) == [("Hi / Ann", 2), ("Hi / Bob / More", 3)]

    [(newest,)] = await replicas[0].sql("SELECT max(updated_at) FROM sessions")
    assert await expire(replicas[0].runtime.store.database, newest) == 1
    assert not await tables_holding(replicas[0].store, "Ann")


async def test_a_failed_request_a_regeneration_and_an_edit_stay_in_their_chat(serve, upstream):
    gateway, history = await serve(), chatter(4, words=3)
    for end in (1, 3, 5):
        upstream.script += [error(500)] * (end > 1) + [completion(history[end]["content"])]
        while (await gateway.send(history[:end], session=None)).status != 200:
            pass
    await gateway.chat(history[:5], session=None)
    await gateway.chat([*history[:4], user("Edited")], session=None)
    assert len(await listed(gateway)) == 1


async def test_the_bodys_user_names_chats_to_delete_and_gives_no_pins_or_profile(serve):
    gateway = await serve(profile={"method": "rules"})
    await pin(gateway, "Pays by invoice.", user="ann")
    for name in ("ann", "bob"):
        body = {"model": "gpt-4o", "user": name, "messages": [user(f"My name is {name.title()} Quill.")]}
        for _ in range(2):
            await gateway.request("POST", "/v1/chat/completions", json=body)
            assert gateway.upstream.last.body == body
    assert "Deleted 2 sessions" in await gateway.cli("delete", "--user", "ann")
    assert [bool(await tables_holding(gateway.store, f"{name} Quill")) for name in ("Ann", "Bob")] == [False, True]


@pytest.mark.parametrize("odd", [{"role": 5}, {"role": "assistant", "content": 5}, {"content": "a"}])
@pytest.mark.parametrize("place", [1, 8, 15, 17])
async def test_a_malformed_message_anywhere_is_named(serve, odd, place):
    history = [*chatter(8, words=1), user("a"), assistant("b")]
    history[place] = odd
    answer = await (await serve()).send(history, session=None)
    assert (answer.status, f"messages[{place}]" in answer.problem) == (400, True)
