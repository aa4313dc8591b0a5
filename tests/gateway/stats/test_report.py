import asyncio
import json
import time

import pytest

from gateway.stats.ledger import MOST_UNLISTED_MODELS, OTHER_MODELS
from gateway.store.tables import model_calls, snapshots
from tests.rig import SUMMARISER, completion, error, eventually
from tests.talk import chatter, noise, system, turn, user

TOKEN = "an-admin-token-for-tests"
PRICED = {"admin_token": TOKEN, "models": {"*": {"price": {"input": 1e6, "output": 2e6, "cache_read": 1e5}}}}


async def stats(gateway, since="all"):
    answer = await gateway.request("GET", f"/admin/stats?since={since}", key=TOKEN)
    assert answer.status == 200, answer.raw
    return {figures["policy"]: figures for figures in answer.body["policies"]}


async def counted(gateway):
    """With the log moved on by a minute, so that nothing in it is still settling."""
    async with gateway.runtime.store.database.writing() as connection:
        for table in (snapshots, model_calls):
            await connection.execute(table.update().values(at=table.c.at - 60))
    await gateway.runtime.metrics.count()


def kinds(figures):
    return [finding["kind"] for finding in figures["findings"]]


@pytest.mark.both_stores
async def test_the_figures_are_those_of_the_log_before_and_after_it_is_counted(serve, upstream):
    gateway = await serve(PRICED, budget=1500)
    await gateway.play([system(), *chatter(25)])
    upstream.script.append(error(429))
    await gateway.send([user("Hello")], session="other")
    sent = sorted(n for (n,) in await gateway.sql("SELECT tokens_sent FROM snapshots WHERE outcome = 'ok'"))

    before = (await stats(gateway))["test"]
    assert before["outcomes"] == {"ok": 25, "error": 1}
    assert before["tokens_sent"] == sum(sent) < before["tokens_history"]
    assert sent[12] <= before["context_tokens"]["p50"] <= sent[12] * 1.025
    assert before["cuts"] == len(await gateway.sql("SELECT 1 FROM snapshots WHERE flags LIKE '%cut%'")) > 0
    assert sum(point["requests"] for point in before["series"]) == 26
    await counted(gateway)
    assert await gateway.sql("SELECT snapshots FROM tallied") == await gateway.sql("SELECT max(seq) FROM snapshots")
    for since in ("1h", "24h", "7d", "30d"):
        assert (await stats(gateway, since))["test"] | {"series": []} == before | {"series": []}


@pytest.mark.both_stores
async def test_replicas_that_count_at_once_count_each_request_once(serve):
    replicas = [await serve(PRICED) for _ in range(3)]
    for n in range(4):
        await asyncio.gather(*(replica.chat([user("Hello")], session=f"{n}-{replica.url}") for replica in replicas))
        await asyncio.gather(*(replica.runtime.metrics.count() for replica in replicas))
    await counted(replicas[0])
    assert (await stats(replicas[1]))["test"]["requests"] == 12


@pytest.mark.both_stores
async def test_the_command_adds_up_the_same_period_as_the_inspector_does(serve):
    gateway = await serve(PRICED)
    async with gateway.runtime.metrics._counting:
        await gateway.play(chatter(40))
        async with gateway.runtime.store.database.writing() as connection:
            await connection.execute(snapshots.update().values(at=snapshots.c.at - 60 - (snapshots.c.seq - 1) * 18_000))
    await gateway.runtime.metrics.count()
    for since, least, most in (("2h", 1, 1), ("36h", 8, 8), ("7d", 34, 35), ("30d", 40, 40)):
        (command,) = json.loads(await gateway.cli("stats", "--since", since, "--json"))["policies"]
        page = (await stats(gateway, since))["test"]
        assert least <= command["requests"] == page["requests"] <= most
        assert command["tokens_sent"] == page["tokens_sent"]


