"""The page learns of a user's own layer from the snapshot."""

import pytest
from playwright.async_api import expect

from tests.browser import ADMIN, WINDOW, go, id_of, inspecting, needs_chromium
from tests.own_layers import LAYERS
from tests.talk import chatter, turn, user

pytestmark = needs_chromium
_COLOUR = "mark => getComputedStyle(mark).backgroundColor"


@pytest.mark.parametrize(("locale", "quoted"), [("en", "quoted by a layer 1"), ("zh-CN", "被某一层引用 1")])
async def test_a_users_layer_has_its_name_and_one_colour_on_every_page(serve, locale, quoted):
    # The first name is also a class in the page's own style sheets.
    gateway = await serve(ADMIN, **WINDOW, layers={"mark": LAYERS["crm"], "promises": LAYERS["promises"]})
    history = [*turn("When?", "I promise a refund by Friday."), *chatter(14)]
    first, second = [id_of(await gateway.chat([*history, user(text)])) for text in ("Well?", "And?")]
    async with inspecting(gateway, f"request/{first}", locale=locale) as page:
        await expect(page.locator("section.layer", has_text="record 42")).to_contain_text("Tier: platinum.")
        await page.get_by_role("button", name=quoted).click()
        await expect(page.locator("article.quoted .sent")).to_contain_text("I promise a refund by Friday.")

        colours = set()
        for path in ("session/s", f"request/{first}", "overview"):
            await go(page, path)
            marks = (page.locator(".key", has_text=name).first.locator("i") for name in ("mark", "promises"))
            colours.add(tuple([await mark.evaluate(_COLOUR) for mark in marks]))
        (pair,) = colours
        assert len({*pair, "rgba(0, 0, 0, 0)"}) == 3

        await go(page, f"compare/{second}?other={first}")
        await expect(page.locator("section.figures")).to_contain_text("promises")
        await go(page, "why?text=platinum")
        await expect(page.locator("main")).to_contain_text("the layer mark" if locale == "en" else "mark 层")
