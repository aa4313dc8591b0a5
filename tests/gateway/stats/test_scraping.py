import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from gateway.inspector.link import metrics_token
from tests.rig import DONE, ROOT, event, eventually, stream
from tests.talk import chatter, user

TOKEN = "an-admin-token-for-tests"


async def scrape(gateway, key=None):
    answer = await gateway.request("GET", "/metrics", key=key, headers={"connection": "close"})
    assert answer.status == 200, answer.raw
    samples = (sample for family in text_string_to_metric_families(answer.raw.decode()) for sample in family.samples)
    return {(s.name, *(s.labels[label] for label in sorted(s.labels))): s.value for s in samples}


async def test_the_metrics_are_by_policy_and_name_no_session_user_or_model(serve):
    gateway = await serve(budget=1000)
    await gateway.play(chatter(12), session="ticket-77", user="maria", model="home-made")
    assert (await gateway.send("no list")).status == 400
    found = await scrape(gateway)
    ((sent, cuts),) = await gateway.sql("SELECT sum(tokens_sent), sum(flags LIKE '%cut%') FROM snapshots")
    assert (
        found["ctxmode_requests_total", "ok", "test"] == found["ctxmode_context_tokens_bucket", "1000.0", "test"] == 12
    )
    assert found["ctxmode_context_tokens_sum", "test"] == sent
    assert sum(value for (name, *_), value in found.items() if name == "ctxmode_source_tokens_total") == sent
    assert found["ctxmode_cuts_total", "test"] == cuts > 0
    assert found["ctxmode_unpriced_calls_total", "test"] == 12
    assert found["ctxmode_refused_total", "400"] == 1
    assert not re.search("ticket-77|maria|home-made", str(found))


@pytest.mark.both_stores
async def test_a_stream_is_counted_once_with_the_usage_that_ends_it(serve, upstream):
    gateway = await serve()
    chunks = event({"content": "Hi"}), event(finish="stop"), event(usage={"prompt_tokens": 11}), DONE
    upstream.script.append(lambda request: stream(request, *chunks))
    await gateway.chat([user("Hello")], stream=True)

    async def counted():
        return found if (found := await scrape(gateway))["ctxmode_turns_total", "test"] else None

    found = await eventually(counted)
    assert found["ctxmode_reported_tokens_total", "test"] == 11
    assert found["ctxmode_first_token_seconds_count", "0-1k", "test", "streamed"] == 1


async def test_every_worker_gives_the_totals_of_all_and_they_outlive_a_restart_and_a_deletion(unstarted):
    gateway = unstarted()
    async with gateway.as_process("--workers", "2"):
        for n in range(10):
            await gateway.chat([user("Order A2001")], session=f"s{n}", headers={"connection": "close"})
        assert {(await scrape(gateway))["ctxmode_requests_total", "ok", "test"] for _ in range(10)} == {10}
    await gateway.sql("DELETE FROM snapshots RETURNING 1")
    async with gateway.in_process():
        assert (await scrape(gateway))["ctxmode_requests_total", "ok", "test"] == 10
    assert not re.search("A2001|s9", str(await gateway.sql("SELECT * FROM tallies")))


@pytest.mark.parametrize(
    ("top", "headers"),
    [
        ({"keys": {"team": "key-a"}}, {}),
        ({"server": {"host": "0.0.0.0"}}, {}),
        ({"server": {"allowed_hosts": ["gateway.example"]}}, {}),
        ({}, {"x-forwarded-for": "203.0.113.7"}),
    ],
)
async def test_a_gateway_that_others_can_reach_asks_for_a_token_that_opens_nothing_else(serve, top, headers):
    gateway = await serve({"admin_token": TOKEN, **top})
    keys = (None, "key-a", metrics_token(TOKEN), TOKEN)
    assert [(await gateway.request("GET", "/metrics", key=k, headers=headers)).status for k in keys] == [
        401,
        401,
        200,
        200,
    ]
    assert (await gateway.request("GET", "/admin/stats", key=metrics_token(TOKEN))).status == 401


async def test_a_failing_store_leaves_a_gap_and_not_zeros(serve):
    gateway = await serve()
    await gateway.chat([user("Hello")])
    async with gateway.runtime.store.database.writing() as connection:
        await connection.exec_driver_sql("DROP TABLE tallies")
    assert await scrape(gateway) == {("ctxmode_store_up",): 0, ("ctxmode_config_ok",): 1}


async def test_the_alert_rules_and_the_manual_name_the_metrics_that_there_are(serve):
    gateway = await serve()
    await gateway.chat([user("Hello")])
    await gateway.send("no list")
    served = {name for name, *_ in await scrape(gateway)}
    rules = yaml.safe_load((ROOT / "docs/alerts.yml").read_text())
    assert set(re.findall(r"ctxmode_\w+", str(rules))) <= served
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in served if re.sub("^ctxmode_|_(bucket|sum|count)$", "", name) not in manual] == []