async def test_the_command_needs_nothing_of_the_config_but_the_store_and_the_prices(serve):
    gateway = await serve(PRICED)
    await gateway.chat([user("Hello")])
    gateway.configure(PRICED | {"upstream": {"api_key": "${AN_UNSET_KEY}"}}, budget="a mistake")
    (figures,) = json.loads(await gateway.cli("stats", "--json"))["policies"]
    assert figures["money"]["sent"] == figures["tokens_sent"]


async def test_a_row_is_not_passed_while_one_before_it_may_still_be_committed(serve):
    gateway = await serve(PRICED)
    await gateway.runtime.metrics.count()
    async with gateway.runtime.metrics._counting, gateway.runtime.store.database.reading() as connection:
        for _ in range(3):
            await gateway.chat([user("Hello")])
        await connection.exec_driver_sql("DELETE FROM snapshots WHERE seq = 2")
    await gateway.runtime.metrics.count()
    assert await gateway.sql("SELECT snapshots FROM tallied") == [(1,)]
    await counted(gateway)
    assert await gateway.sql("SELECT snapshots FROM tallied") == [(3,)]


async def test_a_window_that_slides_loses_money_to_the_cache_and_is_pointed_out(serve):
    gateway = await serve(PRICED, extends="window", summary=False, window={"turns": 12})
    await gateway.play(chatter(30, words=60))
    figures = (await stats(gateway))["test"]
    assert figures["tokens_sent"] < figures["tokens_history"]
    assert figures["money"]["saved"] < 0
    assert kinds(figures) == ["losing_money"]


async def test_the_summariser_is_paid_for_and_its_failures_are_counted(serve, upstream):
    gateway = await serve(PRICED, budget=1000, summary={"method": "model", "model": SUMMARISER})
    upstream.summarise = lambda _: completion("no", "length", usage={"prompt_tokens": 700, "completion_tokens": 50})
    await gateway.play(chatter(14))
    calls = len(await eventually(lambda: gateway.sql("SELECT 1 FROM model_calls")))
    figures = (await stats(gateway))["test"]
    money, summary = figures["money"], figures["summary"]
    assert summary["calls"] == summary["failures"] >= calls
    assert summary["fallbacks"] > 0
    assert money["summariser"] == summary["calls"] * (700 + 2 * 50)
    assert money["saved"] == pytest.approx(money["untouched"] - money["sent"] - money["summariser"])


async def test_reported_usage_is_set_against_the_estimate_only_where_there_is_any(serve, upstream):
    gateway = await serve(PRICED)
    usage = {"prompt_tokens": 200, "prompt_tokens_details": {"cached_tokens": 50}}
    upstream.script.append(completion(usage=usage))
    first = await gateway.chat([user(noise(1, 100))], session="a")
    await gateway.chat([user(noise(2, 100))], session="b")
    figures, estimated = (await stats(gateway))["test"], int(first.answer.headers["x-context-tokens-sent"])
    assert figures["usage"] == {
        "requests": 1,
        "estimated": estimated,
        "reported": 200,
        "ratio": round(200 / estimated, 4),
    }
    assert figures["cache"] == {"requests": 1, "hit_rate": 0.25}


async def test_a_model_without_a_price_is_named_and_a_price_set_later_applies(serve):
    gateway = await serve({"admin_token": TOKEN})
    await gateway.chat([user("Hello")], model="home-made")
    await counted(gateway)
    figures = (await stats(gateway))["test"]
    assert (figures["money"], figures["unpriced_models"]) == (None, ["home-made"])
    gateway.configure(PRICED)
    (figures,) = json.loads(await gateway.cli("stats", "--json"))["policies"]
    assert (figures["money"]["sent"], figures["unpriced_models"]) == (figures["tokens_sent"], [])


async def test_a_price_from_the_models_family_is_called_an_estimate(serve):
    gateway = await serve()
    await gateway.chat([user("Hello")], model="claude-opus-5-6")
    shown = await gateway.cli("stats")
    assert "priced claude-opus-5-6 as claude-opus-5-5" in shown and "against under $0.0001 sent" in shown


