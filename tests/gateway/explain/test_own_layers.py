"""A user's own layer appears in every tool, under its name."""

import json

import pytest

from tests.gateway.explain.test_why import findings
from tests.own_layers import LAYERS
from tests.talk import chatter, noise, turn, user

HISTORY = [*turn("When?", "I promise a refund by Friday."), *chatter(14), user("Well?")]
POLICY = {"extends": "window", "summary": False, "budget": 1000}


@pytest.fixture
async def gateway(serve):
    running = await serve(**POLICY, layers=LAYERS)
    await running.chat(HISTORY)
    return running


async def test_show_preview_stats_and_check_name_it(gateway):
    for command in (["show"], ["preview", "--session", "s", "-m", "And?"]):
        printed = await gateway.cli(*command)
        assert "Crm: " in printed and "Tier: platinum." in printed and "Promises: " in printed
    for command in ("stats", "check"):
        printed = await gateway.cli(command)
        assert "crm" in printed and "promises" in printed


async def test_replay_runs_it_and_counts_its_tokens(gateway):
    _, recorded, replayed = json.loads(await gateway.cli("replay", "--json"))["results"]
    assert replayed["sources"] == recorded["sources"] == (await gateway.snapshot())["sources"]
    assert "crm " in await gateway.cli("replay")


async def test_why_names_it_and_says_when_it_was_left_out(gateway):
    assert "through the layer promises" in (await findings(gateway, "by Friday", "seen"))["promises"]["text"]
    assert (await findings(gateway, "platinum", "said"))["crm"]["text"] == "It is in record 42."
    assert "crm 层" in (await findings(gateway, "platinum", "seen", language="zh"))["crm"]["text"]
    await gateway.chat([*HISTORY[:-1], *turn("Well?"), user("And?")], headers={"x-crm-down": "1"})
    assert "the layer crm" in (await findings(gateway, "platinum", "verdict"))["withdrawn"]["text"]
    assert "ConnectionError" in (await findings(gateway, "platinum", "note"))["degraded"]["text"]


async def test_why_points_to_its_items_that_had_no_room(serve):
    gateway = await serve(**POLICY, layers=LAYERS | {"crm": LAYERS["crm"] | {"max_tokens": 5}})
    assert "platinum" not in (await gateway.chat(HISTORY)).text
    assert "crm had no room for some items, which may have held it: record 42" in await gateway.cli(
        "why", "platinum", "--session", "s"
    )


async def test_why_suggests_a_larger_share_for_it(serve):
    gateway = await serve(**POLICY, layers=LAYERS)
    await gateway.chat([*turn("When?", f"I promise {noise(1, 110)} by Friday."), *HISTORY[2:]])
    fix = (await findings(gateway, "by Friday", "fix"))["promises"]
    assert fix["setting"] == {"layers": {"promises": {"share": 0.3}}}


async def test_a_callers_preview_withholds_its_text_and_its_footer_but_why_finds_them(serve):
    gateway = await serve(**POLICY, layers=LAYERS | {"tariffs": {"use": "tests.own_layers:Tariffs"}})
    shown = await gateway.request("POST", "/context/preview", json={"model": "gpt-4o", "messages": HISTORY})
    assert set(shown.body["withheld"]) == {"crm", "tariffs"} and b"by Friday" in shown.raw
    assert b"platinum" not in shown.raw and b"secret discount" not in shown.raw
    assert "secret discount" in (await gateway.chat(HISTORY)).text
    assert (await findings(gateway, "secret discount", "seen")).keys() == {"tariffs"}


async def test_tune_varies_its_share(unstarted):
    gateway = unstarted(**POLICY, layers=LAYERS)
    questions = [{"question": "When is my refund?", "evidence": "by Friday"}]
    chat = {"messages": [*HISTORY[:2], *chatter(10, words=250)], "questions": questions}
    (path := gateway.folder / "chats.jsonl").write_text(json.dumps(chat))
    tried = json.loads(await gateway.cli("tune", path, "--time-limit", 600, "--json"))["tried"]
    varied = [point["setting"]["layers"] for point in tried if "layers" in point["setting"]]
    assert len({layers["promises"].get("share") for layers in varied if "promises" in layers}) > 1
