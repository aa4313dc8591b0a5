"""Which history a request gets under `auto` and `gateway`."""

import pytest

from tests.rig import SUMMARISER, completion
from tests.talk import assistant, chatter, system, tool_step, turn, user

pytestmark = pytest.mark.both_stores

LEAD, REVIEWER = system("You are the lead. Split the work."), system("You review code for style, and nothing else.")
ORDERS = [f"Check order A100{n} for me, it is late." for n in range(5)]


async def sent(gateway, *messages, **options):
    return (await gateway.chat(list(messages), **options)).messages


def numbered(n):
    call, result = tool_step(f"result {n}")
    return [{**call, "tool_calls": [{**call["tool_calls"][0], "id": f"c{n}"}]}, {**result, "tool_call_id": f"c{n}"}]


async def test_a_lone_message_is_a_turn_whatever_its_prompt_and_however_like_the_last(serve):
    gateway = await serve()
    for n, text in enumerate(ORDERS):
        prompt = system(["Answer from this passage: lamps are blue.", "Du bist der Versand."][n % 2])
        assert await sent(gateway, prompt, user(text)) == [
            prompt,
            *(m for t in ORDERS[:n] for m in turn(t)),
            user(text),
        ]


async def test_another_prompt_while_calls_wait_is_a_sub_agent_with_a_thread_for_that_call(serve, upstream):
    gateway, past = await serve(), [user("The budget is secret.")]
    for n in range(2):
        call, result = numbered(n)
        upstream.script.append(completion(None, "tool_calls", tool_calls=call["tool_calls"]))
        assert await sent(gateway, LEAD, past[-1]) == [LEAD, *past]
        assert await sent(gateway, REVIEWER, user("Look at this.")) == [REVIEWER, user("Look at this.")]
        assert "sub-agent" in (await gateway.snapshot())["history"]["rule"]
        assert await sent(await serve(), REVIEWER, user("And?")) == [REVIEWER, *turn("Look at this."), user("And?")]
        past += [call, result]
    assert "Deleted 3 sessions" in await gateway.cli("delete", "--session", "s")


async def test_a_chain_client_that_sends_no_id_starts_anew(serve, responses):
    gateway = await serve()
    await responses.chat(gateway, "I have a rash.")
    await responses.chat(gateway, "It itches.", previous_response_id="resp_0")
    await responses.chat(gateway, "Write a letter.")
    assert "rash" not in responses.text


async def test_a_handover_that_answers_the_stored_call_keeps_the_thread(serve, upstream):
    gateway, (call, result) = await serve(), tool_step("Handed over.")
    upstream.script.append(completion(None, "tool_calls", tool_calls=call["tool_calls"]))
    await sent(gateway, LEAD, user("Go."))
    assert await sent(gateway, REVIEWER, result) == [REVIEWER, user("Go."), call, result]


async def test_under_gateway_any_new_system_prompt_replaces_the_last(serve):
    gateway = await serve(history="gateway")
    await sent(gateway, LEAD, user("a"))
    assert await sent(gateway, REVIEWER, user("b")) == [REVIEWER, *turn("a"), user("b")]


async def test_a_tool_loop_that_has_summarised_itself_is_believed_from_then_on(serve):
    gateway, steps = await serve(), [user("Audit.")]
    for n in range(4):
        await sent(gateway, *(steps := [*steps, *numbered(n)]))
    steps = [user("So far three modules are fine."), *steps[-2:]]
    for n in range(4, 7):
        assert await sent(gateway, *steps) == steps
        steps += numbered(n)


async def test_what_was_edited_out_never_returns_once_the_client_shows_its_history(serve):
    gateway = await serve()
    await sent(gateway, user(ORDERS[0]))
    await sent(gateway, user(ORDERS[1]))
    for request in ([*turn(ORDERS[1]), user("Thanks.")], [user("Something else.")]):
        assert await sent(gateway, *request) == request


