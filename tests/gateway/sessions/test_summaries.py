import asyncio
import json

import pytest

from tests.rig import SUMMARISER, completion, error, eventually, once
from tests.talk import chatter, turn, user

BY_MODEL = {"method": "model", "model": SUMMARISER}
WISH = "We settled on the oak table for the hallway."
NOTE = "Settled on the oak table for the hallway"
HISTORY = [*turn(WISH), *turn("My order number is A2001."), *chatter(30)]


def notes_the_table(received):
    added = (
        [{"field": "decisions", "text": NOTE, "source": 1, "quote": "the oak table"}] if WISH in received.text else []
    )
    return completion(
        f"```json\n{json.dumps({'add': added})}\n```", usage={"prompt_tokens": 900, "completion_tokens": 9}
    )


async def calls(gateway, at_least=1):
    async def logged():
        rows = await gateway.sql("SELECT error FROM model_calls ORDER BY seq")
        return len(rows) >= at_least and rows

    return [problem for (problem,) in await eventually(logged)]


@pytest.mark.both_stores
async def test_the_summary_is_ready_before_the_cut_that_needs_it(serve, upstream):
    summary = BY_MODEL | {"extra": {"enable_thinking": False}, "patterns": {"order": r"A\d{4}"}}
    gateway = await serve(budget=2000, retrieval=False, transcript=False, summary=summary)
    upstream.summarise = notes_the_table
    for end in range(1, len(HISTORY), 2):
        sent = await gateway.chat(HISTORY[:end], temperature=0.9, tools=[{"type": "function"}])
        if len(sent.messages) < end:
            break
        await gateway.runtime.summaries.finish()
    assert (NOTE in sent.text, "A2001" in sent.text, WISH in sent.text) == (True, True, True)
    assert "summary_behind" not in (await gateway.snapshot(sent))["flags"]
    asked = upstream.summaries[0]
    assert asked.body.keys() == {"model", "messages", "max_tokens", "enable_thinking"}
    assert asked.headers["authorization"] == "Bearer key-a"


async def test_no_reply_waits_and_the_model_catches_up_in_pieces(serve, upstream):
    gateway = await serve(
        {"models": {SUMMARISER: {"context_window": 2000}}}, budget=1500, retrieval=False, summary=BY_MODEL
    )
    upstream.summarise = notes_the_table
    first = await gateway.chat([*HISTORY, user("a")])
    assert ("A2001" in first.text, NOTE in first.text) == (True, False)
    assert "has not yet read messages 1 to 60" in (await gateway.snapshot(first))["notes"][0]
    await eventually(lambda: upstream.summaries)
    await gateway.runtime.summaries.finish()
    assert len(upstream.summaries) > 2
    assert NOTE in upstream.summaries[1].text
    assert NOTE in (await gateway.chat([*HISTORY, *turn("a"), user("b")])).text


async def test_another_policys_summary_serves_a_new_one(serve, upstream):
    gateway = await serve({"policies": {"small": {"extends": "test", "budget": 1600}}}, budget=1500, summary=BY_MODEL)
    upstream.summarise = notes_the_table
    await gateway.chat([*HISTORY, user("a")])
    await calls(gateway)
    assert NOTE in (await gateway.chat([*HISTORY, user("a")], headers={"x-context-policy": "small"})).text


async def test_a_summary_of_an_abandoned_branch_is_not_used(serve, upstream):
    gateway = await serve(budget=1500, summary=BY_MODEL)
    upstream.summarise = notes_the_table
    await gateway.chat([*HISTORY, user("a")])
    await calls(gateway)
    assert "oak" not in (await gateway.chat([*turn("We chose nothing."), *HISTORY[2:], user("a")])).text


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda received: error(500, "BROKEN"), "the upstream answered 500"),
        (lambda received: completion('{"add": []} BROKEN', "length"), "cut off"),
        (lambda received: completion("Sorry, BROKEN."), "JSON"),
        (lambda received: asyncio.sleep(30), "no reply within 0.2 s"),
    ],
    ids=["error", "cut off", "chatty", "hangs"],
)
async def test_a_failing_summariser_backs_off_fails_no_request_and_is_noted(serve, upstream, reply, cause):
    gateway = await serve(budget=1500, summary=BY_MODEL | {"timeout": 0.2 if "no reply" in cause else 30})
    upstream.summarise = reply
    await gateway.chat([*HISTORY, user("a")])
    assert cause in (await calls(gateway))[0]
    for n in range(10):
        sent = await gateway.chat([*HISTORY, user(f"question {n}")])
        assert ("A2001" in sent.text, "BROKEN" in sent.text) == (True, False)
    assert len(upstream.summaries) <= 5
    snapshot = await gateway.snapshot(sent)
    assert ("summary_failed" in snapshot["flags"], cause in snapshot["notes"][-1]) == (True, True)


