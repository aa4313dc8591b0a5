"""From a complaint to its request, in Chromium."""

import re

import pytest
from playwright.async_api import expect

from tests.browser import ADMIN, WINDOW, go, id_of, inspecting, needs_chromium, search
from tests.rig import error
from tests.talk import chatter, system, turn, user

pytestmark = needs_chromium


async def test_a_text_that_the_user_had_to_repeat_leads_to_the_request_that_lacked_it(serve):
    gateway, history = await serve(ADMIN, **WINDOW), [*turn("The code is `E4410`, see `log`."), *chatter(12)]
    await gateway.play([*history, *turn("What was the code?"), *turn("I already told you, it is E4410!")])
    async with inspecting(gateway) as page:
        await search(page, "What should it have known", "E4410")
        said = page.locator("[data-kind=said]").first
        await expect(said).to_contain_text("`E4410`, see `log`")
        await expect(said.locator("code")).to_have_count(0)
        await expect(page.locator("[data-kind=fix] code").first).to_contain_text("transcript")
        await page.locator("[data-kind=cause]").first.get_by_role("link").click()
        await expect(page.get_by_role("heading", level=1)).to_contain_text("Turn 14")

        await search(page, "Why did this request lack", "E4410")
        await expect(page.locator("[data-kind=verdict]")).to_contain_text("the budget was reached")
        await expect(page.get_by_role("heading", level=2)).to_contain_text("not in that request")


async def test_a_snapshot_id_opens_its_request_from_either_box_and_a_user_leads_to_their_sessions(serve):
    gateway = await serve(ADMIN)
    wanted = id_of(await gateway.chat([user("One")], user="45"))
    await gateway.chat([*turn("One"), user("Two")], user="45")
    for session, name in (("t", "45"), ("u", "1456")):
        await gateway.chat([user("Hello")], session=session, user=name)
    async with inspecting(gateway) as page:
        for start, box in (("overview", "What should it have known"), ("sessions", "Session, user")):
            await go(page, start)
            await search(page, box, wanted)
            await expect(page).to_have_url(re.compile(f"request/{wanted}$"))
            await expect(page.get_by_role("heading", level=1)).to_contain_text("Turn 1")
        await page.get_by_role("link", name="45", exact=True).click()
        await expect(page.locator("tbody tr td:first-child")).to_have_text(["t", "s"])
        await search(page, "Session, user", "45")
        await expect(page.locator("tbody tr td:first-child")).to_have_text(["t", "s", "u"])


async def test_each_count_on_the_overview_leads_to_as_many_requests(serve, upstream):
    gateway = await serve(ADMIN, budget=500)
    for n in range(7):
        upstream.script.append(error(500))
        await gateway.send([user("Hello")], session=f"failed-{n}")
    await gateway.chat([system("word " * 900), user("Hello")], session="large")
    await gateway.snapshot(await gateway.send("no list"))
    async with inspecting(gateway) as page:
        for name, rows in (("Failed 7", 7), ("Refused 1", 1), ("Over budget 1", 1), ("Timed out 0", 0), ("8", 8)):
            await page.get_by_role("link", name=name, exact=True).click()
            await expect(page.get_by_role("heading", level=1)).to_have_text("Requests")
            await expect(page.locator("tbody tr")).to_have_count(rows)
            await page.go_back()


async def test_abandoned_requests_are_marked_and_those_that_took_their_place_say_what_they_replaced(serve):
    gateway = await serve(ADMIN)
    await gateway.play([*turn("One", "1"), *turn("Send it to Rome", "Sent to Rome"), *turn("Three", "3")])
    gateway.upstream.reply = "Sent to Oslo"
    edit = await gateway.chat([*turn("One", "1"), user("Send it to Oslo")])
    gateway.upstream.reply = "On its way"
    await gateway.chat([*turn("One", "1"), user("Send it to Oslo")])
    async with inspecting(gateway, f"request/{id_of(edit)}") as page:
        await expect(page.locator(".change .text")).to_have_text(["Send it to Rome", "Send it to Oslo"])
        await page.get_by_role("link", name="the request that took its place").click()
        await expect(page.locator(".change")).to_contain_text("asked again for message 4")
        await expect(page.locator(".change .text")).to_have_text(["Sent to Oslo", "On its way"])
        await page.get_by_role("link", name="s", exact=True).click()
        left = page.locator("tbody tr", has_text="abandoned").locator("td:nth-child(3)")
        await expect(left).to_have_text(["Sent to Oslo", "3", "Sent to Rome"])
    async with inspecting(gateway, f"request/{id_of(edit)}") as page:
        await page.get_by_role("link", name=re.compile("compare", re.I)).first.click()
        await expect(page.get_by_role("heading", level=1)).to_contain_text(re.compile("compar", re.I))
        await expect(page.get_by_text("abandoned", exact=True)).to_have_count(2)


