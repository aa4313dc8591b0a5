import json

import pytest

from tests.rig import run_cli
from tests.talk import chatter, system, turn, user

HISTORY = [system(), *turn("My order number is A2001."), *chatter(15)]
ASKED = user("What is my order number?")


async def preview(gateway, messages, *, admin=False, session="s", key="key-a", status=200, **headers):
    headers = {"x-session-id": session, **{name.replace("_", "-"): value for name, value in headers.items()}}
    headers |= {"x-context-admin-token": gateway.runtime.store.admin_token} if admin else {}
    body = {"model": "gpt-4o", "messages": messages}
    answer = await gateway.request("POST", "/context/preview", key=key, headers=headers, json=body)
    assert answer.status == status, answer.raw
    return answer.body


@pytest.mark.both_stores
@pytest.mark.parametrize("history", ["client", "gateway"])
async def test_the_preview_is_what_the_real_request_then_sends(serve, history):
    gateway = await serve(budget=1000, history=history)
    await gateway.play(HISTORY)
    messages = [*HISTORY, ASKED] if history == "client" else [ASKED]
    planned = await preview(gateway, messages, admin=True)
    real = await gateway.chat(messages)
    assert "A2001" in real.text
    assert planned["sent"] == real.body
    assert planned["tokens_sent"] == int(real.answer.headers["x-context-tokens-sent"])


async def test_it_changes_neither_the_store_nor_the_session_in_memory_and_calls_no_model(serve, upstream):
    gateway = await serve(budget=1000, summary={"model": "summariser"})
    await gateway.play(HISTORY[:5])
    ((key,),) = await gateway.sql("select key from sessions")
    memory = gateway.runtime.cache.get(key)

    async def state():
        tables = ("sessions", "snapshots", "messages", "texts", "checkpoints", "model_calls")
        branches = [(len(branch.thread), dict(branch.found)) for branch in memory.branches]
        return [await gateway.sql(f"select * from {name}") for name in tables], dict(memory.dates), branches

    before = await state()
    assert (await preview(gateway, [*HISTORY, ASKED]))["marks"][0]["fate"] == "dropped"
    await preview(gateway, [ASKED], session="new")
    assert await state() == before
    assert (len(upstream.chats), upstream.summaries) == (2, [])


async def test_a_caller_is_shown_no_text_but_what_comes_from_its_own_request(serve):
    policy = {"instructions": {"text": "Secret Kestrel."}, "profile": {}, "request": {"extra": {"seed": "Osprey"}}}
    gateway = await serve(budget=1200, **policy)
    await gateway.chat([system("You are Merlin."), user("My name is Zhang San.")], session="held", user="u")
    secrets = ("Kestrel", "Osprey", "Zhang San", "Merlin")

    own = await preview(gateway, [*HISTORY, ASKED], x_user_id="u")
    assert "A2001" in json.dumps(own["sent"])
    assert set(own["withheld"]) == {"instructions", "profile"}
    held = await preview(gateway, [ASKED], session="held", x_user_id="u")
    assert (held["sent"], held["withheld"][0]) == (None, "history")
    assert not [secret for secret in secrets if secret in json.dumps([own, held])]
    whole = json.dumps(await preview(gateway, [ASKED], session="held", x_user_id="u", admin=True))
    assert all(secret in whole for secret in secrets)


async def test_it_is_refused_as_the_real_request_would_be_and_keeps_tenants_apart(serve):
    gateway = await serve({"keys": {"a": "key-a", "b": "key-b"}})
    await gateway.chat([user("Hello.")])
    assert [(await preview(gateway, [ASKED], key=key))["turn"] for key in ("key-a", "key-b")] == [2, 1]
    await preview(gateway, [ASKED], key="key-c", status=401)
    await preview(gateway, [ASKED], x_context_admin_token="guess", status=401)
    await preview(gateway, [], status=400)


@pytest.mark.parametrize("session", ["s", None])
async def test_the_command_continues_a_recorded_session(serve, session):
    gateway = await serve(budget=1000)
    await gateway.play(HISTORY, session=session)
    ((key,),) = await gateway.sql("select key from sessions")
    planned = json.loads(await gateway.cli("preview", "--session", key, "-m", ASKED["content"], "--json"))
    assert planned["sent"] == (await gateway.chat([*HISTORY, ASKED], session=session)).body


async def test_the_command_needs_no_store_and_makes_none(tmp_path):
    (tmp_path / "request.json").write_text("\ufeff" + json.dumps({"messages": [*HISTORY, ASKED]}), encoding="utf-8")
    ran = await run_cli("preview", "request.json", "--budget", "1k", cwd=tmp_path)
    assert "dropped: left the window" in ran.out, ran.err
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("header", [{"x-context-policy": "small"}, {"x-plan": "free"}])
async def test_the_next_message_of_a_session_is_routed_as_its_last_was(serve, header):
    route = {"when": {"header": {"x-plan": "free"}}, "use": "small"}
    gateway = await serve({"routes": [route], "routing": {"cooldown": 0}, "policies": {"small": {"budget": 600}}})
    await gateway.play(HISTORY[:5], headers=header)
    planned = json.loads(await gateway.cli("preview", "--session", "s", "-m", "Hello", "--json"))
    assert (planned["policy"], planned["history"]) == ("small", (await gateway.snapshot())["history"])