@pytest.mark.parametrize("kept", [2, 4, 5, 7])
async def test_a_client_that_keeps_its_last_n_gets_its_past_from_its_second_move(serve, upstream, kept):
    replicas, history, moves = [await serve(), await serve()], chatter(10, words=5), 0
    for end in range(1, len(history), 2):
        upstream.reply, moves = history[end]["content"], moves + (end > kept)
        request = history[:end][-kept:]
        got = await sent(replicas[end % 3 % 2], system(), *request)
        assert got == [system(), *(history[:end] if moves > 1 else request)]
    edited = [*history[:-2][1 - kept :], user("Edited.")]
    assert await sent(replicas[0], *edited) == [*history[:-2], user("Edited.")]
    assert await sent(replicas[0], *turn("Another chat."), user("b")) == [*turn("Another chat."), user("b")]


@pytest.mark.parametrize("preamble", [[], [assistant("Hello!")], turn("2+2", "4")])
@pytest.mark.parametrize("kept", [3, 4, 5])
async def test_a_moving_window_is_followed_behind_a_preamble_and_through_repeats(serve, upstream, preamble, kept):
    gateway, history = await serve(), []
    for n, text in enumerate(["A story.", *["Go on."] * 6, "The end?", "Yes", "Yes"]):
        upstream.reply = f"Part {n}."
        got = await sent(gateway, *preamble, *(request := [*history, user(text)][-kept:]))
        assert got == [*preamble, *history, user(text)] or (n < 4 and got == [*preamble, *request])
        history += turn(text, upstream.reply)


async def test_an_agent_that_replaces_its_whole_loop_by_a_summary_is_believed(serve, upstream):
    gateway = await serve()
    for opening in ("Fix the bug.", "So far: it is in parse().", "Now: parse() is fixed, and tests remain."):
        steps = [user(opening)]
        for n in range(2):
            upstream.script.append(completion(None, "tool_calls", tool_calls=numbered(n)[0]["tool_calls"]))
            assert await sent(gateway, *steps) == steps
            steps += numbered(n)


async def test_a_first_message_that_is_repeated_under_new_keys_is_a_turn_each_time(serve):
    gateway = await serve()
    for key, text in enumerate(["Roll."] * 3 + ["Add them up."]):
        got = await sent(gateway, user(text), headers={"idempotency-key": str(key)})
    assert got == [*turn("Roll.") * 3, user("Add them up.")]


async def test_a_moving_window_of_screenshots_is_followed_after_they_have_left_the_cache(serve):
    gateway, history = await serve({"server": {"cache": "1MB"}}, budget=4000), []
    for n in range(12):
        shot = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{n:04}" + "A" * 40_000}}
        history += turn([{"type": "text", "text": "And now?"}, shot])
        answer = await gateway.send(history[:-1][-7:])
    assert answer.headers["x-context-history-added"] == "16"


async def test_a_first_turn_that_was_deleted_once_stays_deleted(serve):
    gateway, history = await serve(), [*turn("My card is 4111."), *chatter(12, words=5)]
    await sent(gateway, *history[:5])
    for end in range(7, len(history), 2):
        assert await sent(gateway, *history[2:end]) == history[2:end]
    assert await sent(gateway, *history[4:], user("a")) == [*history[4:], user("a")]


async def test_two_turns_that_were_deleted_at_different_times_stay_deleted(serve, upstream):
    gateway, history = await serve(), chatter(7, words=5)
    for start, end in ((0, 1), (0, 3), (0, 5), (2, 7), (2, 9), (4, 11), (4, 13)):
        upstream.reply = history[end]["content"]
        assert await sent(gateway, *history[start:end]) == history[start:end]


