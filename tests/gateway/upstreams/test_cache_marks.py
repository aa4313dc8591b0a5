"""Marks are judged by the hits that they get from a cache with Anthropic's rules."""

import json
from itertools import pairwise

import pytest

from gateway.config.loader import load
from gateway.config.source import Source
from gateway.upstreams.families import cache_marks_of
from gateway.upstreams.target import target_for
from tests.gateway.upstreams.anthropic import blocks_of, text
from tests.talk import assistant, chatter, noise, system, tool_step, turn, user

MARK = {"type": "ephemeral"}
SYSTEM = system(noise("rules", 400))
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object", "properties": {}}}}]
FORCED = {"models": {"gpt-4o": {"cache_marks": True}}}
PAST = [*turn("The parcel for Okonkwo went by the night ferry."), *chatter(80)]
QUESTION = "What did I say about the parcel for Okonkwo?"


def marked(message, **mark):
    return message | {"content": [text(message["content"]) | {"cache_control": MARK | mark}]}


def places(messages):
    return [n for n, message in enumerate(messages) if "cache_control" in json.dumps(message)]


def stored(usage):
    return usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"]


def size(blocks):
    return len("".join(block for block, _ in blocks)) // 4


async def test_each_step_of_a_tool_loop_reads_all_that_the_step_before_sent(claude, anthropic):
    history = [SYSTEM, user("Check the stock.")]
    for n, calls in enumerate([1, 2, 15, 1, 1]):
        assert (await claude.send(history, model="claude", tools=TOOLS)).status == 200
        history += json.loads(json.dumps(tool_step(*[noise(n)] * calls)).replace('"call_', f'"call_{n}_'))

    assert [usage["input_tokens"] for usage in anthropic.usages] == [0] * 5
    assert all(after["cache_read_input_tokens"] == stored(before) for before, after in pairwise(anthropic.usages))


async def test_a_fresh_block_is_not_stored_and_the_next_turn_reads_all_before_it(serve, anthropic):
    gateway, history = (
        await serve(
            {"models": {"claude": anthropic.entry()}},
            budget=6000,
            retrieval={"passages": 2},
            window={"low_water": "30%"},
        ),
        [SYSTEM, *PAST],
    )
    for _ in range(3):
        await gateway.send([*history, user(QUESTION)], model="claude")
        history += turn(QUESTION)
        blocks = blocks_of(anthropic.last.body)
        assert "<recalled_messages>" in blocks[-2][0]
        assert stored(anthropic.usages[-1]) == size(blocks[:-2])

    assert all(after["cache_read_input_tokens"] == stored(before) for before, after in pairwise(anthropic.usages))


async def test_the_turn_after_a_long_loop_with_a_fresh_block_still_reads_all_before_that_block(serve, anthropic):
    gateway, history = (
        await serve({"models": {"claude": anthropic.entry()}}, budget=8000, window={"low_water": "30%"}),
        [SYSTEM, *PAST, user(QUESTION)],
    )
    await gateway.send(history, model="claude", tools=TOOLS)
    before_question = blocks_of(anthropic.last.body)[:-2]
    assert "<recalled_messages>" in anthropic.last.text
    await gateway.send(history := [*history, *tool_step(*["ok"] * 14)], model="claude", tools=TOOLS)
    await gateway.send([*history, assistant("By ferry."), user(QUESTION)], model="claude", tools=TOOLS)

    reads = [usage["cache_read_input_tokens"] for usage in anthropic.usages]
    assert reads == [0, stored(anthropic.usages[0]), size(before_question)]


async def test_the_system_prompt_is_read_in_a_new_conversation_and_a_lone_request_stores_no_more(claude, anthropic):
    await claude.send([SYSTEM, *chatter(3), user("a")], model="claude")
    await claude.send([SYSTEM, user(noise("long", 900))], model="claude", session=None)

    usage = anthropic.usages[-1]
    assert usage["cache_read_input_tokens"] == stored(usage) == size(blocks_of(anthropic.last.body)[:1])


async def test_a_short_lived_mark_never_comes_before_a_clients_long_lived_one(claude, anthropic):
    history = [SYSTEM, marked(user("a"), ttl="1h"), assistant("b"), user("c")]

    assert (await claude.send(history, model="claude")).status == 200
    assert [mark for _, mark in blocks_of(anthropic.last.body)] == [MARK | {"ttl": "1h"}] * 2 + [None, MARK]


