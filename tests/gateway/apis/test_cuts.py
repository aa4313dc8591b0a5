"""Cuts that these providers accept: state, system messages, bound thinking and the cache."""

import json
from itertools import pairwise

import pytest

from tests.providers import Call
from tests.talk import chatter, noise, turn, user

NAMES = ["Okonkwo", "Lindqvist", "Takahashi", "Fernandes", "Abernathy"]
PAST = [m for name in NAMES for m in (*turn(f"The parcel for {name} went by ferry."), *chatter(16, seed=name))]
RECALLING = {"budget": 6000, "transcript": False, "summary": False, "retrieval": {"max_tokens": 400}}


async def ask_about_each(api, gateway, history=PAST, **fields):
    for name in NAMES[:4]:
        history = [*history, user(f"What did I say about the parcel for {name}?")]
        answer = await api.chat(gateway, history, **fields)
        assert f"{name} went by ferry" in api.text
        assert (await gateway.snapshot(answer))["sent"] == api.last.body
        history = [*history, *api.said()]
    return history


async def test_items_that_hold_state_outlive_every_cut(serve, responses):
    gateway = await serve(budget=1500)
    tools = {"type": "additional_tools", "role": "developer", "tools": list(responses.tools)}
    search = [
        {"type": "tool_search_call", "call_id": "c1", "execution": "client", "arguments": {"query": "mail"}},
        {"type": "tool_search_output", "call_id": "c1", "execution": "client", "tools": list(responses.tools)},
    ]
    state = [{"type": "compaction", "encrypted_content": "x"}, {"type": "configuration_update", "reasoning": {}}, tools]
    history = [
        user("Hello."),
        *state[:1],
        *chatter(3),
        user("Mail it."),
        *search,
        *chatter(3),
        *state[1:],
        *chatter(30),
    ]
    answer = await responses.chat(gateway, [*history, user("And now?"), {"type": "compaction_trigger"}])

    sent = responses.last.body["input"]
    assert responses.size <= 1500 and [item for item in (*state, *search) if item not in sent] == []
    assert sent[0] == state[0] and "<earlier_messages>" in responses.text
    assert "the provider needs it" in str((await gateway.snapshot(answer))["marks"])


async def test_a_reply_that_loses_its_reasoning_loses_its_ids(serve, responses):
    gateway = await serve()
    await responses.chat(gateway, "Hello.")
    answer = await responses.chat(gateway, "And you?", model="other-family")
    _, reply, _ = responses.last.body["input"]
    assert "id" not in reply and (await gateway.snapshot(answer))["sent"] == responses.last.body


async def test_a_document_stays_with_the_whole_of_its_reply(serve, responses):
    gateway, document = await serve(history_budget=1000), user(noise("contract", 4000))
    await responses.chat(gateway, [document])
    await responses.chat(gateway, [document, *(said := responses.said()), *chatter(30), user("Clause 4?")])
    assert responses.last.body["input"][:3] == [document, *said]


async def test_system_messages_stay_where_the_api_allows_and_loaded_tools_stay_loaded(serve, messages):
    gateway = await serve(extends="agent", budget=1500)
    effort = {"role": "system", "content": [], "output_config": {"effort": "high"}}
    added = {"role": "system", "content": [{"type": "tool_addition", "name": "mail"}]}
    loaded = [{"type": "text", "text": noise(1, 200)}, {"type": "tool_reference", "tool_name": "mail"}]
    search = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "search", "input": {}}]},
        user([{"type": "tool_result", "tool_use_id": "t1", "content": loaded}]),
    ]
    first, second = turn("Hello."), turn("Add mail.")
    history = [first[0], effort, first[1], second[0], added, *search, second[1]]
    for n in range(12):
        history += [
            user(noise(n, 100)),
            {"role": "system", "content": f"Reminder {n}.", "clear_at": "next_user_message"},
        ]
        answer = await messages.chat(gateway, history, tools=messages.tools)
        history += messages.said()

    sent = json.dumps(messages.last.messages)
    assert messages.size <= 1500 and "Reminder 0." not in sent and "Reminder 11." in sent
    assert all(state in sent for state in ("high", "tool_addition", "tool_reference"))
    assert (await gateway.snapshot(answer))["sent"] == messages.last.body


async def test_blocks_follow_a_compaction_and_citations_of_cut_documents_go(serve, messages):
    gateway = await serve(budget=1500)
    compaction = {"role": "assistant", "content": [{"type": "compaction", "content": "We spoke.", "signature": "s"}]}
    cited = [{"type": "text", "text": "So it says.", "citations": [{"type": "char_location", "document_index": 3}]}]
    await messages.chat(gateway, [compaction, *chatter(30), *turn("Quote it.", cited), user("Thanks.")])
    first, second, *_ = messages.last.messages
    assert first == compaction and "<earlier_messages>" in str(second) and "citations" not in messages.last.text


