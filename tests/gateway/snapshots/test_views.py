"""The SQL views, set against what the upstream received and what `stats` says."""

import json

import pytest

from tests.rig import SUMMARISER, completion, eventually
from tests.talk import assistant, chatter, noise, system, tool_step, user

pytestmark = pytest.mark.both_stores


async def sent_by(gateway, received, columns="kind, role, text"):
    id = (await gateway.snapshot(received))["id"]
    order = "coalesce(position, -1), kind"
    return await gateway.sql(f"SELECT {columns} FROM sent_log WHERE request = '{id}' ORDER BY {order}")


async def test_sent_log_has_what_each_request_sent_and_nothing_that_was_cut(serve, upstream):
    gateway = await serve(budget=1200)
    await gateway.play([system("Be brief."), *chatter(16)])
    for received in upstream.chats[::5]:
        rows = await sent_by(gateway, received)
        assert sorted("".join(text for _, _, text in rows)) == sorted("".join(m["content"] for m in received.messages))
        assert [role for kind, role, _ in rows if kind != "block"] == [m["role"] for m in received.messages]
    assert {kind for kind, _, _ in rows} == {"system", "block", "message"} and len(received.messages) < 30


async def test_sent_log_keeps_branches_apart(serve):
    gateway = await serve()
    first = await gateway.chat([user("Hi"), assistant("Hello."), user("My order is A2001.")])
    edited = await gateway.chat([user("Hi"), assistant("Hello."), user("My order is B7.")])
    assert (await sent_by(gateway, first, "text"))[2:] == [("My order is A2001.",)]
    assert (await sent_by(gateway, edited, "text"))[2:] == [("My order is B7.",)]


async def test_sent_log_has_a_shortened_result_as_it_was_sent(serve):
    gateway = await serve(budget=1000)
    received = await gateway.chat([user("Read it."), *tool_step(f"{noise(1, 3000)} middle {noise(2, 3000)}")])
    assert "middle" not in received.text
    assert (await sent_by(gateway, received))[-1] == ("shortened", "tool", received.messages[-1]["content"])


async def test_text_that_a_database_refuses_does_not_break_sent_log(serve):
    gateway = await serve()
    parts = [{"type": "text", "text": "a\x00b \\u0000 \ud800"}, {"type": "text", "text": "中文"}]
    received = await gateway.chat([system(parts), user("c\x00d")])
    assert await sent_by(gateway, received, "text") == [
        ("a\ufdd00000b \\u0000 \ufdd0d800\n中文",),
        ("c\ufdd00000d",),
    ]


async def test_sent_log_reads_the_other_apis(serve, responses, messages):
    gateway = await serve()
    await responses.chat(gateway, "The door code is 7741.", session="r")
    await messages.chat(gateway, [user([{"type": "text", "text": "The door code is 7741."}])], session="m")
    found = await gateway.sql("SELECT session_id, kind, text FROM sent_log ORDER BY session_id, kind")
    expected = [("message", "The door code is 7741."), ("system", "You help the customers of a shop.")]
    assert found == [(session, *row) for session in "mr" for row in expected]


async def test_own_calls_and_costs_in_sql_are_those_of_stats(serve, upstream):
    top = {"keys": {"shop": "key-a"}, "models": {"*": {"price": {"input": 1e6, "output": 2e6}}}}
    gateway = await serve(top, budget=1000, summary={"method": "model", "model": SUMMARISER})
    upstream.summarise = lambda _: completion("no", "length", usage={"prompt_tokens": 700, "completion_tokens": 50})
    await gateway.play(chatter(14))
    calls = "SELECT DISTINCT tenant, purpose, prompt_tokens, completion_tokens FROM own_call_log"
    assert await eventually(lambda: gateway.sql(calls)) == [("shop", "summary", 700, 50)]

    async def agree():
        await gateway.runtime.metrics.count()
        money = json.loads(await gateway.cli("stats", "--json"))["total"]["money"]
        sums = "SELECT tenant, sum(priced), sum(own), sum(saved) FROM cost_log GROUP BY tenant"
        return await gateway.sql(sums) == [("shop", 14, money["summariser"], pytest.approx(money["saved"]))]

    await eventually(agree)