@pytest.mark.parametrize(
    ("theirs", "fields", "expected"),
    [
        ([], {}, [0, 7]),
        ([1, 2, 3], {}, [1, 2, 3, 7]),
        ([0, 1, 2, 3], {}, [0, 1, 2, 3]),
        ([0, 1, 2, 3, 4, 5], {}, [0, 3, 4, 5]),
        ([1, 2], {"tools": [TOOLS[0] | {"cache_control": MARK}]}, [1, 2, 7]),
        ([1, 2], {"cache_control": MARK}, [0, 1, 2]),
    ],
)
async def test_the_clients_marks_are_kept_within_the_limit_and_the_snapshot_is_exact(serve, theirs, fields, expected):
    gateway = await serve(FORCED)
    history = [marked(m) if n in theirs else m for n, m in enumerate([SYSTEM, *chatter(3), user("And?")])]
    sent = await gateway.chat(history, **fields)

    snapshot = await gateway.snapshot(sent)
    assert places(sent.messages) == expected
    assert (snapshot["sent"], snapshot["received"]["messages"]) == (sent.body, history)


async def test_marks_on_messages_that_were_cut_take_no_room(serve):
    gateway = await serve(FORCED, budget=3000, retrieval=False)
    sent = await gateway.chat([SYSTEM, *map(marked, chatter(2, seed=1)), *chatter(60), user("And?")])

    assert places(sent.messages) == [0, len(sent.messages) - 1]
    assert (await gateway.snapshot(sent))["sent"] == sent.body


async def test_marks_do_not_pile_up_in_a_history_that_the_gateway_holds(serve):
    gateway = await serve(FORCED)
    for n in range(6):
        sent = await gateway.chat([SYSTEM, marked(user(f"Question {n}"))])

    assert places(sent.messages) == [0, 11]
    assert (await gateway.snapshot(sent))["sent"] == sent.body


async def test_a_window_that_slides_on_every_turn_is_not_stored(serve):
    gateway = await serve(FORCED, window={"turns": 3}, retrieval=False, transcript=False)
    assert places((await gateway.chat([SYSTEM, *chatter(9), user("And?")])).messages) == [0]


async def test_a_prompt_too_short_to_cache_is_left_as_it_is(serve):
    gateway = await serve(FORCED)
    assert (await gateway.chat([system(), user("hi")])).messages == [system(), user("hi")]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"litellm": "anthropic/claude-sonnet-4-5"}, True),
        ({"litellm": "anthropic/claude-sonnet-4-5", "cache_marks": False}, False),
        ({"litellm": "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"}, True),
        ({"litellm": "bedrock/anthropic.claude-v2:1"}, False),
        ({"litellm": "vertex_ai/claude-sonnet-4-5"}, True),
        ({"litellm": "vertex_ai/gemini-2.5-pro"}, False),
        ({"base_url": "https://openrouter.ai/api/v1", "name": "anthropic/claude-sonnet-4.5"}, True),
        ({"base_url": "https://openrouter.ai/api/v1", "name": "openai/gpt-4o"}, False),
        ({"base_url": "https://api.anthropic.com/v1", "name": "claude-sonnet-4-5"}, False),
        ({"base_url": "https://dashscope.aliyuncs.com/compatible-mode/v1", "name": "qwen-plus"}, False),
    ],
)
async def test_only_models_that_need_marks_get_them(unstarted, entry, expected):
    config = load(Source(unstarted({"models": {"m": entry}}).config))
    assert bool(cache_marks_of(target_for(config.settings, "m"))) is expected


async def test_a_later_cut_reads_the_earlier_past_from_the_cache(serve, anthropic):
    gateway = await serve({"models": {"claude": anthropic.entry()}}, budget=12_000, retrieval=False)
    history = [SYSTEM, *(m for n in range(40) for m in turn(noise(n, 50), noise(-n, 400)))]
    for end in range(58, len(history), 2):
        snapshot = await gateway.snapshot(await gateway.send(history[:end], model="claude"))
        if end == 58:
            first = snapshot["sources"]["transcript"]
        elif "cut" in snapshot["flags"]:
            break
    assert "cut" in snapshot["flags"] and anthropic.usages[-1]["cache_read_input_tokens"] > 0.9 * first > 1024
