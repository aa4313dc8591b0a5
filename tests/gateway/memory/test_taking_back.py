import asyncio
import json

import pytest

from tests.gateway.memory.test_past_chats import ON, recalling, told
from tests.rig import SUMMARISER, completion, eventually, once
from tests.stock import admin, file_bytes, pin, tables_holding
from tests.talk import assistant, turn, user

pytestmark = pytest.mark.both_stores

RULES = {"profile": {"method": "rules"}}


async def memories(gateway, path="", method="GET", status=200, user="ada", **options):
    headers = {"x-user-id": user} if user else {}
    answer = await gateway.request(method, f"/context/memories{path}", headers=headers, **options)
    assert answer.status == status, answer.raw
    return answer.body.get("data")


async def test_a_user_sees_turns_entries_and_pins_and_nobody_else_does(serve):
    gateway = await serve(**ON, **RULES)
    await told(gateway, "a", "My name is Ada Quill.", "I have diabetes.", reply="Mind the sugar.")
    await told(gateway, "b", "Review this.", headers={"x-agent-id": "critic"})
    await pin(gateway, "Vegetarian.", user="ada")
    rows = await memories(gateway)
    assert {(row["kind"], row["text"], row["chat"]) for row in rows} >= {
        ("user", "I have diabetes.", "a"),
        ("assistant", "Mind the sugar.", "a"),
        ("profile", "My name is Ada Quill.", "a"),
        ("user", "Review this.", "b"),
        ("pin", "Vegetarian.", None),
    }
    assert [row["text"] for row in await memories(gateway, "?query=Diabetes")] == ["I have diabetes."]
    assert json.loads(await gateway.cli("memories", "--user", "ada", "--json"))["data"] == rows

    paged = []
    while page := await memories(gateway, f"?limit=1&before={paged[-1]['at'] if paged else ''}"):
        paged += page
    assert paged == rows
    for other in ({"user": "bob"}, {"key": "key-b"}):
        assert await memories(gateway, **other) == []
        for row in rows:
            await memories(gateway, f"/{row['id']}", "DELETE", 404, **other)
    for wrong in ({"user": None}, {"path": "?limit=0"}, {"path": "?before=soon"}, {"path": "?query=" + "x" * 501}):
        await memories(gateway, status=400, **wrong)
    await memories(gateway, "/%00", "DELETE", 404)
    for row in rows[::-1]:
        await gateway.request("DELETE", f"/context/memories/{row['id']}", headers={"x-user-id": "ada"})
    assert await memories(gateway) == []


@pytest.mark.parametrize("kind", ["user", "profile"])
async def test_a_removed_memory_stays_away_when_its_chat_goes_on(serve, kind):
    gateway, said = await serve(**ON, **RULES), "Remember that I have ZGOUTZ."
    await told(gateway, "a", "Hello.", said, reply="ZGOUTZ is painful.")
    quoting = await told(gateway, "b", "Is it bad?")
    [row] = [row for row in await memories(gateway, "?query=zgoutz") if row["kind"] == kind]
    await gateway.cli("memories", "--user", "ada", "--remove", row["id"])

    history = [*turn("Hi again."), *turn(said, "ZGOUTZ is painful."), user("Thanks.")]
    await gateway.chat(history, session="a", user="ada", headers={"x-context-history": "client"})
    assert await memories(gateway, "?query=zgoutz") == []
    assert "ZGOUTZ" in quoting.text and "ZGOUTZ" not in str(await gateway.snapshot(quoting))
    assert "Hello." in str(await gateway.snapshot(quoting))
    assert "ZGOUTZ" not in (await told(gateway, "c", "What is painful?")).text


async def test_a_reply_can_go_without_its_question(serve):
    gateway = await serve(**ON)
    await told(gateway, "a", "Name a hotel.", reply="The Miradouro.")
    [row] = await memories(gateway, "?query=Miradouro")
    await memories(gateway, f"/{row['id']}", "DELETE")
    await gateway.chat([user("Name a hotel."), assistant("The Miradouro.\n"), user("Thanks.")], session="a", user="ada")
    text = (await told(gateway, "b", "Which hotel?")).text
    assert ("Name a hotel." in text, "Miradouro" in text) == (True, False)


async def test_deleting_a_chat_blots_it_out_of_blocks_the_profile_and_the_tools_answers(serve, upstream):
    gateway = await serve(past_chats={}, recall_tool={}, **RULES)
    await told(gateway, "gone", "Remember that my code is ZLOCKERZ.", reply="I will keep ZREPLYZ safe.")
    await told(gateway, "stays", "I keep bees.")
    upstream.script.append(recalling(query="safe"))
    asked = await gateway.chat([user("Hello.")], session="quotes", user="ada")
    await gateway.runtime.memories.finish()
    assert "ZREPLYZ" in asked.messages[-1]["content"] and asked.text.count("ZLOCKERZ") > 1

    await admin(gateway, "DELETE", "session=gone")

    for word in ("ZLOCKERZ", "ZREPLYZ"):
        assert not await tables_holding(gateway.store, word)
        assert gateway.store.startswith("postgres") or word.encode() not in file_bytes(gateway.store)
    assert "I keep bees." in str((await gateway.snapshot(asked))["sent"])
    await admin(gateway, "DELETE", "user=ada")
    assert await gateway.sql("SELECT 1 FROM postings UNION SELECT 1 FROM quotes") == []