async def test_a_server_tools_late_result_stays_with_its_call(serve, messages):
    gateway, history = await serve(extends="agent", budget=1200), [user("Run the programs.")]
    for n in range(15):
        program = {"type": "server_tool_use", "id": f"srv_{n}", "name": "code_execution", "input": {}}
        late = [{"type": "code_execution_tool_result", "tool_use_id": f"srv_{n - 1}", "content": {}}] * (n % 2)
        messages.script.append([*(late or [program]), noise(n, 60), Call()])
        await messages.chat(gateway, history, tools=messages.tools)
        history += [*messages.said(), *messages.results("Done.")]
        assert "code_execution_tool_result" not in str(messages.last.messages[1:2])
    assert len(messages.last.messages) < 20


@pytest.mark.parametrize("kind", ["adaptive", "between_tools", "disabled"])
async def test_bound_thinking_is_lost_only_at_a_cut_and_recalled_blocks_stay_until_then(serve, messages, kind):
    first, second, thinking = await serve(**RECALLING), await serve(**RECALLING), {"type": kind}
    history = await ask_about_each(messages, first, thinking=thinking)
    assert messages.valid_thinking == [0, 1, 2, 3] and messages.text.count("<recalled_messages>") > 1
    assert ("block_binding" in messages.last.body["thinking"]) == (kind == "adaptive")

    for n in range(12):
        history = [*history, user(noise(n, 400))]
        await messages.chat(second, history, thinking=thinking)
        history += messages.said()
        assert messages.size <= 6000
    cuts = [
        n for n, (flags,) in enumerate(await first.sql("SELECT flags FROM snapshots ORDER BY seq")) if "cut" in flags
    ]
    losses = [n for n, (before, now) in enumerate(pairwise(messages.valid_thinking), 1) if now <= before]
    assert losses == cuts[1:] != []


async def test_a_block_that_stayed_does_not_reach_another_branch(serve, messages):
    gateway = await serve(**RECALLING)
    await ask_about_each(messages, gateway)
    await messages.chat(gateway, [*PAST, *turn("Never mind."), user("Thanks.")])
    assert "<recalled_messages>" not in messages.text


async def test_an_older_claude_keeps_no_recalled_block(serve, messages):
    await ask_about_each(messages, await serve(**RECALLING), model="claude-sonnet-4-5")
    assert messages.text.count("<recalled_messages>") == 1 and "thinking" not in messages.last.body


async def test_claude_behind_chat_completions_loses_its_stale_reasoning_at_a_cut_and_never_regains_it(serve, upstream):
    gateway, history, kept = await serve(budget=2500), [], []
    for n in range(16):
        history.append(user(noise(n, 150)))
        sent = await gateway.chat(history, model="anthropic/claude-opus-5.5")
        kept.append({m["reasoning_details"][0]["signature"] for m in sent.messages if "reasoning_details" in m})
        was_cut = "cut" in (await gateway.snapshot(sent))["flags"]
        assert kept[-1] == (set() if was_cut or not n else kept[-2] | {n - 1}) and "thinking" not in sent.body
        history.append({"role": "assistant", "content": "OK.", "reasoning_details": [{"signature": n}]})
    assert kept.count(set()) > 1


@pytest.mark.parametrize("model", ["gpt-5.6", "gpt-6.3-astra", "claude-sonnet-4-5", "claude-opus-5-5"])
async def test_each_turn_reads_from_the_cache_nearly_all_that_the_last_one_sent(serve, responses, messages, model):
    api = messages if "claude" in model else responses
    await ask_about_each(api, await serve(**RECALLING), model=model)
    for prompt, cached in zip(api.prompts, api.cached[1:], strict=False):
        assert cached >= api.size_of({api.history: prompt[api.history][:-3]}) > 500


@pytest.mark.parametrize(("model", "expected"), [("gpt-5.6", True), ("gpt-5.5", False), ("gpt-35-turbo", False)])
async def test_chat_completions_gets_breakpoints_from_gpt_5_6_and_only_when_changed(serve, model, expected):
    gateway = await serve(**RECALLING)
    sent = await gateway.chat([*PAST, user("What did I say about the parcel for Okonkwo?")], model=model)
    marked = [message["role"] for message in sent.messages[:-1] if "prompt_cache_breakpoint" in str(message)]
    assert set(marked) == ({"user"} if expected else set())
    assert "breakpoint" not in (await gateway.chat([*chatter(9), user("Hi.")], model=model, session="t")).text
