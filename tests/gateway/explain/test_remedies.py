"""Each kind of fix is saved, and the upstream must still get the text ten turns later."""

import pytest

from policies.schema.policy import merged
from tests.gateway.explain.test_why import WINDOW, findings
from tests.rig import error
from tests.talk import assistant, chatter, noise, tool_step, turn, user

ASKS = user("What was that code?")


async def fixes_for(gateway, text):
    return {code: f["setting"] for code, f in (await findings(gateway, text, "fix")).items() if f["setting"]}


async def ten_turns_later(serve, policy, setting, history, *, top=None, words=40):
    """The session goes on in a gateway that has the setting. Returns the upstream's last request."""
    gateway, history = await serve(top, **merged(policy, setting)), [*history, assistant("OK.")]
    for n in range(10):
        await gateway.chat(history := [*history, user(noise(("later", n), words))])
        history += [assistant("OK.")]
    return (await gateway.chat([*history, ASKS])).text


@pytest.mark.parametrize(
    ("limits", "layer"),
    [
        *(({}, layer) for layer in ("transcript", "summary", "retrieval", "window")),
        ({"window": {"turns": 2}, "budget": 9000}, "window"),
        ({"window": {"tokens": 300}, "budget": 9000}, "window"),
    ],
)
async def test_a_fix_for_what_a_user_said_holds(serve, limits, layer):
    gateway, history = await serve(**WINDOW | limits), [*turn("That code is E4410."), *chatter(12), ASKS]
    assert "E4410" not in (await gateway.chat(history)).text
    setting = (await fixes_for(gateway, "E4410"))[layer]
    assert "E4410" in await ten_turns_later(serve, WINDOW | limits, setting, history)


@pytest.mark.parametrize("layer", ["references", "working_state", "window"])
async def test_a_fix_for_what_a_tool_gave_holds(serve, layer):
    policy = WINDOW | {"tool_results": False, "budget": 1500}
    found = tool_step("The file is src/app/E4410.py", arguments={"path": "src/app/E4410.py"})
    gateway, history = await serve(**policy), [user("Look."), *found, assistant("Seen."), *chatter(20), ASKS]
    assert "E4410" not in (await gateway.chat(history)).text
    setting = (await fixes_for(gateway, "E4410"))[layer]
    assert "E4410" in await ten_turns_later(serve, policy, setting, history)


async def test_a_pattern_is_suggested_for_an_id_in_a_tools_result_and_not_for_its_sentences(serve):
    found = tool_step(f"{noise(1)}\nThe retry limit is seventeen for job J4410.\n{noise(2)}")
    gateway, history = await serve(**WINDOW), [user("Look."), *found, assistant("Seen."), *chatter(14), ASKS]
    await gateway.chat(history)
    assert "summary" not in await fixes_for(gateway, "retry limit")
    setting = (await fixes_for(gateway, "J4410"))["summary"]
    assert "J4410" in await ten_turns_later(serve, WINDOW, setting, history)


async def test_a_message_that_the_client_dropped_after_a_failure_is_not_called_an_edit(serve, upstream):
    gateway = await serve()
    upstream.script.append(error(500))
    await gateway.snapshot(await gateway.send([*turn("Hello"), user("The code is Q-9911.")]))
    await gateway.chat([*turn("Hello"), user("Are you there?")])
    assert "turn_failed" in await findings(gateway, "Q-9911", "verdict")


async def test_two_suggested_patterns_both_hold(serve):
    policy = {"budget": 1000, "transcript": False, "retrieval": False}
    gateway, history = (
        await serve(**policy),
        [*turn("Use the heron gate."), *turn("Ask for kestrel."), *chatter(14), ASKS],
    )
    sent = await gateway.chat(history)
    assert "heron" not in sent.text and "kestrel" not in sent.text
    first, second = [(await fixes_for(gateway, text))["summary"] for text in ("heron", "kestrel")]
    later = await ten_turns_later(serve, policy, merged(first, second), history)
    assert "heron" in later and "kestrel" in later


async def test_a_pattern_is_kept_before_the_ids_that_rules_find(serve):
    gateway = await serve(
        budget=900, transcript=False, retrieval=False, summary={"method": "rules", "patterns": {"day": "Friday"}}
    )
    parcels = [m for n in range(30) for m in turn(f"My parcel is PK-9{n:04}. {noise(n, 20)}")]
    assert "Friday" in (await gateway.chat([*turn("When?", "It comes on Friday."), *parcels, ASKS])).text


async def test_a_history_of_over_half_the_window_is_told_to_have_a_larger_budget(serve):
    top, policy = {"models": {"gpt-4o": {"context_window": 128_000}}}, WINDOW | {"budget": 32_000}
    gateway, history = await serve(top, **policy), [*turn("That code is E4410."), *chatter(175, words=185), ASKS]
    assert 65_000 < (await gateway.snapshot(await gateway.chat(history)))["tokens_history"] < 80_000
    setting = (await fixes_for(gateway, "E4410"))["window"]
    assert "E4410" in await ten_turns_later(serve, policy, setting, history, top=top, words=370)


async def test_a_text_that_had_to_be_said_again_gets_the_requests_that_lacked_it_and_a_fix(serve, upstream):
    gateway = await serve(**WINDOW)
    await gateway.play([*turn("It is E4410."), *chatter(12), *turn("Which?"), *turn("I already told you: E4410!")])
    lacking = [n for n, chat in enumerate(upstream.chats, 1) if "E4410" not in chat.text]
    cause = (await findings(gateway, "E4410", "cause"))["cut"]
    assert f"{lacking[0]}-{lacking[-1]}" in cause["text"]
    assert cause["snapshot"] == upstream.chats[-2].answer.headers["x-context-snapshot"]
    assert "window" in await fixes_for(gateway, "E4410")
