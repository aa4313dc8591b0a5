import asyncio

import pytest

from tests.rig import completion, error
from tests.talk import assistant, chatter, system, tool_step, turn, user

pytestmark = pytest.mark.both_stores

RETRY = {"x-stainless-retry-count": "1"}


async def sent(gateway, *messages, **options):
    return (await gateway.chat(list(messages), **options)).messages


async def test_a_client_that_sends_only_the_new_message_gets_the_thread_and_its_last_system_prompt(serve):
    gateway = await serve()
    await sent(gateway, system("You sell lamps."), user("a"))
    assert await sent(gateway, user("b")) == [system("You sell lamps."), *turn("a"), user("b")]
    await sent(gateway, system("You sell lamps and rugs."), user("c"))
    restarted = await serve()
    assert await sent(restarted, user("d")) == [
        system("You sell lamps and rugs."),
        *turn("a"),
        *turn("b"),
        *turn("c"),
        user("d"),
    ]
    snapshot = await restarted.snapshot()
    assert (snapshot["received"]["messages"], snapshot["history"]["held_by"]) == ([user("d")], "gateway")
    assert snapshot["tokens_received"] < snapshot["tokens_history"] == snapshot["tokens_sent"]


async def test_a_reply_that_the_client_saw_finish_survives_a_kill(unstarted):
    async with unstarted().as_process() as gateway:
        await gateway.send([user("a \x00 \ud83d \ufdd0")], stream=True)
        gateway.process.kill()
    async with unstarted().in_process() as gateway:
        assert await sent(gateway, user("b")) == [*turn("a \x00 \ud83d \ufdd0"), user("b")]


async def test_a_resent_history_is_stored_once_whatever_the_sdk_adds(serve):
    gateway, history = await serve(), []
    for n in range(5):
        gateway.upstream.reply = f"reply {n}"
        history.append(user(f"question {n}"))
        assert await sent(gateway, *history) == history
        history.append({**assistant(f"reply {n}"), "refusal": None, "annotations": []})
    assert await gateway.sql("SELECT count(*) FROM message_log") == [(10,)]
    assert await gateway.sql("SELECT count(*) FROM texts WHERE text = 'reply 0'") == [(1,)]


async def test_once_a_client_has_shown_its_history_nothing_is_added_to_it(serve):
    gateway = await serve()
    await sent(gateway, *turn("a"), user("b"))
    assert await sent(gateway, user("edited")) == [user("edited")]


async def test_a_greeting_in_the_first_request_is_not_taken_for_a_history(serve):
    gateway, opening = await serve(), [system(), assistant("Welcome!"), user("a")]
    await sent(gateway, *opening)
    assert await sent(gateway, user("b")) == [*opening, assistant("OK."), user("b")]
    await sent(gateway, *opening, session="edits")
    assert await sent(gateway, *opening[:2], user("edited"), session="edits") == [*opening[:2], user("edited")]


async def test_a_client_that_keeps_its_last_n_gets_its_past_back(serve):
    gateway, history = await serve(history="gateway"), []
    for n in range(6):
        history.append(user(f"question {n}"))
        assert await sent(gateway, *history[-4:]) == history
        history.append(assistant("OK."))


async def test_without_a_session_id_nothing_is_added_but_cuts_are_stable(serve):
    gateway, history = await serve(budget=2000), [*turn("My name is Ada Quill."), *chatter(40)]
    first = await sent(gateway, *history, user("a"), session=None)
    second = await sent(await serve(budget=2000), *history, *turn("a"), user("b"), session=None)
    assert second[: len(first)] == first
    assert "Ada Quill" in first[0]["content"]
    assert await sent(gateway, user("Who am I?"), session=None) == [user("Who am I?")]


async def test_chats_without_an_id_that_open_alike_share_nothing_else(serve):
    gateway = await serve(budget=1500)
    for code in ("KX-1111", "KX-2222"):
        history = [*turn("Hello"), *turn(f"My voucher code is {code}."), *chatter(30), user("What is my voucher code?")]
        text = (await gateway.chat(history, session=None)).text
        assert (code in text, text.count("KX-") == text.count(code)) == (True, True)


@pytest.mark.parametrize(
    "other",
    [{"key": "key-b"}, {"user": "bob"}, {"user": None}, {"session": "t"}, {"headers": {"x-agent-id": "critic"}}],
)
async def test_nothing_crosses_a_tenant_user_session_or_agent(serve, other):
    gateway = await serve()
    await sent(gateway, user("secret"), user="ada")
    assert await sent(gateway, user("a"), **{"user": "ada", **other}) == [user("a")]
    assert await sent(gateway, user("b"), user="ada") == [*turn("secret"), user("b")]


async def test_a_tenant_keeps_its_sessions_when_its_key_is_rotated(serve):
    gateway = await serve({"keys": {"team": ["old", "new"]}})
    await sent(gateway, user("a"), key="old")
    assert await sent(gateway, user("b"), key="new") == [*turn("a"), user("b")]