@pytest.mark.parametrize("headers", [{"x-context-history": "client"}, {"x-conversation-id": "c"}])
async def test_a_moving_window_is_believed_of_a_client_that_is_known_to_keep_its_history(serve, headers):
    gateway, history = await serve(), chatter(8, words=5)
    for end in range(1, len(history), 2):
        assert await sent(gateway, *history[:end][-3:], headers=headers) == history[:end][-3:]


async def test_a_moving_window_is_stored_once_and_summarised_as_often_as_a_whole_history(serve, upstream):
    upstream.summarise = lambda _: completion('{"add": []}')
    gateway, history, calls = (
        await serve(budget=1500, summary={"method": "model", "model": SUMMARISER}),
        chatter(40),
        [],
    )
    for session, kept in (("whole", 1000), ("moving", 31)):
        for end in range(1, len(history), 2):
            upstream.reply = history[end]["content"]
            await gateway.chat(history[:end][-kept:], session=session)
            await gateway.runtime.summaries.finish()
        calls.append(len(upstream.summaries) - sum(calls))
    [(rows,)] = await gateway.sql("SELECT count(*) FROM message_log WHERE session_id = 'moving'")
    assert 0 < calls[1] <= calls[0] + 1 and rows <= len(history) + 32


@pytest.mark.parametrize("preamble", [[assistant("Welcome!")], [*turn("2+2", "4"), *turn("3+3", "6")]])
async def test_a_fixed_preamble_is_followed_by_the_stored_thread(serve, preamble):
    history = []
    for text in "abc":
        assert await sent(await serve(history="gateway"), *preamble, user(text)) == [*preamble, *history, user(text)]
        history += turn(text)
    gateway = await serve(history="gateway")
    assert await sent(gateway, *preamble, *history[-2:], user("d")) == [*preamble, *history, user("d")]


async def test_a_late_retry_is_answered_as_it_was_asked_and_adds_no_turn(serve):
    gateway = await serve()
    for text in ("Hello.", "Pay 100.", "Thanks."):
        await sent(gateway, user(text), headers={"idempotency-key": text})
    again = await sent(await serve(), user("Pay 100."), headers={"idempotency-key": "Pay 100."})
    assert again == [*turn("Hello."), user("Pay 100.")]
    assert await sent(gateway, user("a")) == [*turn("Hello."), *turn("Pay 100."), *turn("Thanks."), user("a")]


@pytest.mark.parametrize("reply", [' "Oslo"}', '{"city": "Oslo"}'])
@pytest.mark.parametrize("before", [[], turn("Hello.")])
async def test_a_prefill_and_its_continuation_are_one_reply(serve, upstream, before, reply):
    gateway = await serve()
    for message in before[::2]:
        await sent(gateway, message)
    upstream.script.append(completion(reply))
    assert await sent(gateway, user("Which?"), assistant('{"city":')) == [
        *before,
        user("Which?"),
        assistant('{"city":'),
    ]
    await sent(gateway, user("a"))
    assert await sent(gateway, user("b")) == [*before, *turn("Which?", '{"city": "Oslo"}'), *turn("a"), user("b")]


@pytest.mark.parametrize("mode", ["auto", "gateway"])
@pytest.mark.parametrize("kept", [3, 5, 100])
async def test_context_on_the_newest_question_neither_doubles_nor_loses_a_turn(serve, upstream, mode, kept):
    gateway, history = await serve(history=mode), chatter(8, words=5)
    for end in range(1, len(history), 2):
        upstream.reply, asked = history[end]["content"], user(f"Context {end}.\n{history[end - 1]['content']}")
        got = await sent(gateway, *[*history[: end - 1], asked][-kept:])
    assert got == [*history[:-2], asked]


async def test_under_gateway_a_clock_in_the_first_message_doubles_nothing(serve, upstream):
    gateway, history = await serve(history="gateway"), chatter(5, words=5)
    for end in range(1, len(history), 2):
        upstream.reply, request = history[end]["content"], [user(f"[10:0{end}] Hello."), *history[1:end]]
        assert await sent(gateway, *request) == request