async def test_calls_are_capped_with_a_place_for_another_tenant_and_no_reply_waits_for_them(serve, upstream):
    gateway, go_on = await serve({"server": {"max_summaries": 3}}, budget=1500, summary=BY_MODEL), asyncio.Event()
    upstream.summarise = once(go_on, notes_the_table)
    for n in range(5):
        await gateway.chat([*HISTORY, user("a")], session=f"s{n}")
    await eventually(lambda: len(upstream.summaries) >= 2)
    await gateway.chat([user("One more round trip, in which a third call would have started.")], session="other")
    assert len(upstream.summaries) == 2
    for key in ("key-b", "key-c"):
        await gateway.chat([*HISTORY, user("a")], key=key)
    await eventually(lambda: len(upstream.summaries) >= 3)
    assert [asked.headers["authorization"][-1] for asked in upstream.summaries] == ["a", "a", "b"]
    go_on.set()
    assert await calls(gateway, 7) == [None] * 7


async def test_the_summariser_yields_while_users_are_rate_limited(serve, upstream):
    gateway = await serve(budget=1500, summary=BY_MODEL)
    upstream.script.append(error(429, headers={"retry-after": "60"}))
    await gateway.send([user("hi")], session="other")
    await gateway.chat([*HISTORY, user("a")])
    await gateway.runtime.summaries.finish()
    assert upstream.summaries == []


async def test_on_a_server_with_one_slot_the_summariser_gives_way_to_a_user_and_tries_again(serve, upstream):
    gateway, slot = await serve(budget=1500, summary=BY_MODEL), asyncio.Lock()
    upstream.paths["/props"] = {"total_slots": 1}

    async def holds_the_slot(received):
        async with slot:
            await asyncio.Event().wait()

    async def needs_the_slot(request):
        async with slot:
            return completion()

    upstream.summarise = holds_the_slot
    await gateway.chat([*HISTORY, user("a")])
    await eventually(slot.locked)
    upstream.summarise = notes_the_table
    upstream.script.append(needs_the_slot)
    async with asyncio.timeout(15):
        await gateway.chat([user("hello")], session="other")
    assert await calls(gateway) == [None]


async def test_a_repeated_question_brings_the_summary_up_to_date(serve, upstream):
    gateway = await serve(budget=4000, summary=BY_MODEL)
    upstream.summarise = notes_the_table
    history = [*chatter(60), *turn("Which table did we choose?"), *turn(WISH)]
    await gateway.chat(history[:-1])
    await eventually(lambda: upstream.summaries)
    await gateway.runtime.summaries.finish()
    assert not any(WISH in asked.text for asked in upstream.summaries)
    await gateway.chat([*history, history[-4]])
    await eventually(lambda: WISH in upstream.summaries[-1].text)


async def test_an_operator_can_strike_an_entry_and_rebuild_the_summary(serve, upstream):
    gateway = await serve(budget=1500, retrieval=False, summary=BY_MODEL)
    upstream.summarise = lambda received: completion('{"add": []}')
    await gateway.chat([*HISTORY, user("a")])
    await calls(gateway)
    (entry,) = (e for e in json.loads(await gateway.cli("summary", "show", "s", "--json")) if "A2001" in e["text"])
    assert (entry["text"], entry["position"], entry["field"]) == ("My order number is A2001.", 2, "transcript")
    await gateway.cli("summary", "strike", "s", entry["key"])
    assert "A2001" not in (await gateway.chat([*HISTORY, *turn("a"), user("b")])).text

    upstream.summarise = notes_the_table
    assert NOTE in await gateway.cli("summary", "rebuild", "s")
    text = (await gateway.chat([*HISTORY, *turn("a"), *turn("b"), user("c")])).text
    assert (NOTE in text, "A2001" in text) == (True, False)
