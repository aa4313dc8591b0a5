"""The inspector in Chromium."""

import pytest
from playwright.async_api import expect

from gateway.inspector.link import link
from tests.browser import ADMIN, TOKEN, WINDOW, browsing, needs_chromium
from tests.talk import chatter, system, turn, user

MARKUP = '<img src=x onerror="document.title=1"><b>帐篷</b> has a torn flap'

pytestmark = needs_chromium


@pytest.fixture
async def gateway(serve):
    running = await serve(ADMIN, **WINDOW)
    await running.play([system(), *turn(MARKUP), *chatter(20)], session="<i>ticket</i>")
    return running


async def test_a_reader_walks_from_the_overview_to_a_dropped_message(gateway):
    async with browsing(link(gateway.url, TOKEN), locale="en") as page:
        await expect(page.get_by_role("row", name="test 21 0")).to_be_visible()
        assert "token" not in page.url
        await page.get_by_role("link", name="Sessions").click()
        await page.get_by_role("link", name="<i>ticket</i>").click()
        await expect(page.locator("figcaption")).to_contain_text("cut")
        await page.get_by_role("link", name="Turn 21", exact=True).click()
        await page.get_by_role("button", name="dropped").click()

        first = page.get_by_role("article").first
        await expect(first).to_contain_text(MARKUP)
        await expect(first.locator(".sent")).to_have_text("droppedleft the window when the budget was reached")
        await expect(page.locator("main img")).to_have_count(0)
        assert "torn flap" not in gateway.upstream.last.text

        await page.get_by_role("searchbox", name="Find in this thread").fill("帐篷")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("article")).to_have_count(1)


async def test_a_chinese_browser_signs_in_and_traces_a_text_by_keyboard_alone(gateway):
    await gateway.chat([user("Hello")], session="other")
    async with browsing(f"{gateway.url}/inspector#/why?text=torn+flap", locale="zh-CN", color_scheme="dark") as page:
        await expect(page.get_by_label("管理令牌")).to_be_focused()
        await page.keyboard.type("wrong\n")
        await expect(page.get_by_role("alert")).to_have_text("这不是此网关的令牌。")
        await page.keyboard.type(f"{TOKEN}\n")
        verdict = page.locator("[data-kind=verdict]")
        await expect(verdict).to_contain_text("第 1 条消息因达到预算上限而离开窗口")
        await verdict.get_by_role("link").press("Enter")
        await expect(page.locator(".sought")).to_contain_text(MARKUP)
        await page.keyboard.press("[")
        await expect(page.get_by_role("heading", level=1)).to_contain_text("第 20 轮")

        await page.get_by_role("link", name="<i>ticket</i>").press("Enter")
        for key in ("Home", "ArrowRight", "Enter"):
            await page.get_by_role("group", name="每个请求的 token 来源").press(key)
        await expect(page.get_by_role("heading", level=1)).to_contain_text("第 2 轮")
        await page.get_by_role("button", name="English").press("Enter")
        await expect(page.get_by_role("heading", level=1)).to_contain_text("Turn 2")


async def test_a_chinese_browser_is_told_of_a_mixed_up_session_and_of_a_text_that_is_nowhere_in_chinese(gateway):
    await gateway.chat([user("My locker is number 7731.")], session="lockers", user="ann")
    await gateway.chat([user("Which locker?")], session="lockers")
    async with browsing(link(gateway.url, TOKEN), locale="zh-CN") as page:
        await page.get_by_role("searchbox").fill("7731")
        await page.keyboard.press("Enter")
        await expect(page.locator("[data-kind=cause]")).to_contain_text("那是另一个会话，其中没有这段文字。")
        await page.get_by_role("searchbox").fill("Z9999")
        await page.keyboard.press("Enter")
        await expect(page.locator("[data-kind=note]")).to_contain_text('都没有 "Z9999"')