async def test_an_edit_takes_its_facts_along_and_going_back_restores_them(serve):
    gateway = await serve(budget=1500)

    async def text_with(code):
        history = [*chatter(2), *turn(f"My voucher code is {code}."), *chatter(40, 1), user("What is my voucher code?")]
        return (await gateway.chat(history)).text

    first, edited = await text_with("KX-1111"), await text_with("KX-2222")
    assert ("KX-2222" in edited, "KX-1111" in edited) == (True, False)
    assert "branched" in (await gateway.snapshot())["flags"]
    assert await text_with("KX-1111") == first


async def test_an_edit_at_any_place_keeps_the_previous_exchange(serve):
    gateway, history = await serve(budget=1500), chatter(30)
    for end in range(1, len(history), 2):
        await gateway.chat(history[:end])
    for place in range(len(history) - 2, 0, -2):
        sent = await gateway.chat([*history[:place], user("Shorter, please.")])
        assert sent.messages[-2] == history[place - 1], place


async def test_a_retry_replaces_its_first_attempt_and_a_second_yes_is_a_new_turn(serve, upstream):
    gateway = await serve()
    await sent(gateway, user("a"))
    await sent(gateway, user("yes"))
    upstream.reply = "Again."
    assert await sent(gateway, user("yes"), headers=RETRY) == [*turn("a"), user("yes")]
    assert await sent(gateway, user("yes")) == [*turn("a"), *turn("yes", "Again."), user("yes")]


async def test_an_idempotency_key_says_exactly_which_turn_is_retried(serve):
    gateway = await serve(history="gateway")
    for key, headers in [("1", {}), ("1", {}), ("2", RETRY)]:
        thread = await sent(gateway, user("yes"), headers={"idempotency-key": key, **headers})
    assert thread == [*turn("yes"), user("yes")]


async def test_the_retry_of_a_second_yes_that_failed_does_not_replace_the_first(serve, upstream):
    gateway = await serve()
    await sent(gateway, user("a"))
    await sent(gateway, user("yes"))
    upstream.script.append(error(500))
    async with gateway.client(max_retries=1) as client:
        await gateway.send([user("yes")])
        await sent(gateway, user("yes"), headers=RETRY)
        upstream.script.append(error(500, headers={"retry-after-ms": "1"}))
        await client.chat.completions.create(model="gpt-4o", messages=[user("b")])
    assert upstream.last.messages == [*turn("a"), *turn("yes"), *turn("yes"), user("b")]


async def test_concurrent_turns_on_two_replicas_each_join_once(serve, upstream):
    replicas, together = [await serve(), await serve()], asyncio.Barrier(12)

    async def when_all_are_here(request):
        await together.wait()
        return completion()

    upstream.script += [when_all_are_here] * 12
    await asyncio.gather(*(replicas[n % 2].send([user(f"note {n}")]) for n in range(12)))
    thread = await sent(replicas[0], user("last"))
    assert sorted(message["content"] for message in thread[:-1:2]) == sorted(f"note {n}" for n in range(12))
    assert thread[1::2] == [assistant("OK.")] * 12


async def test_a_client_that_crashed_in_a_tool_call_can_go_on(serve, upstream):
    gateway = await serve()
    upstream.script.append(completion(None, "tool_calls", tool_calls=tool_step("")[0]["tool_calls"]))
    await sent(gateway, user("go"))
    assert await sent(gateway, user("stop")) == [user("go\n\nstop")]
    assert (await gateway.snapshot())["received"]["messages"] == [user("stop")]
    assert await sent(gateway, user("c")) == [*turn("go\n\nstop"), user("c")]


async def test_a_side_request_does_not_move_the_head(serve):
    gateway = await serve()
    await sent(gateway, *turn("a"), user("b"))
    await sent(gateway, system("You write titles."), user("A title, please."))
    assert "side_request" in (await gateway.snapshot())["flags"]
    assert await sent(gateway, user("c"), headers={"x-context-history": "gateway"}) == [
        *turn("a"),
        *turn("b"),
        user("c"),
    ]


async def test_an_idle_conversation_starts_afresh_and_keeps_its_log_and_profile(serve):
    gateway = await serve(idle_timeout="0.001ms", profile={"method": "rules"})
    await sent(gateway, system(), user("My name is Ada Quill."), user="ada")
    for _ in range(2):
        afresh = await sent(gateway, user("Hello"), user="ada")
        assert ([message["role"] for message in afresh], "Ada Quill" in afresh[1]["content"]) == (
            ["system", "user"],
            True,
        )
    assert await gateway.sql("SELECT count(*) FROM request_log") == [(3,)]


async def test_a_long_first_seen_history_is_stored_whole(serve):
    gateway, history = await serve(budget=1000), [*chatter(400, words=3), user("a")]
    answer = await gateway.chat(history)
    snapshot = await (await serve()).snapshot(answer)
    assert (snapshot["received"]["messages"], snapshot["sent"]) == (history, answer.body)
