"""Work and storage follow what is new, also for a client that changes its earlier messages as it goes."""

import json
import time

import pytest

from tests.rig import SUMMARISER, completion
from tests.talk import chatter, noise, system, turn, user

BY_MODEL = {"budget": 1500, "summary": {"method": "model", "model": SUMMARISER}}
CLIENTS = {
    "context on the newest question": lambda past, asked, n: [*past, user(f"{noise(n)}\n{asked['content']}")],
    "a reminder after it": lambda past, asked, n: [*past, asked, system("Be brief.")],
    "its last 60 messages": lambda past, asked, n: [*past, asked][-60:],
    "a clock in the first message": lambda past, asked, n: [user(f"[{n}] {past[0]['content']}"), *past[1:], asked],
}


async def play(gateway, request_for, history, turns, **options):
    for n in turns:
        gateway.upstream.reply = history[2 * n + 1]["content"]
        request = request_for(history[: 2 * n], history[2 * n], n)
        received = await gateway.chat(request, **options)
        await gateway.runtime.summaries.finish()
        snapshot = await gateway.snapshot(received)
        assert (snapshot["received"]["messages"], snapshot["sent"]) == (request, received.body)
    return request, received


@pytest.mark.parametrize("options", [{"session": None}, {"headers": {"x-conversation-id": "c"}}])
@pytest.mark.parametrize("client", CLIENTS)
async def test_the_history_is_not_stored_or_summarised_again_on_each_turn(serve, upstream, client, options):
    upstream.summarise = lambda _: completion('{"add": []}')
    gateway, history = await serve(**BY_MODEL), chatter(52)
    await play(gateway, CLIENTS[client], history, range(40, 52), **options)
    [(sessions, messages)] = await gateway.sql("SELECT count(DISTINCT session), count(*) FROM messages")
    read = sum(len(json.dumps(call.messages[-1])) for call in upstream.summaries)
    assert sessions == 1 and messages < 2.3 * len(history) and 0 < read < 2.5 * len(json.dumps(history))


async def test_what_such_a_client_no_longer_sends_is_in_no_block(serve):
    gateway, history = await serve(budget=1500), [*chatter(5), *turn("My voucher is KX-4417."), *chatter(40, 1)]
    history[-2] = user("What is my voucher?")
    _, received = await play(gateway, CLIENTS["its last 60 messages"], history, range(30, 34), session=None)
    assert "KX-4417" in received.text
    _, received = await play(gateway, CLIENTS["its last 60 messages"], history, range(34, 46), session=None)
    assert "KX-4417" not in received.text and received.answer.headers["x-context-history-added"] == "0"


async def test_an_earlier_wording_of_the_first_message_is_in_no_block(serve):
    def reworded(past, asked, n):
        return [user(f"My voucher is KX-44{n}. {noise(0, 400)}"), *past[1:], user("What is my voucher?")]

    gateway, history = await serve(budget=1500), chatter(36)
    history[::2] = [user("What is my voucher?")] * 36
    _, received = await play(gateway, reworded, history, range(30, 36))
    assert [n for n in range(30, 36) if f"KX-44{n}" in received.text] == [35]


async def test_a_session_that_keeps_starting_again_is_not_summarised_without_end(serve, upstream):
    upstream.summarise = lambda _: completion('{"add": []}')
    gateway, history, calls = await serve(**BY_MODEL), chatter(40), []
    for n in range(12):
        await gateway.chat([*history[:6], *turn(f"It is {n} o'clock."), *history[6:], user("And?")])
        await gateway.runtime.summaries.finish()
        calls.append(len(upstream.summaries))
    assert 0 < calls[0] < calls[-1] <= 5 * calls[0]


async def test_chats_that_share_only_their_examples_are_separate_sessions(serve):
    gateway, examples = await serve(), chatter(6, words=5)
    for name in ("Ann", "Bob", "Cy"):
        await gateway.chat([*examples, user(f"I am {name}.")], session=None)
    for name in ("Ann", "Bob"):
        await gateway.chat([*examples, *turn(f"I am {name}."), user("Go on.")], session=None)
    assert await gateway.sql("SELECT requests FROM sessions ORDER BY created_at") == [(2,), (2,), (1,)]


async def test_counting_does_not_date_a_message_that_is_sent_later(serve, messages):
    gateway, history = await serve(), [*turn("Hello."), user("Go on.")]
    await messages.chat(gateway, history[:1])
    await messages.chat(gateway, history, path=messages.counting_path)
    counted = time.time()
    await messages.chat(gateway, history)
    assert (await gateway.sql("SELECT said_at FROM messages WHERE position = 2"))[0][0] >= counted
