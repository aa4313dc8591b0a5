"""What was sent, as Chromium shows it."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from tests.browser import ADMIN, WINDOW, go, id_of, inspecting, needs_chromium, search
from tests.gateway.apis.test_recall_tool import ASK, PAST
from tests.gateway.apis.test_recall_tool import POLICY as RECALL
from tests.rig import error, once, stop, stopping
from tests.talk import chatter, noise, system, turn, user

pytestmark = needs_chromium

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
WEATHER = {"type": "function", "function": {"name": "weather", "description": "Gives the sky over a city."}}


def call(id, city):
    return {"id": id, "type": "function", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}


async def test_results_name_their_calls_and_parts_roles_names_tools_and_raw_bodies_can_be_read(serve):
    gateway = await serve(ADMIN)
    sent = await gateway.chat(
        [
            system(),
            {"role": "developer", "content": "Be brief."},
            user([{"type": "text", "text": "Before"}, IMAGE, {"type": "text", "text": "After"}]) | {"name": "guest"},
            {"role": "assistant", "content": None, "tool_calls": [call("a", "Rome"), call("b", "Oslo")]},
            {"role": "tool", "tool_call_id": "b", "content": "Snow"},
            {"role": "tool", "tool_call_id": "a", "content": "Sun"},
        ],
        tools=[WEATHER],
    )
    async with inspecting(gateway, f"request/{id_of(sent)}") as page:
        rows = page.get_by_role("article")
        await expect(rows.locator(".who")).to_contain_text(["system", "developer", "user (guest)", "assistant"])
        texts = await rows.locator(".sent .text").all_text_contents()
        assert texts[2] == "Before\n[image_url, 0.1 kB]\nAfter"
        assert texts[4:] == ['← b weather({"city": "Oslo"})\nSnow', '← a weather({"city": "Rome"})\nSun']
        await expect(page.get_by_text("Gives the sky over a city.")).to_be_visible()
        await page.get_by_text("The body that the upstream was sent").click()
        assert json.loads(await page.locator("details pre").text_content()) == sent.body


async def test_a_long_item_says_that_it_goes_on_and_find_reaches_its_end_and_the_system_prompt(serve):
    gateway, long = await serve(ADMIN, budget=4000), f"{noise(1, 150)} The password is heron."
    sent = await gateway.chat([system(f"{noise(2, 200)} Never say heron."), *turn(long), *chatter(40), user("Well?")])
    async with inspecting(gateway, f"request/{id_of(sent)}") as page:
        item = page.locator(".layer", has=page.get_by_role("heading", name="Transcript")).locator("tbody tr").first
        await expect(item).not_to_contain_text("heron")
        await item.get_by_role("button", name="more characters").click()
        await expect(item).to_contain_text("The password is heron.")
        await search(page, "Find in this thread", "HERON")
        await expect(page.locator(".match")).to_contain_text(["Never say heron", "is heron", "is heron"])
        await expect(page.locator(".match b")).to_have_text(["System", "Transcript"])


async def test_failures_are_explained_in_chinese_and_an_upstreams_error_as_its_sentence(serve, upstream):
    nowhere = {"upstream": {"base_url": "http://127.0.0.1:1/v1"}}
    unreachable = await (await serve(ADMIN | nowhere)).send([user("Hello")], session="a")
    gateway = await serve(ADMIN | {"upstream": {"base_url": upstream.url, "timeout": 1}}, budget=500)
    upstream.script += [error(400, "余额不足"), once(asyncio.Event())]
    refused, silent = [await gateway.send([user("Hello")], session=name) for name in "bc"]
    large = await gateway.chat([system("word " * 900), user("Hello")], session="d")
    async with inspecting(gateway, locale="zh-CN") as page:
        for sent in (unreachable, refused, silent, large):
            await gateway.snapshot(sent)
            await go(page, f"request/{id_of(sent)}")
            notices = " ".join(await page.locator("main .notice").all_text_contents())
            assert re.search("[一-鿿]", notices) and not re.search(r"[a-z]+ [a-z]+ [a-z]+|[{\\]", notices), notices
        await go(page, "request/none")
        await expect(page.get_by_role("alert")).to_have_text("存储中没有这项内容，它可能已被删除或已过期。")


async def test_back_returns_to_the_same_filter_and_place(serve):
    gateway = await serve(ADMIN, **WINDOW)
    sent = await gateway.chat([*chatter(30), user("Well?")])
    async with inspecting(gateway, f"request/{id_of(sent)}") as page:
        await page.get_by_role("button", name="dropped").click()
        await expect(page.get_by_role("article")).to_have_count(25)
        await page.get_by_role("button", name="Show").first.click()
        await expect(page.get_by_role("article").nth(30)).to_be_visible()
        await page.evaluate("scrollTo(0, 1500)")
        await go_on(page, "sessions")
        await page.go_back()
        await expect(page.get_by_role("button", name="dropped")).to_have_attribute("aria-pressed", "true")
        assert await page.evaluate("scrollY") == 1500


async def go_on(page, name):
    await page.evaluate("name => { location.hash = `/${name}`; }", name)
    await expect(page.get_by_role("heading", level=1)).to_have_text(name.title())


async def test_on_a_phone_events_are_in_view_and_no_id_widens_a_page(serve, upstream):
    gateway, names = await serve(ADMIN, **WINDOW), {"session": "s" * 200, "user": "u" * 200}
    await gateway.play([*turn("x" * 300), *chatter(14)], **names)
    last, before = id_of(upstream.chats[-1]), id_of(upstream.chats[0])
    session = f"session/{(await gateway.snapshot())['session']}"
    pages = ("sessions", f"request/{last}", f"compare/{last}?other={before}", "why?text=xxx", "overview")
    async with inspecting(gateway, viewport={"width": 360, "height": 700}) as page:
        for path in (*pages, f"sessions?user={names['user']}", "requests", session):
            await go(page, path)
            assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
            if path in ("requests", session):
                badge = await page.locator("tbody .badge.cut").first.bounding_box()
                assert badge["x"] + badge["width"] < 360
            if path.startswith("compare"):
                table = await page.locator("table").bounding_box()
                assert table["x"] + table["width"] < 360


async def test_two_requests_are_called_the_same_only_if_their_bodies_are(serve):
    gateway = await serve(ADMIN)

    async def sent(session, text, data):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data * 9000}"}}
        return id_of(await gateway.chat([user([{"type": "text", "text": text}, image])], session=session))

    first, same = [await sent(session, "Look\nhere", "A") for session in "ab"]
    other_image, spaced = await sent("c", "Look\nhere", "B"), await sent("d", "Look\n\nhere", "A")
    async with inspecting(gateway) as page:
        await go(page, f"compare/{first}?other={other_image}")
        await expect(page.locator("del.text, ins.text")).to_contain_text(["[image_url", "[image_url"])
        await go(page, f"compare/{first}?other={spaced}")
        await expect(page.get_by_text("but the bodies differ")).to_be_visible()
        await go(page, f"compare/{first}?other={same}")
        await expect(page.get_by_text("the same in both")).to_be_visible()


@pytest.mark.both_stores
async def test_find_reaches_the_ids_of_calls_and_the_words_of_a_stub(serve):
    gateway = await serve(ADMIN, budget=2000)
    step = {"role": "assistant", "content": None, "tool_calls": [call("call_x7Qp", "Rome")]}
    sent = await gateway.chat(
        [user("Sky?"), step, {"role": "tool", "tool_call_id": "call_x7Qp", "content": noise(1, 3000)}]
    )
    added = re.search(r"\[[^\]]+\]", sent.messages[-1]["content"])[0]
    async with inspecting(gateway, f"request/{id_of(sent)}") as page:
        for words, found in (("call_x7Qp", ["#2", "#3"]), (added, ["#3"]), ("tool_call_id", [])):
            await search(page, "Find in this thread", words)
            await expect(page.locator(".found")).to_contain_text(words)
            await expect(page.locator("article .who b")).to_have_text(found)


async def test_an_input_that_is_a_string_is_shown_as_a_message_and_not_as_an_empty_setting(serve, upstream):
    gateway = await serve(ADMIN)
    upstream.script.append(error(500))
    sent = await gateway.request("POST", "/v1/responses", json={"model": "gpt-4o", "input": "Where is the heron?"})
    await gateway.snapshot(sent)
    async with inspecting(gateway, f"request/{id_of(sent)}") as page:
        await expect(page.locator("article .text")).to_have_text(["Where is the heron?"] * 2)
        await expect(page.get_by_text('model: "gpt-4o"')).to_have_text('model: "gpt-4o"')


async def test_each_body_of_a_recall_is_shown_as_the_upstream_got_it(serve, api):
    gateway = await serve(ADMIN, **RECALL | {"recall_tool": {"rounds": 2}})
    api.script = [["Let me see.", ASK], [ASK], [ASK], ["Under the barrel."]]
    sent = await api.chat(gateway, PAST)
    async with inspecting(gateway, f"request/{id_of(sent)}") as page:
        bodies = page.locator("details", has_text="was sent")
        await expect(bodies).to_have_count(4)
        for body, received in zip(await bodies.all(), api.requests, strict=True):
            await body.locator("summary").click()
            assert json.loads(await body.locator("pre").text_content()) == received.body


async def test_a_request_that_its_client_cancelled_is_not_shown_as_a_failure(serve, upstream):
    gateway = await serve(ADMIN)
    upstream.script.append(stopping("Once upon"))
    await stop(gateway, {"model": "gpt-4o", "messages": [user("A story?")], "stream": True})
    assert (await gateway.snapshot())["outcome"] == "cancelled"
    async with inspecting(gateway) as page:
        for path in ("sessions", "session/s", "requests", "requests?only=cancelled"):
            await go(page, path)
            await expect(page.locator(".badge")).to_have_text(["cancelled"])
            await expect(page.locator(".failed:not(path)")).to_have_count(0)
        await go(page, "requests?only=failed")
        await expect(page.get_by_text("No such requests")).to_be_visible()