async def test_the_cuts_that_changed_the_summary_are_marked_and_any_two_requests_can_be_compared(serve, upstream):
    history = [system(), *turn("My order is A2001."), *chatter(24)]
    summary = {"method": "rules", "patterns": {"order": r"A\d{4}"}}
    gateway = await serve(ADMIN, budget=1000, transcript=False, retrieval=False, summary=summary)
    await gateway.play(history)
    first_cut = next(n for n, chat in enumerate(upstream.chats, 1) if "earlier_conversation" in chat.text)
    async with inspecting(gateway, f"request/{id_of(upstream.chats[0])}") as page:
        await page.get_by_role("button", name="Mark for comparing").click()
        await page.get_by_role("link", name="s", exact=True).click()
        await expect(page.locator("tbody .badge.cut").nth(1)).to_be_visible()
        await page.locator("tbody tr", has_text="summary changed").get_by_role("link").click()
        await expect(page.get_by_role("heading", level=1)).to_contain_text(f"Turn {first_cut}")
        await page.get_by_role("link", name="Compare with the marked one").click()
        await expect(page.locator("del.text")).to_have_text("My order is A2001.")
        await expect(page.locator("ins.text", has_text="A2001")).to_have_count(1)
        await expect(page.locator(".diff div.text", has_text="customers of a shop")).to_have_count(1)


async def test_a_user_leads_to_their_sessions_under_every_key_and_a_filter_by_tenant_is_shown(serve):
    gateway = await serve(ADMIN)
    for session, key in (("a", "key-a"), ("b", "key-b"), ("c", "key-b")):
        tenant = (await gateway.snapshot(await gateway.chat([user("Hi")], session=session, user="ann", key=key)))[
            "tenant"
        ]
    async with inspecting(gateway) as page:
        for start in ("sessions", "session/a"):
            await go(page, start)
            await page.get_by_role("link", name="ann", exact=True).first.click()
            await expect(page.get_by_role("link", name="Memories under")).to_have_count(2)
            await expect(page.locator("tbody tr td:first-child")).to_have_text(["c", "b", "a"])
        await go(page, f"sessions?user=ann&tenant={tenant}")
        await expect(page.locator("tbody tr")).to_have_count(2)
        await expect(page.get_by_text(f"Only the tenant “{tenant}”")).to_be_visible()


async def test_long_ids_are_shown_whole(serve):
    gateway = await serve(ADMIN)
    for n in (1, 2):
        await gateway.chat([user("Hi")], session=f"{'support-' * 8}{n}{'-web' * 8}", user=f"{'customer-' * 8}{n}")
    async with inspecting(gateway) as page:
        for path in ("sessions", "requests"):
            await go(page, path)
            hidden = "names => names.map(n => n.scrollWidth - n.clientWidth + n.scrollHeight - n.clientHeight)"
            assert set(await page.locator(".name").evaluate_all(hidden)) == {0}


async def test_a_client_that_keeps_its_last_messages_is_shown_as_trimming_and_its_edit_as_an_edit(serve, upstream):
    gateway, history = await serve(ADMIN), chatter(8)
    for end in range(1, len(history), 2):
        upstream.reply = history[end]["content"]
        await gateway.chat([system(), *history[:end][-6:]])
    async with inspecting(gateway, "session/s") as page:
        await expect(page.locator("tbody .badge")).to_have_text(["client trimmed"] * 2)
        for chat in upstream.chats:
            await go(page, f"request/{id_of(chat)}")
            await expect(page.locator("main .notice")).to_have_count(0)
        await gateway.chat([system(), *history[-7:-2], user("Something else.")])
        await go(page, "session/s")
        await expect(page.locator("tbody .badge")).to_have_text(["branch", "abandoned", *["client trimmed"] * 2])


@pytest.mark.parametrize(
    ("changed", "words"), [({"session": "t"}, "another session id"), ({"user": "bo"}, "X-User-Id")]
)
async def test_a_complaint_after_an_id_has_changed_leads_to_that_change(serve, changed, words):
    gateway = await serve(ADMIN)
    await gateway.play([*turn("My code is E8001."), *chatter(1)], user="ann")
    await gateway.play([*turn("Which code?"), *turn("I told you, E8001")], **{"user": "ann"} | changed)
    async with inspecting(gateway, "why?text=E8001") as page:
        cause = page.locator("[data-kind=cause]")
        await expect(cause).to_contain_text(words)
        await cause.get_by_role("link").click()
        await expect(page.locator(".exchange")).to_contain_text("Which code?")


async def test_every_lapse_has_a_link_although_the_complaint_has_been_cut_too(serve):
    gateway, history = await serve(ADMIN, **WINDOW), turn("My code is E8001.")
    for n in (1, 2):
        history += [*chatter(5, n, 90), *turn(f"Which code, take {n}?"), *turn("I told you, E8001")]
    await gateway.play([*history, *chatter(6, 3, 90)])
    async with inspecting(gateway) as page:
        for n in (1, 2):
            await go(page, "why?text=E8001")
            await expect(page.locator("[data-kind=verdict]")).to_contain_text("did not hold it")
            await page.locator("[data-kind=cause]").nth(n - 1).get_by_role("link").click()
            await expect(page.locator(".exchange")).to_contain_text(f"take {n}")


async def test_a_request_is_not_said_to_hold_what_another_session_or_a_later_request_holds(serve):
    gateway = await serve(ADMIN)
    await gateway.chat([user("My code is E8001.")], session="other", user="bo")
    asked = await gateway.chat([user("Hello")])
    await gateway.chat([*turn("Hello"), user("It is E8001.")])
    async with inspecting(gateway, f"request/{id_of(asked)}") as page:
        await search(page, "Why did this request lack", "E8001")
        await expect(page.locator(".badge")).to_have_text(["not in that request", "elsewhere", "elsewhere"])
        await expect(page.locator("[data-kind=verdict]").first).to_contain_text("That request did not hold it")