@pytest.mark.parametrize(
    ("model", "ttl", "dollars"), [("claude-opus-5-5", "5m", 5), ("claude-opus-5-5", "1h", 8), ("qwen", "5m", 0.5)]
)
async def test_a_write_is_billed_at_the_price_for_its_marks(serve, upstream, model, ttl, dollars):
    gateway = await serve({"admin_token": TOKEN, "models": {"qwen": {"name": "dashscope/qwen-plus"}}})
    details = {"cached_tokens": 0, "cache_creation_input_tokens": 100_000}
    upstream.script.append(completion(usage={"prompt_tokens": 100_000, "prompt_tokens_details": details}))
    marked = {"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral", "ttl": ttl}}
    await gateway.chat([user([marked])], model=model)
    assert (await stats(gateway))["test"]["money"]["sent"] == pytest.approx(dollars / 10)


async def test_clients_cannot_fill_the_tallies_with_names_of_models(serve):
    gateway = await serve({"admin_token": TOKEN})
    for n in range(MOST_UNLISTED_MODELS + 10):
        await gateway.chat([user("Hello")], model=f"made-up-{n}", session=None)
    await gateway.chat([user("Hello")])
    await counted(gateway)
    names = {name for (name,) in await gateway.sql("SELECT model FROM tallies")}
    assert len(names - {"", "gpt-4o", OTHER_MODELS}) <= MOST_UNLISTED_MODELS
    assert {"gpt-4o", OTHER_MODELS} <= names


async def test_a_large_or_changing_system_prompt_and_repeated_questions_are_pointed_out(serve):
    others = {name: {"extends": "full"} for name in ("large", "changing", "repeating")}
    gateway = await serve(PRICED | {"policies": others})

    def under(policy):
        return {"session": policy, "headers": {"x-context-policy": policy}}

    await gateway.play([system(noise(0, 1000)), *chatter(20, words=3)], **under("test"))
    await gateway.chat([system(noise(0, 2100)), user("Hello")], **under("large"))
    for n in range(5):
        await gateway.chat([system(f"It is 10:0{n}."), *chatter(n), user(noise(n))], **under("changing"))
    await gateway.play([*chatter(17, words=3), *turn("When does my parcel arrive?") * 3], **under("repeating"))

    found = await stats(gateway)
    assert {name: kinds(figures) for name, figures in found.items()} == {
        "test": [],
        "large": ["large_system"],
        "changing": ["changing_system"],
        "repeating": ["repeated_questions"],
    }
    assert found["repeating"]["repeated_rate"] == 0.1
    printed = " ".join((await gateway.cli("stats")).split())
    for words in ("over 2,000 tokens", "changes on 100% of requests", "10.0% of turns repeat", "p95", "saved $0.00"):
        assert words in printed


async def test_a_switch_counts_whether_a_route_or_the_header_made_it(serve):
    gateway = await serve(PRICED | {"routes": [{"when": {"question_matches": "analyse"}, "use": "full"}]})
    await gateway.play([*turn("Hello"), *turn("Please analyse it")], session="routed")
    await gateway.chat([user("Hello")], session="named")
    await gateway.chat([*turn("Hello"), user("More")], session="named", headers={"x-context-policy": "window"})
    assert {name: f["switches"] for name, f in (await stats(gateway)).items()} == {"test": 0, "full": 1, "window": 1}


async def test_a_period_leaves_out_what_came_before_it_and_a_bad_one_is_explained(serve):
    gateway = await serve(PRICED)
    async with gateway.runtime.metrics._counting:
        await gateway.chat([user("Hello")])
        await gateway.sql(f"UPDATE snapshots SET at = {time.time() - 10 * 86400} RETURNING 1")
    await counted(gateway)
    assert [bool(await stats(gateway, since)) for since in ("1h", "7d", "30d")] == [False, False, True]
    answer = await gateway.request("GET", "/admin/stats?since=lately", key=TOKEN)
    assert answer.status == 400
    assert "24h" in answer.problem
