import asyncio
import gzip
import json

import pytest

from tests.rig import error, free_port
from tests.talk import turn, user

CHAT = "/v1/chat/completions"


def body(*messages, **fields):
    return json.dumps({"model": "gpt-4o", "messages": list(messages), **fields}).encode()


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


BODIES = [
    (b"", "not valid JSON"),
    (b'{"messages": [}', "not valid JSON"),
    ('{"messages": "你好"}'.encode("gbk"), "not UTF-8"),
    (b'{"messages": [], "temperature": NaN}', "not valid JSON"),
    (b"[]", "must be a JSON object"),
    (b"{}", '"messages" must be a list'),
    (body(), "at least one message"),
    (body(user("a"), "b"), "messages[1] must be an object"),
    (body({"content": "a"}), 'messages[0]: "role"'),
    (body({"role": ["user"]}), 'messages[0]: "role"'),
    (body({"role": "system", "content": 5}, user("a")), 'messages[0]: "content"'),
    (body(*turn("a"), user(["b"])), "messages[2]: each part"),
    (body(user("a"), user([{"type": "text"}])), "messages[1]: a text part"),
    (body(user("a"), {"role": "assistant", "tool_calls": "f"}), 'messages[1]: "tool_calls"'),
    (body(user("a"), model=7), '"model"'),
    (body(user("a"), tools=nested(300)), "more than 200 levels"),
    (body(*turn("a"), {**user("a"), "x": nested(300)}), "more than 200 levels"),
    (b"[" * 200_000, "more than 200 levels"),
]


@pytest.mark.parametrize("session", [{}, {"x-session-id": "s"}])
async def test_a_malformed_request_is_refused_by_its_cause(serve, upstream, session):
    gateway = await serve()
    for data, cause in BODIES:
        answer = await gateway.request("POST", CHAT, data=data, headers=session)
        assert (answer.status, answer.body["error"]["type"]) == (400, "invalid_request_error"), data[:80]
        assert cause in answer.problem
    assert upstream.chats == []


async def test_a_bad_header_is_refused_by_name(serve):
    gateway = await serve()
    for headers, cause in [
        ({"x-session-id": "s" * 257}, "x-session-id header is longer than 256"),
        ({"x-user-id": "a\u200bb"}, "x-user-id header holds a character that is not printable"),
        ({"x-context-policy": "hybird"}, 'unknown policy "hybird". Did you mean "hybrid"?'),
        ({"x-context-history": "server"}, "Choose from: auto, client, gateway."),
    ]:
        answer = await gateway.send([user("hi")], headers=headers)
        assert (answer.status, cause in answer.problem) == (400, True), answer.problem


async def test_ids_may_be_chinese_and_a_blank_one_is_none(serve):
    gateway = await serve()
    await gateway.chat([user("one")], session="会话 1", user="李雷")
    await gateway.chat([user("one")], session=" ")
    assert await gateway.sql("SELECT session_id, user_id FROM request_log ORDER BY seq") == [
        ("会话 1", "李雷"),
        ("", ""),
    ]


async def test_a_body_past_the_limit_is_refused_however_it_arrives(serve):
    gateway, large = await serve({"server": {"max_body": "10kb"}}), body(user("a" * 20_000))

    async def chunked():
        yield large

    for options in [
        {"data": large},
        {"data": chunked()},
        {"data": gzip.compress(large), "headers": {"content-encoding": "gzip"}},
    ]:
        answer = await gateway.request("POST", CHAT, **options)
        assert (answer.status, "server.max_body" in answer.problem) == (413, True)


async def test_a_refusal_is_in_the_log(serve):
    gateway = await serve()
    answer = await gateway.send([user("hi")], headers={"x-context-policy": "nope"})
    snapshot = await gateway.snapshot(answer)
    assert (snapshot["outcome"], snapshot["status"], snapshot["problem"]) == ("refused", 400, answer.problem)


async def test_a_stray_slash_does_not_get_a_chat_past_the_policy(serve):
    gateway = await serve()
    for path in ("/v1//chat/completions", "/v1/chat/completions/"):
        assert "x-context-snapshot" in (await gateway.request("POST", path, data=body(user("hi")))).headers


async def test_a_base_url_without_v1_is_told_so(serve):
    answer = await (await serve()).request("POST", "/chat/completions", data=body(user("hi")))
    assert (answer.status, "are under /v1" in answer.problem) == (404, True)


async def test_an_unreachable_upstream_gets_502_and_a_snapshot(serve):
    url = f"http://127.0.0.1:{free_port()}"
    gateway = await serve({"upstream": {"base_url": f"{url}/v1"}})
    answer = await gateway.send([user("hi")])
    assert (answer.status, url in answer.problem) == (502, True)
    snapshot = await gateway.snapshot(answer)
    assert (snapshot["outcome"], snapshot["sent"]["messages"]) == ("unreachable", [user("hi")])


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_slow_upstream_gets_504_and_the_turn_is_not_kept(serve, upstream, streamed):
    gateway = await serve(request={"timeout": "1s"})
    upstream.script.append(lambda request: asyncio.sleep(30))
    assert (await gateway.send([user("hi")], stream=streamed)).status == 504
    assert (await gateway.chat([user("again")], headers={"x-context-policy": "hybrid"})).messages == [user("again")]


async def test_made_up_keys_can_store_no_text_and_only_so_many_snapshots(serve, upstream):
    gateway = await serve()
    upstream.script += [error(401, f"bad key sk-{n}") for n in range(230)]
    for n in range(230):
        assert (await gateway.send([user("rubbish")], session=f"s{n}", key=f"sk-{n}")).status == 401
    await gateway.chat([user("hello")])
    assert await gateway.sql("SELECT count(*) FROM snapshots WHERE status = 401") == [(200,)]
    assert await gateway.sql("SELECT count(*) FROM sessions") == [(2,)]
    assert await gateway.sql("SELECT text FROM texts WHERE text LIKE '%rubbish%' OR text LIKE '%sk-%'") == []


async def test_a_key_that_was_accepted_before_a_restart_has_all_its_failures_stored(serve, upstream):
    await (await serve()).chat([user("hello")])
    restarted = await serve()
    upstream.script += [error(500) for _ in range(205)]
    for n in range(205):
        answer = await restarted.send([user("hello")], session=f"s{n}")
    assert (await restarted.snapshot(answer))["outcome"] == "error"
    assert await restarted.sql("SELECT count(*) FROM snapshots WHERE outcome = 'refused'") == [(0,)]


async def test_refusals_just_before_a_clean_stop_are_counted(unstarted):
    gateway = unstarted()
    async with gateway.in_process():
        assert (await gateway.send("no list")).status == 400
    assert json.loads(await gateway.cli("stats", "--json"))["refused"] == 1


async def test_a_key_that_an_error_quotes_is_not_stored(serve, upstream):
    gateway = await serve()
    upstream.script.append(error(400, "no such model for sk-secret-1"))
    snapshot = await gateway.snapshot(await gateway.send([user("hi")], key="sk-secret-1"))
    assert "no such model for (key)" in snapshot["problem"]
