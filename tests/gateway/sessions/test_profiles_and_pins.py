import json

import pytest

from tests.rig import SUMMARISER, completion, error, eventually
from tests.talk import chatter, system, turn, user

pytestmark = pytest.mark.both_stores

INTRODUCTION = "My name is Ada Quill. Always answer in French."
BY_RULES = {"method": "rules"}


async def greeted(gateway, session, **options):
    return (await gateway.chat([user("Hello")], session=session, **options)).text


async def pin(gateway, text, key="key-a", **who):
    headers = {f"x-{name}-id": value for name, value in who.items()}
    return await gateway.request("POST", "/context/pins", key=key, headers=headers, json={"text": text})


async def test_a_profile_follows_its_user_and_nobody_else(serve):
    gateway = await serve(profile=BY_RULES)
    assert (await gateway.chat([user(INTRODUCTION)], user="ada")).messages == [user(INTRODUCTION)]
    text = await greeted(gateway, "t", user="ada")
    assert ("Ada Quill" in text, "answer in French" in text) == (True, True)
    for other in [
        {"user": "bob"},
        {},
        {"user": "ada", "key": "key-b"},
        {"user": "ada", "headers": {"x-agent-id": "b"}},
    ]:
        assert "Ada" not in await greeted(gateway, "u", **other)


async def test_there_is_no_profile_unless_the_policy_turns_it_on(serve):
    gateway = await serve()
    await gateway.chat([user(INTRODUCTION)], user="ada")
    assert "Ada" not in await greeted(gateway, "t", user="ada")


@pytest.mark.parametrize("before", [[], turn("Hi there")])
async def test_what_is_edited_out_of_a_chat_leaves_the_profile(serve, before):
    gateway = await serve(profile=BY_RULES, history="client")
    await gateway.chat([*before, user(INTRODUCTION)], user="ada")
    assert "Ada" not in (await gateway.chat([*before, user("Never mind who I am.")], user="ada")).text
    assert "Ada" not in await greeted(gateway, "t", user="ada")


async def test_a_side_request_neither_empties_the_profile_nor_adds_to_it(serve):
    gateway = await serve(profile=BY_RULES, history="client")
    await gateway.chat([user(INTRODUCTION)], user="ada")
    await gateway.chat([system("You write titles."), user("From now on, reply with three words.")], user="ada")
    text = await greeted(gateway, "t", user="ada")
    assert ("Ada Quill" in text, "three words" in text) == (True, False)


async def test_a_client_that_trims_its_history_does_not_erase_the_profile(serve):
    gateway, history = await serve(profile=BY_RULES, history="client"), [*turn(INTRODUCTION), *chatter(6, words=5)]
    for end in range(1, len(history), 2):
        await gateway.chat(history[:end][-5:], user="ada")
    assert "Ada Quill" in await greeted(gateway, "t", user="ada")


async def test_the_model_writes_the_profile_now_and_then_and_can_undo_another_sessions_entry(serve, upstream):
    def summarise(received):
        french = {"field": "preferences", "text": "Antwortet auf Französisch", "quote": "immer auf Französisch"}
        undone = {"id": "e1", "quote": "wieder Deutsch"}
        return completion(json.dumps({"add": [french], "remove": [undone]}))

    gateway, upstream.summarise = await serve(profile={"model": SUMMARISER}), summarise
    for text in ["Hallo.", "Wie spät ist es?", "Bitte immer auf Französisch.", "Danke."]:
        await gateway.chat([user(text)], user="ada")
        await gateway.runtime.summaries.finish()
    assert len(upstream.summaries) == 1
    await greeted(gateway, "t", user="ada")
    await gateway.runtime.summaries.finish()
    assert "Französisch" in (await gateway.chat([user("wieder Deutsch bitte")], session="u", user="ada")).text
    await gateway.runtime.summaries.finish()
    assert "Französisch" not in await greeted(gateway, "v", user="ada")


async def test_the_last_turns_of_a_session_are_read_after_a_pause(serve, upstream):
    gateway = await serve(profile={"model": SUMMARISER, "pause": "50ms"})
    upstream.summarise = lambda received: completion("{}")
    for text in ["Hello.", "I keep bees."]:
        await gateway.chat([user(text)], user="ada")
    await eventually(lambda: any("bees" in asked.text for asked in upstream.summaries))


async def test_a_projects_profile_has_its_own_fields_and_follows_its_header(serve, upstream):
    fields = {"goal": "what the project is for", "stage": "where it stands"}
    gateway = await serve(profile={"scope": "X-Project-Id", "method": "model", "model": SUMMARISER, "fields": fields})
    added = {"add": [{"field": "stage", "text": "The prototype is in testing", "quote": "is in testing"}]}
    upstream.summarise = lambda received: completion(json.dumps(added))
    await gateway.chat([user("The prototype is in testing now.")], user="ada", headers={"x-project-id": "kite"})
    await eventually(lambda: gateway.sql("SELECT 1 FROM profiles"))
    assert "prototype is in testing" in await greeted(gateway, "t", user="bob", headers={"x-project-id": "kite"})
    assert "prototype" not in await greeted(gateway, "u", user="ada", headers={"x-project-id": "boat"})


async def test_a_pin_is_sent_through_any_cut_until_it_is_removed(serve):
    gateway, headers = await serve(budget=1000), {"x-session-id": "s"}
    made = (await pin(gateway, "VIP, prices in dollars", session="s")).body
    assert (await pin(gateway, "VIP, prices in dollars", session="s")).body == made
    assert (await gateway.request("GET", "/context/pins", headers=headers)).body["data"] == [made]
    assert (
        "Still in force:\n- VIP, prices in dollars"
        in (await gateway.chat([*chatter(30), user("a")])).messages[0]["content"]
    )
    path = f"/context/pins/{made['id']}"
    assert (await gateway.request("DELETE", path, key="key-b", headers=headers)).status == 404
    assert (await gateway.request("DELETE", path, headers=headers)).status == 200
    assert "VIP" not in (await gateway.chat([*chatter(30), user("a")])).text


async def test_agents_share_their_sessions_pins_and_a_users_pins_reach_all_their_sessions(serve):
    gateway = await serve()
    await pin(gateway, "for-the-session", session="s", user="ada")
    await pin(gateway, "for-the-user", user="ada")

    async def pinned(session, **options):
        text = await greeted(gateway, session, **options)
        return "for-the-session" in text, "for-the-user" in text

    assert await pinned("s", user="ada", headers={"x-agent-id": "critic"}) == (True, True)
    assert await pinned("t", user="ada") == await pinned(None, user="ada") == (False, True)
    assert await pinned("s", user="bob") == await pinned("s", user="ada", key="key-b") == (False, False)


async def test_a_bad_pin_is_refused_by_its_cause(serve, upstream):
    gateway = await serve()
    assert "X-Session-Id" in (await pin(gateway, "a")).problem
    assert "2,000 characters" in (await pin(gateway, "a" * 2001, session="s")).problem
    statuses = [(await pin(gateway, f"pin {n}", session="s")).status for n in range(51)]
    assert statuses == [201] * 50 + [400]
    assert await gateway.sql("SELECT count(*) FROM pins") == [(50,)]
    upstream.paths["/v1/models"] = lambda request: error(401)
    assert (await pin(gateway, "a", key="made-up", session="s")).status == 401
