import asyncio

import pytest

from tests.planner import size
from tests.rig import completion, error, event, stream
from tests.talk import chatter, tool_step, turn, user

BACKUP = {"policies": {"backup": {"request": {"model": "other"}, "fallback": {"policy": "test"}}}}


def overflow():
    return error(400, "This model's maximum context length is 3000 tokens. However, you requested 7000 tokens.")


def confident(logprob):
    body = completion("Perhaps.")
    body["choices"][0]["logprobs"] = {"content": [{"token": "a", "logprob": logprob}, {"token": "b", "logprob": 0}]}
    return body


def models(upstream):
    return [chat.body["model"] for chat in upstream.chats]


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_overflow_is_planned_again_and_remembered(serve, upstream, streamed):
    gateway, history = await serve(), [*chatter(60), user("now")]
    upstream.script.append(overflow())
    second = await gateway.snapshot(await gateway.chat(history, model="local", stream=streamed))
    assert size(upstream.chats[0].messages) > 3000 > size(upstream.chats[1].messages)
    assert await gateway.sql("SELECT outcome FROM snapshots WHERE id = '{follows}'".format(**second)) == [("overflow",)]
    assert "from an overflow error" in second["budget_reason"]
    assert size((await gateway.chat(history, model="local", session="new")).messages) < 3000


FAILURES = {
    "status 503": lambda: error(503),
    "timed out": lambda: lambda request: asyncio.sleep(30),
    "was empty": lambda: completion(" \n"),
    "probability was -1.50": lambda: confident(-3),
}


@pytest.mark.parametrize("cause", FAILURES)
async def test_the_fallback_runs_once_and_both_attempts_are_logged(serve, upstream, cause):
    gateway = await serve(
        BACKUP, request={"timeout": 1 if cause == "timed out" else 30}, fallback={"policy": "backup", "min_logprob": -1}
    )
    upstream.script += [FAILURES[cause](), completion("Second.")]
    answer = await gateway.send([user("hi")])
    assert (models(upstream), answer.headers["x-context-policy"]) == (["gpt-4o", "other"], "backup")
    assert cause in (await gateway.snapshot(answer))["route"]["reason"]
    logged = await gateway.sql("SELECT policy, outcome = 'ok' FROM snapshots ORDER BY seq")
    assert logged == [("test", False), ("backup", True)]
    following = await gateway.chat([user("next")])
    assert (following.body["model"], following.messages) == ("gpt-4o", [*turn("hi", "Second."), user("next")])


async def test_the_fallbacks_own_failure_goes_to_the_client(serve, upstream):
    gateway = await serve(BACKUP, fallback={"policy": "backup"})
    upstream.script += [error(500), error(502)]
    assert ((await gateway.send([user("hi")])).status, len(upstream.chats)) == (502, 2)


async def test_a_confident_reply_or_a_tool_call_needs_no_fallback(serve, upstream):
    gateway = await serve(BACKUP, fallback={"policy": "backup", "min_logprob": -1})
    upstream.script += [confident(-0.5), completion(None, "tool_calls", tool_calls=tool_step("")[0]["tool_calls"])]
    await gateway.chat([user("hi")])
    await gateway.chat([user("go")])
    assert models(upstream) == ["gpt-4o", "gpt-4o"]


async def test_a_stream_falls_back_only_before_its_first_byte(serve, upstream):
    gateway, failed = await serve(BACKUP, fallback={"policy": "backup"}), event(error={"message": "overloaded"})
    upstream.script.append(lambda request: stream(request, failed))
    assert b"overloaded" not in (await gateway.send([user("hi")], stream=True)).raw
    upstream.script.append(lambda request: stream(request, event({"content": "a"}) + failed))
    assert (await gateway.send([user("more")], stream=True)).raw.endswith(failed)
    assert models(upstream) == ["gpt-4o", "other", "gpt-4o"]


async def test_there_is_no_fallback_unless_a_policy_names_one(serve, upstream):
    gateway = await serve()
    upstream.script += [error(500), completion("")]
    assert [(await gateway.send([user("hi")])).status for _ in range(2)] == [500, 200]
    assert len(upstream.chats) == 2
