import json

import pytest

from gateway.cli.trials import caller_of, trial_config
from gateway.evaluation.chats import chat_of
from gateway.evaluation.recorded import load_session
from gateway.evaluation.replay import Replay
from gateway.evaluation.sandbox import Sandbox, open_bench
from gateway.snapshots.queries import SessionFilter, recent_sessions
from tests.rig import SUMMARISER, completion
from tests.talk import assistant, chatter, noise, system, tool_step, turn, user

CHAT = [system(), *turn("My order number is A2001."), *chatter(22), *turn("What is my order number?"), *chatter(2, 1)]
STEPS = [m for n in range(14) for m in tool_step(f"See src/part_{n}.py. {noise(n, 200)}")]
RUN = [user("Fix it."), *STEPS, *tool_step("ok", arguments={"path": "src/part_0.py"}), assistant("Done.")]
FIGURES = ("requests", "tokens", "largest", "cost", "cuts", "facts_kept", "names_kept", "policies")


async def replayed(gateway, *policies, chat=None, model=None, budget=None, cache_seconds=300, call_models=False):
    """The results by name, and the report. Of `chat`, or else of all that was recorded."""
    config = trial_config(gateway.config, None, budget)
    async with open_bench(config, real_store=chat is None, call_models=call_models) as bench:
        replay = Replay(bench, policies or [None], cache_seconds)
        if chat:
            await replay.play_chat(chat_of({"messages": chat}, "file", 1), caller_of(config, None, None, model))
        for row in (await recent_sessions(bench.store.database, SessionFilter(), 10))[::-1]:
            await replay.play_session(await load_session(bench.store, row), {})
        report = replay.report()
    return {result["name"].strip("()"): result for result in report["results"]}, report


@pytest.mark.parametrize(("history", "policy"), [(CHAT, "hybrid"), (RUN, "agent")])
async def test_a_sandbox_sends_each_request_exactly_as_the_proxy_does(serve, upstream, history, policy):
    gateway = await serve(extends=policy, budget=1300)
    await gateway.play(history)
    config, chat, bodies = trial_config(gateway.config, None, None), chat_of({"messages": history}, "file", 1), []
    async with open_bench(config, real_store=False) as bench:
        sandbox = Sandbox(bench, None)
        for messages, reply in chat.turns():
            attempt = await sandbox.plan(chat.call(messages, caller_of(config, None, None, "gpt-4o")))
            await sandbox.answer(attempt, [reply])
            bodies.append(attempt.sent.body)
    assert bodies == [received.body for received in upstream.chats]
    assert len(bodies[-1]["messages"]) < len(history) / 2


@pytest.mark.both_stores
async def test_under_the_same_config_the_replay_equals_the_record(serve):
    route = {"when": {"header": {"x-plan": "free"}}, "use": "small"}
    gateway = await serve({"routes": [route], "policies": {"small": {"budget": 600}}}, budget=1300, profile={})
    await gateway.request("POST", "/context/pins", headers={"x-session-id": "s"}, json={"text": "A voucher applies."})
    await gateway.play(CHAT)
    await gateway.play(CHAT[:21], session="free", headers={"x-plan": "free"})
    await gateway.play(CHAT[:5], session="chosen", headers={"x-context-policy": "full"})
    for message in [user("My name is Zhang San."), *chatter(25)[::2]]:
        await gateway.chat([message], session="held", user="u")

    results, _ = await replayed(gateway)
    recorded, routed = ({name: results[row][name] for name in FIGURES} for row in ("recorded", "as routed"))
    assert recorded == routed
    assert recorded["tokens"] == (await gateway.sql("select sum(tokens_sent) from snapshots"))[0][0]
    assert (recorded["policies"], recorded["cuts"] > 2) == ({"test": 52, "small": 10, "full": 2}, True)


async def test_an_edited_config_is_compared_with_the_record_and_nothing_is_changed_or_called(serve, upstream):
    gateway = await serve(extends="window", summary=False, budget=1300)
    await gateway.play(CHAT)
    gateway.configure(budget=1300, summary={"model": SUMMARISER})
    tables = ("sessions", "snapshots", "checkpoints", "texts", "model_calls")
    before = [await gateway.sql(f"select * from {name}") for name in tables], len(upstream.chats), len(upstream.others)

    report = json.loads(await gateway.cli("replay", "--session", "s", "--json"))
    full, recorded, edited = report["results"]
    assert (full["facts_kept"], recorded["facts_kept"], edited["facts_kept"]) == (1, 0, 1)
    assert recorded["summariser_cost"] == 0 < edited["summariser_cost"]
    assert "the summary has no notes" in report["notes"][0]
    after = [await gateway.sql(f"select * from {name}") for name in tables], len(upstream.chats), len(upstream.others)
    assert (after, upstream.summaries) == (before, [])


async def test_the_summarisers_calls_are_estimated_as_many_as_it_makes_when_asked_to(unstarted, upstream):
    gateway = unstarted({"models": {SUMMARISER: {"context_window": 8000}}}, budget=1300, summary={"model": SUMMARISER})
    upstream.summarise = lambda received: completion("{}")
    estimated = (await replayed(gateway, chat=CHAT))[0]["as routed"]
    assert not upstream.summaries
    called = (await replayed(gateway, chat=CHAT, call_models=True))[0]["as routed"]
    assert called["summariser_failures"] == 0
    assert estimated["summariser_calls"] == called["summariser_calls"] == len(upstream.summaries) > 1
    assert not upstream.chats


async def test_a_window_that_slides_sends_less_and_costs_more(unstarted):
    price = {"input": 1, "cache_read": 0.1}
    gateway = unstarted({"models": {"m": {"price": price}}, "policies": {"sliding": {"window": {"turns": 12}}}})
    chat = chatter(40, words=100)
    results, report = await replayed(gateway, "sliding", "full", chat=chat, model="m")
    assert results["sliding"]["tokens_percent"] < 60 < 200 < results["sliding"]["cost_percent"]
    assert (results["full"]["cost_percent"], report["unit"]) == (100, "money")
    assert (await replayed(gateway, "full", chat=chat[:4], model="unlisted"))[1]["unit"] == "tokens"


async def test_the_cache_expires_by_the_recorded_times(serve):
    gateway = await serve()
    await gateway.play(chatter(3, words=900))
    assert (await replayed(gateway))[0]["recorded"]["cached_percent"] > 30
    assert (await replayed(gateway, cache_seconds=0))[0]["recorded"]["cached_percent"] == 0


async def test_names_that_the_next_call_needed_are_counted(unstarted):
    results, _ = await replayed(unstarted(), "window", "agent", chat=RUN, budget="1500")
    assert [(results[name]["names_kept"], results[name]["names"]) for name in ("window", "agent")] == [(0, 1), (1, 1)]


async def test_a_mistaken_policy_or_session_is_named(serve):
    gateway = await serve()
    assert 'Did you mean "hybrid"' in await gateway.cli("replay", "--policy", "window,hybird", status=1)
    assert 'session "nobody"' in await gateway.cli("replay", "--session", "nobody", status=1)
