"""A page that stays open does not go on showing what is no longer so."""

import pytest
from playwright.async_api import expect

from gateway.inspector.link import link
from tests.browser import ADMIN, REFRESH_MS, TOKEN, go, id_of, inspecting, needs_chromium
from tests.talk import turn, user

pytestmark = needs_chromium


@pytest.fixture
async def gateway(serve):
    running = await serve(ADMIN)
    await running.chat([user("My locker is 7731.")])
    return running


async def test_a_session_that_is_deleted_leaves_every_page_that_shows_it(gateway):
    async with inspecting(gateway, "session/s") as first:
        pages = [first, await first.context.new_page(), await first.context.new_page()]
        for page, path in zip(pages[1:], (f"request/{id_of(gateway.upstream.last)}", "why?text=locker"), strict=True):
            await page.goto(f"{gateway.url}/inspector#/{path}")
        for page in pages:
            await expect(page.locator("main")).to_contain_text("7731")
        assert (await gateway.request("DELETE", "/admin/data?session=s", key=TOKEN)).status == 200
        await first.clock.fast_forward(REFRESH_MS)
        for page in pages:
            await expect(page.locator("main")).not_to_contain_text("7731")
            await expect(page.get_by_text("does not answer")).to_be_hidden()


async def test_a_wrong_link_leaves_the_token_and_forgetting_it_clears_every_tab(gateway):
    async with inspecting(gateway, "session/s") as page:
        other = await page.context.new_page()
        await other.goto(link(gateway.url, "wrong"))
        await expect(other.get_by_role("alert")).to_contain_text("still used")
        await go(other, "sessions")
        await expect(other.locator("main")).to_contain_text("7731")
        assert await other.evaluate("localStorage.getItem('ctxmode.token')") == TOKEN

        await other.get_by_role("button", name="Forget token").click()
        await expect(page.get_by_label("Admin token")).to_be_visible()
        await expect(page.locator("main")).not_to_contain_text("7731")


async def test_a_page_refreshes_after_a_click_on_its_chart_and_says_when_the_gateway_hangs(gateway):
    async with inspecting(gateway) as page:
        age, warning = page.locator("header time"), page.get_by_text("does not answer")
        await page.get_by_role("group", name="Requests").click()
        first = await age.text_content()
        await gateway.chat([*turn("My locker is 7731."), user("Thanks.")])
        await page.clock.fast_forward(REFRESH_MS)
        await expect(page.get_by_role("row", name="test 2 0")).to_be_visible()
        await expect(page.get_by_role("group", name="Requests")).to_be_focused()
        second = await age.text_content()
        assert second != first

        async with page.expect_request("**/admin/**"):
            await page.route("**/admin/**", lambda route: None)
            await page.clock.fast_forward(REFRESH_MS)
        await page.clock.fast_forward(REFRESH_MS)
        await expect(warning).to_be_visible()
        await expect(age).to_have_text(second)


async def test_a_refresh_leaves_the_focus_on_the_same_link_and_a_table_where_it_was_scrolled_to(gateway):
    async with inspecting(gateway, "sessions", viewport={"width": 400, "height": 700}) as page:
        await page.get_by_role("link", name="s", exact=True).focus()
        await page.locator(".scrolls").evaluate("table => table.scrollTo(120, 0)")
        await gateway.chat([user("Hello")], session="newer")
        await page.clock.fast_forward(REFRESH_MS)
        await expect(page.locator("tbody tr")).to_have_count(2)
        assert await page.locator(".scrolls").evaluate("table => table.scrollLeft") == 120
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("heading", level=1)).to_have_text("s")


@pytest.mark.parametrize("trouble", ["hangs", "restarts"])
async def test_a_page_that_is_opened_while_the_gateway_is_away_says_so_and_opens_once_it_is_back(gateway, trouble):
    async with inspecting(gateway) as page:
        warning, is_away = page.get_by_text("does not answer"), True

        async def network(route):
            if not is_away:
                await route.continue_()
            elif trouble == "restarts" or route.request.url.endswith("/token"):
                await route.abort("connectionrefused")

        await page.route("**/admin/**", network)
        async with page.expect_request("**/admin/inspector/sessions*"):
            await page.get_by_role("link", name="Sessions").click()
        if trouble == "restarts":
            await expect(warning).to_be_visible()
        async with page.expect_event("requestfailed", lambda request: request.url.endswith("/token")):
            await page.clock.fast_forward(REFRESH_MS)
        await expect(warning).to_be_visible()
        is_away = False
        await page.clock.fast_forward(REFRESH_MS)
        await expect(page.locator("main")).to_contain_text("7731")
        await expect(warning).to_be_hidden()


async def test_the_chosen_period_is_kept_from_page_to_page(gateway):
    async with inspecting(gateway) as page:
        chosen = page.get_by_role("link", name="7 days")
        await chosen.click()
        await expect(chosen).to_have_attribute("aria-current", "true")
        for name in ("Requests", "Sessions", "Overview"):
            await page.locator("header").get_by_role("link", name=name).click()
            await expect(page.get_by_role("heading", level=1)).to_have_text(name)
            if name != "Sessions":
                await expect(chosen).to_have_attribute("aria-current", "true")
