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
