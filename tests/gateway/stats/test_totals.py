import json
import time

import pytest
from playwright.async_api import expect

from gateway.store.tables import snapshots
from tests.browser import TOKEN, inspecting, needs_chromium
from tests.rig import completion, error, eventually, stop, stopping
from tests.stock import tables_holding
from tests.talk import chatter, system, user

TOP = {
    "admin_token": TOKEN,
    "keys": {"shop": "key-a", "helpdesk": "key-b"},
    "models": {"gpt-4o": {"price": {"input": 1e3, "output": 2e3, "cache_read": 1e2}}},
}
SLIDING = {"extends": "window", "window": {"turns": 12}}


async def stats(gateway, query=""):
    answer = await gateway.request("GET", f"/admin/stats?{query}", key=TOKEN)
    assert answer.status == 200, answer.raw
    return answer.body


def day_of(days_ago):
    return time.strftime("%Y-%m-%d", time.gmtime(time.time() - days_ago * 86400))


@pytest.fixture
async def mixed(serve):
    """The shop's policy saves a little, and the helpdesk's loses more."""
    gateway = await serve(TOP | {"policies": {"sliding": SLIDING}}, extends="window", summary=False, budget=500)
    await gateway.chat([*chatter(6, words=60), user("And now?")], session="saves")
    await gateway.chat([user("Hello")], session="unpriced", model="home-made")
    await gateway.play(chatter(30, words=60), key="key-b", headers={"x-context-policy": "sliding"})
    return gateway


async def test_the_total_is_net_of_every_policy_and_comes_first(mixed):
    report = await stats(mixed, "by=tenant")
    saved = {figures["policy"]: figures["money"]["saved"] for figures in report["policies"]}
    total = report["total"]
    assert saved["test"] > 0 > total["money"]["saved"] == pytest.approx(sum(saved.values()))
    assert (total["requests"], total["unpriced_calls"], total["unpriced_models"]) == (32, 1, ["home-made"])
    assert [(row["tenant"], row["money"]["saved"]) for row in report["tenants"]] == [
        ("helpdesk", saved["sliding"]),
        ("shop", saved["test"]),
    ]
    lines = [" ".join(line.split()) for line in (await mixed.cli("stats", "--by", "tenant")).splitlines()]
    assert lines[2] == "Total" and lines[3].startswith("lost $")
    assert lines[4].startswith("no price home-made: 1 call") and "the tokens of 32 requests" in lines[5]
    assert any(line.startswith("shop saved $") for line in lines)


@needs_chromium
async def test_the_overview_leads_with_the_net_total_and_narrows_to_a_tenant(mixed):
    async with inspecting(mixed) as page:
        first = page.locator(".tile").first
        await expect(first).to_contain_text("Net loss")
        await expect(first).to_contain_text("No price for home-made, so 1 call is left out")
        await expect(first).to_contain_text("The tokens of 32 requests are estimated.")
        await page.get_by_role("link", name="shop", exact=True).click()
        await expect(first).to_contain_text("Net saving")
        await page.get_by_role("link", name="Failed 0", exact=True).click()
        await page.locator(".choices").get_by_role("link", name="All", exact=True).click()
        await expect(page.locator("main")).to_contain_text("Only the tenant “shop”.")
        await expect(page.locator("tbody tr")).to_have_count(2)


@pytest.mark.both_stores
async def test_tenants_and_days_are_kept_apart_before_and_after_they_are_counted(serve):
    gateway = await serve(TOP)
    today, earlier = day_of(0), day_of(3)

    async def check():
        report = await stats(gateway, "since=7d&by=tenant,day")
        assert [(row["day"], row["requests"]) for row in report["days"]] == [(earlier, 2), (today, 3)]
        assert [(row["tenant"], row["requests"]) for row in report["tenants"]] == [("helpdesk", 4), ("shop", 1)]
        for query, requests in {f"day={earlier}&tenant=helpdesk": 1, f"day={day_of(2)}": 0, "tenant=nobody": 0}.items():
            assert (await stats(gateway, query))["total"]["requests"] == requests
        assert json.loads(await gateway.cli("stats", "--day", earlier, "--json"))["total"]["requests"] == 2

    async with gateway.runtime.metrics._counting:
        for n, key in enumerate(["key-a", *["key-b"] * 4]):
            await gateway.chat([user("Hello")], session=f"s{n}", key=key)
        async with gateway.runtime.store.database.writing() as connection:
            await connection.execute(snapshots.update().where(snapshots.c.seq <= 2).values(at=time.time() - 3 * 86400))
        await check()
    await gateway.runtime.metrics.count()
    await check()


async def test_a_parameter_that_is_not_understood_is_refused(serve):
    gateway = await serve(TOP)
    for query in ("tennant=shop", "tenant=", "tenant=a&tenant=b", "by=user", "day=yesterday", "user=ann"):
        assert (await gateway.request("GET", f"/admin/stats?{query}", key=TOKEN)).status == 400, query
    for day in ("0001-01-01", "9999-12-31"):
        assert (await stats(gateway, f"day={day}"))["total"]["requests"] == 0


@pytest.mark.both_stores
async def test_a_deleted_tenant_leaves_its_counts_and_not_its_name(serve, store_url):
    gateway = await serve(TOP)
    for key in ("key-a", "key-b"):
        await gateway.chat([user("Hello")], session=key, key=key)
    before = (await stats(gateway))["total"]
    await gateway.cli("delete", "--session", "key-b")
    assert (await stats(gateway, "tenant=helpdesk"))["total"]["requests"] == 1

    await gateway.cli("delete", "--tenant", "helpdesk")
    report = await stats(gateway, "by=tenant")
    assert report["total"] == before and [row["tenant"] for row in report["tenants"]] == [None, "shop"]
    assert not await tables_holding(store_url, "helpdesk")
    assert "leaves out 1 request whose tenant is not known" in await gateway.cli("stats", "--tenant", "shop")


async def test_only_a_failure_that_the_client_saw_is_counted_and_listed_as_one(serve, upstream):
    gateway = await serve(
        TOP | {"policies": {"careful": {"fallback": {"policy": "full", "on_error": True}}}}, budget=500
    )
    upstream.script.append(error(500))
    await gateway.chat([user("Hello")], session="recovered", headers={"x-context-policy": "careful"})
    upstream.script.append(error(500))
    await gateway.send([system("word " * 900), user("Hello")], session="large")
    upstream.script.append(stopping("Well"))
    await stop(gateway, {"model": "gpt-4o", "messages": [user("Hello")], "stream": True})
    await eventually(lambda: gateway.sql("SELECT 1 FROM snapshots WHERE outcome = 'cancelled'"))

    report = await stats(gateway)
    ended = [report["total"][name] for name in ("requests", "answered", "failed", "cancelled", "retried")]
    assert ended == [4, 1, 1, 1, 1]
    assert sum(figures["flags"].get("over_budget", 0) for figures in report["policies"]) == 1
    listed = await gateway.request("GET", "/admin/inspector/requests?only=failed", key=TOKEN)
    assert [row["session_id"] for row in listed.body["requests"]] == ["large"]


async def test_a_reply_that_a_fallback_threw_away_is_paid_for(serve, upstream):
    gateway = await serve(TOP, fallback={"policy": "full", "on_empty": True})
    upstream.script.append(completion("", usage={"prompt_tokens": 700, "completion_tokens": 50}))
    await gateway.chat([user("Hello")])
    total = (await stats(gateway))["total"]
    assert (total["failed"], total["retried"], total["money"]["saved"]) == (0, 1, pytest.approx(-0.8))