async def test_a_request_in_flight_does_not_store_what_is_deleted_meanwhile(serve, upstream):
    gateway, released = await serve(**ON), asyncio.Event()
    await told(gateway, "gone", "My code is ZLOCKERZ.")
    upstream.script.append(once(released))
    asking = asyncio.create_task(gateway.chat([user("Hello.")], session="b", user="ada"))
    await eventually(lambda: len(upstream.chats) == 2)
    await admin(gateway, "DELETE", "session=gone")
    released.set()
    assert "ZLOCKERZ" in (await asking).text and not await tables_holding(gateway.store, "ZLOCKERZ")


async def test_a_block_that_stays_for_bound_thinking_goes_with_its_chat(serve, messages):
    gateway = await serve({"models": {"bound": {"binds_thinking": True}}}, **ON)
    await told(gateway, "gone", "Name a hotel.", reply="The Miradouro hotel.")
    history, texts = [user("Which hotel?")], []
    for step in range(3):
        await messages.chat(gateway, history, session="b", user="ada", model="bound")
        texts.append(messages.text)
        history = [*history, assistant("OK."), user("Thanks.")]
        if step == 1:
            await admin(gateway, "DELETE", "session=gone")
    assert ["Miradouro" in text for text in texts] == [True, True, False] and "█" not in texts[-1]


async def test_memories_are_found_and_can_be_deleted_after_a_move_and_an_import(serve, tmp_path):
    gateway = await serve({"keys": {"shop": "key-a", "bank": "key-b"}}, **ON)
    await told(gateway, "a", "Name a hotel.", reply="The ZMIRAZ hotel.")
    await told(gateway, "b", "Which hotel?")
    await gateway.runtime.memories.finish()
    await gateway.cli("move", "--from", "shop", "--to", "bank")
    assert await gateway.sql("SELECT 1 FROM postings") == []
    await gateway.cli("export", "--all", "--output", tmp_path / "all.jsonl")
    await gateway.cli("delete", "--user", "ada")
    await gateway.cli("import", tmp_path / "all.jsonl")
    for session in "cd":
        assert "ZMIRAZ" in (await told(gateway, session, "Which hotel?", key="key-b")).text
        await gateway.runtime.memories.finish()
    await gateway.cli("delete", "--session", "a")
    assert not await tables_holding(gateway.store, "ZMIRAZ")


def _noting_diabetes(received):
    note = {"field": "identity", "text": "Has diabetes", "quote": "I have diabetes"}
    return completion(json.dumps({"add": [note], "remove": [{"id": "e1", "quote": "Forget that"}]}))


async def test_deleting_the_chat_that_said_forget_does_not_bring_the_fact_back(serve, upstream):
    gateway, upstream.summarise = await serve(profile={"model": SUMMARISER}), _noting_diabetes
    for session, text in (("a", "I have diabetes."), ("b", "Forget that.")):
        asked = await told(gateway, session, text)
        await gateway.runtime.summaries.finish()
    assert "diabetes" in asked.text
    await gateway.cli("delete", "--session", "b")
    await told(gateway, "a", "I have diabetes.", "And now?")
    assert "diabetes" not in (await told(gateway, "c", "Hello.")).text


async def test_a_fact_from_a_chat_that_was_never_cut_can_be_struck(serve, upstream):
    gateway, upstream.summarise = await serve(profile={"model": SUMMARISER}), _noting_diabetes
    await told(gateway, "a", "I have diabetes.")
    await gateway.runtime.summaries.finish()
    [entry] = json.loads(await gateway.cli("summary", "show", "a", "--json"))
    await gateway.cli("summary", "strike", "a", entry["key"])
    assert "diabetes" not in (await told(gateway, "b", "Hello.")).text


async def test_two_active_sessions_call_the_model_no_more_than_they_would_apart(serve, upstream):
    gateway, upstream.summarise = await serve(profile={"model": SUMMARISER}), lambda _: completion("{}")
    for n in range(32):
        await gateway.chat([user(f"Turn {n}.")], session="ab"[n % 2], user="ada")
        await gateway.runtime.summaries.finish()
    assert len(upstream.summaries) == 4


async def test_a_profile_does_not_grow_without_end_and_keeps_what_it_sends(serve):
    gateway = await serve(profile={"method": "rules", "max_tokens": 120})
    await told(gateway, "first", "My name is Ada Quill.")
    for n in range(110):
        await told(gateway, f"s{n}", f"Remember that shelf {n} is full.")
    await gateway.runtime.memories.finish()
    text = (await told(gateway, "last", "Hello.")).text
    assert [words for words in ("Ada Quill", "shelf 0 ", "shelf 109 ") if words not in text] == []
    assert len(await gateway.sql("SELECT 1 FROM profiles")) < 50


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("Remember my order from last week? Where is it?", False),
        ("记住我上周的订单了吗？", False),
        ("Remember that I am vegan. What can I cook?", True),
        ("From now on, can you answer in French?", True),
    ],
)
async def test_a_question_about_remembering_is_no_preference(serve, text, is_kept):
    gateway = await serve(**RULES)
    await told(gateway, "a", text)
    assert bool(await memories(gateway)) == is_kept


async def test_a_removed_memory_stays_out_of_a_fork_but_can_be_said_anew(serve):
    gateway = await serve(**ON)
    await told(gateway, "a", "I live in Rome.")
    await memories(gateway, f"/{(await memories(gateway, '?query=Rome'))[0]['id']}", "DELETE")
    await told(gateway, "fork", "I live in Rome.", "Thanks.")
    assert await memories(gateway, "?query=Rome") == []
    await told(gateway, "anew", "I live in Rome.")
    assert [row["chat"] for row in await memories(gateway, "?query=Rome")] == ["anew"]
