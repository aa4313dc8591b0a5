from itertools import product

import pytest

from tests.planner import requests
from tests.policies.planner.test_planning_properties import conversation
from tests.rig import completion
from tests.talk import chatter, noise, system, turn, user

pytestmark = pytest.mark.both_stores

TOOLS = [{"type": "function", "function": {"name": "lookup", "description": noise("tool", 50)}}]


@pytest.mark.parametrize("seed", [1, 3, 4])
async def test_a_snapshot_gives_back_exactly_what_was_received_and_sent(serve, seed):
    gateway = await serve(budget=1500, instructions={"text": "Be brief.", "repeat": True})
    made = [(request, await gateway.chat(request, tools=TOOLS, user=None)) for request in requests(conversation(seed))]
    for request, sent in made[::3]:
        snapshot = await gateway.snapshot(sent)
        assert (snapshot["received"]["messages"], snapshot["sent"]) == (request, sent.body)
        assert sum(snapshot["sources"].values()) == snapshot["tokens_sent"] <= snapshot["budget"]


async def test_a_snapshot_shows_each_requests_own_form_of_a_message(serve):
    gateway = await serve()
    marked = user([{"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}])
    histories = [[marked, *turn("b")[::-1]], [*turn("a"), user("b")]]
    answers = [await gateway.chat(history) for history in histories]
    assert [(await gateway.snapshot(answer))["sent"]["messages"] for answer in answers] == histories


async def test_a_snapshot_says_what_left_what_came_back_and_what_it_cost(serve, upstream):
    gateway = await serve(budget=2000)
    history = [
        system(),
        *turn("My name is Ada Quill."),
        *turn("Go on.", "The boat is moored at the old mill."),
        *chatter(40),
    ]
    upstream.script.append(completion("There.", usage={"prompt_tokens": 1200, "prompt_cache_hit_tokens": 64}))
    snapshot = await gateway.snapshot(await gateway.chat([*history, user("Where is the boat moored?")]))
    assert [mark["fate"] for mark in snapshot["marks"]] == ["dropped", "kept"]
    assert snapshot["sources"].keys() == {"system", "window", "transcript", "retrieval"}
    summarised, recalled = (snapshot["layers"][name]["items"][0] for name in ("transcript", "retrieval"))
    assert (summarised["position"], "Ada Quill" in summarised["text"]) == (0, True)
    assert (recalled["position"], "old mill" in recalled["text"], recalled["score"] > 0) == (3, True, True)
    assert (snapshot["prompt_tokens"], snapshot["cached_tokens"], snapshot["reply"]["content"]) == (1200, 64, "There.")
    assert (snapshot["flags"], snapshot["route"]["reason"]) == (["cut"], "the default policy")


async def test_each_snapshot_lists_the_transcript_of_its_own_request_through_cuts_and_edits(serve):
    gateway, history, seen = await serve(budget=800), chatter(30, words=20), set()
    edited = [*history[:6], *chatter(30, seed=1, words=20)]
    for end, messages in product(range(41, 60, 2), (history, edited)):
        sent = await gateway.chat(messages[:end])
        lines = [item["text"] for item in (await gateway.snapshot(sent))["layers"]["transcript"]["items"]]
        *lines, footer = [line for line in lines if line is not None]
        blocks, _, rest = sent.messages[0]["content"].rpartition("</earlier_messages>\n\n")
        assert lines == [line for line in blocks.splitlines() if line[:1].isdigit()] and rest.startswith(footer)
        assert all(line.partition(": ")[2] in str(messages) for line in lines if " user: " in line)
        seen.add(tuple(lines))
    assert 2 < len(seen) < 20


async def test_what_cannot_be_helped_is_flagged(serve):
    gateway = await serve(budget=100)
    await gateway.chat([system("It is 12:00."), user("a")], model="unheard-of")
    snapshot = await gateway.snapshot(
        await gateway.chat([system("It is 12:01."), user(noise(1, 200))], model="unheard-of")
    )
    assert {"over_budget", "system_changed", "window_unknown"} <= set(snapshot["flags"])


async def test_system_prompts_and_tool_lists_are_stored_once_for_a_tenant(serve):
    gateway = await serve()
    for n in range(4):
        await gateway.chat([system(), user(f"question {n}")], session=f"s{n}", tools=TOOLS)
    assert await gateway.sql("SELECT count(*) FROM prompts") == [(2,)]


async def test_a_request_adds_as_little_to_the_store_late_in_a_thread_as_early(serve):
    gateway, history = await serve(budget=4000), chatter(150)
    query = "SELECT (SELECT sum(length(text)) FROM texts) + (SELECT 200 * count(*) FROM messages)"
    sizes = []
    for end in range(1, len(history), 2):
        gateway.upstream.reply = history[end]["content"]
        await gateway.chat(history[:end])
        if end % 100 == 99:
            sizes += (await gateway.sql(query))[0]
    assert sizes[2] - sizes[1] < 1.2 * (sizes[1] - sizes[0]) < 50 * 5000
