"""Chromium, for the inspector's tests."""

import os
import re
import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from gateway.inspector.link import link

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
LOOPBACK_ONLY = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TOKEN = "a token+for/tests&more"
ADMIN = {"admin_token": TOKEN}
WINDOW = {"extends": "window", "summary": False, "budget": 1000}
REFRESH_MS = 15_000
_REFUSED = re.compile("status of 40|ERR_CONNECTION_REFUSED")

needs_chromium = pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="Chromium is not installed")
expect.set_options(timeout=20_000)


@asynccontextmanager
async def browsing(address, **options):
    """Fails if a script fails, the content security policy blocks something, or the token is put in an address.

    The page's clock can be moved forward.
    """
    assert CHROMIUM, "CI needs Chromium"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=LOOPBACK_ONLY)
        context, faults = await browser.new_context(**{"locale": "en"} | options), []
        context.on("weberror", lambda error: faults.append(error.error))
        context.on(
            "console",
            lambda line: line.type == "error" and not _REFUSED.search(line.text) and faults.append(line.text),
        )
        context.on("request", lambda request: "tests" in request.url.partition("#")[0] and faults.append(request.url))
        await context.clock.install()
        page = await context.new_page()
        await page.goto(address)
        yield page
        await browser.close()
    assert faults == []


@asynccontextmanager
async def inspecting(gateway, path="overview", **options):
    """Signed in, and at that page."""
    async with browsing(link(gateway.url, TOKEN), **options) as page:
        await expect(page.locator("main h1")).to_be_visible()
        await go(page, path)
        yield page


async def go(page, path):
    await page.evaluate(
        "hash => { document.querySelector('main').replaceChildren(); location.hash = hash; }",
        f"/{path}" + "?" * (path == "overview"),
    )
    await expect(page.locator("main h1")).to_be_visible()


async def search(page, label, text):
    await page.get_by_role("searchbox", name=label).fill(text)
    await page.keyboard.press("Enter")


def id_of(sent):
    return getattr(sent, "answer", sent).headers["x-context-snapshot"]
