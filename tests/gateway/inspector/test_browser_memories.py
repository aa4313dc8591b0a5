"""A user's memories, in Chromium."""

import pytest
from playwright.async_api import expect

from gateway.inspector.memories import MEMORIES_A_PAGE
from tests.browser import ADMIN, go, id_of, inspecting, needs_chromium, search
from tests.gateway.memory.test_past_chats import ON, told
from tests.stock import pin
from tests.talk import chatter, user

pytestmark = needs_chromium


@pytest.mark.both_stores
async def test_a_users_memories_are_listed_searched_followed_to_their_chat_and_removed(serve):
    gateway = await serve(ADMIN, **ON)
    await told(gateway, "health", "I have <b>diabetes</b>.", reply="Mind the sugar.")
    await pin(gateway, "Vegetarian.", user="ada")
    await gateway.chat([user("I keep bees.")], session="health", user="bob")
    async with inspecting(gateway, "sessions?user=ada") as page:
        await page.get_by_role("link", name="Memories").click()
        texts = page.locator(".memories .text")
        await expect(texts).to_have_text(["Vegetarian.", "I have <b>diabetes</b>.", "Mind the sugar."])
        await expect(page.locator("tbody td:nth-child(2)")).to_have_text(["Pin", "User's message", "Reply"])
        await expect(page.locator("tbody time").first).to_contain_text(", 20")
        await search(page, "Search these memories", "diabetes")
        await expect(texts).to_have_count(1)
        await page.get_by_role("link", name="health").click()
        await expect(page.get_by_role("heading", level=1)).to_have_text("health")
        await expect(page.locator("tbody")).to_contain_text("diabetes")

        await go(page, "memories?user=ada")
        page.once("dialog", lambda dialog: dialog.dismiss())
        await page.get_by_role("button", name="Remove").first.click()
        page.once("dialog", lambda dialog: dialog.accept())
        await page.get_by_role("button", name="Remove").nth(1).click()
        await expect(texts).to_have_text(["Vegetarian."])
    assert "diabetes" not in (await told(gateway, "new", "What may I eat, with my illness?")).text
    assert (await gateway.request("DELETE", "/admin/inspector/memories?user=ada&id=1")).status == 401


async def test_memories_are_paged_and_they_and_their_layers_are_named_in_chinese(serve):
    gateway = await serve(ADMIN, **ON)
    await gateway.chat([*chatter(MEMORIES_A_PAGE // 2), user("The heron nests by the mill.")], user="ada")
    asked = await told(gateway, "new", "Which walnut and glacier did I mention?")
    async with inspecting(gateway, "memories?user=ada", locale="zh-CN") as page:
        await expect(page.locator("tbody td:nth-child(2)").first).to_have_text("用户消息")
        await expect(page.locator("tbody tr")).to_have_count(MEMORIES_A_PAGE)
        await page.locator("a[rel=next]").click()
        await expect(page.locator("tbody tr")).to_have_count(4)
        await go(page, f"request/{id_of(asked)}")
        await expect(page.locator(".layer .key:has(.recent_chats)")).to_have_text("近期对话")
        await expect(page.locator(".layer .key:has(.past_chats)")).to_have_text("其他对话的片段")
