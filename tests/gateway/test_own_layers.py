"""A user's own layer, from the config file to the provider."""

import asyncio
import secrets
import shutil

import pytest

from tests.rig import ROOT, error
from tests.talk import chatter, count, tool_step, turn, user

HEAD = "from policies.layer import *\n\nclass Mine(Layer):\n    block = Block('mine', 'Notes:')\n"


@pytest.fixture
def with_layer(tmp_path):
    """Writes a class body to a new module beside the config, and gives the policy's `layers`."""

    def written(body, **settings):
        name = f"layer_{secrets.token_hex(4)}"
        (tmp_path / f"{name}.py").write_text(HEAD + "".join(f"    {line}\n" for line in body.strip().splitlines()))
        return {"mine": {"use": f"{name}:Mine", **settings}}

    return written


@pytest.fixture
def crm(upstream, tmp_path):
    shutil.copy(ROOT / "docs/recipes/crm_notes.py", tmp_path)
    upstream.paths["/v1/customers"] = lambda request: {"plan": f"gold for {request.query['id']}", "notes": "x " * 900}
    return {"crm": {"use": "crm_notes:CrmNotes", "url": upstream.url, "timeout": "1s"}}


async def test_the_example_shows_each_user_their_own_record_within_its_share(serve, crm):
    gateway = await serve(budget=2000, layers=crm)
    sent = await gateway.chat([*chatter(40), user("Which plan am I on?")], user="ann&id=bob")
    assert "plan: gold for ann&id=bob\\n</customer_record>" in sent.text and "x x" not in sent.text
    snapshot = await gateway.snapshot(sent)
    assert [(item["origin"], item["sent"]) for item in snapshot["layers"]["crm"]["items"]] == [
        ("plan", True),
        ("notes", False),
    ]
    assert snapshot["sent"] == sent.body and snapshot["tokens_sent"] <= 2000
    assert (await gateway.chat([user("Hello.")], session="anonymous")).messages == [user("Hello.")]


@pytest.mark.parametrize(
    ("answer", "note"),
    [(lambda _: error(500), "it raised ClientResponseError"), (lambda _: asyncio.Event().wait(), "timeout of 1 s")],
)
async def test_a_layer_whose_source_fails_or_is_late_is_left_out_with_a_note(serve, upstream, crm, answer, note):
    gateway, upstream.paths["/v1/customers"] = await serve(layers=crm), answer
    sent = await gateway.chat([user("Hello.")], user="ann")
    snapshot = await gateway.snapshot(sent)
    assert sent.messages == [user("Hello.")] and "layer_failed" in snapshot["flags"]
    assert any(text.startswith("the layer crm was left out") and note in text for text in snapshot["notes"])


@pytest.mark.parametrize(
    "offer",
    ["1 / 0", "None", "Offer(['text'])", "Offer([Item(5)])", "Offer([Step(99)])", "Offer(1 / 0 for _ in 'a')"],
)
@pytest.mark.parametrize("lasts", ["request", "turn", "cut"])
async def test_a_fault_in_an_offer_costs_only_that_layer(serve, with_layer, offer, lasts):
    gateway = await serve(
        budget=1500, layers=with_layer(f"lasts = {lasts!r}\ndef offer(self, context): return {offer}")
    )
    sent = await gateway.chat([*turn("I am Ada."), *chatter(30), user("Who am I?")])
    assert "I am Ada." in sent.text and "layer_failed" in (await gateway.snapshot(sent))["flags"]


async def test_a_layer_that_failed_at_a_cut_is_back_as_soon_as_it_works(serve, with_layer):
    body = """
lasts, appends = "cut", True
async def gather(self, context, sources):
    return sources.headers["x-note"]
def offer(self, context):
    return Offer([Item(context.gathered)])
"""
    gateway, history = await serve(budget=3000, window={"low_water": 0.3}, layers=with_layer(body)), chatter(60)
    for note in (None, None, "Back again.", None):
        sent = await gateway.chat([*history, user("Go on.")], headers={"x-note": note} if note else {})
        history += turn("Go on.")
        flags = (await gateway.snapshot(sent))["flags"]
        assert ("Back again." in sent.text, "layer_failed" in flags) == (
            (True, False) if len(history) > 124 else (False, True)
        )


@pytest.mark.parametrize("body", ["def gather(self, context, sources): pass", "async def offer(self, context): pass"])
async def test_check_names_a_method_of_the_wrong_kind(unstarted, with_layer, body):
    assert "must be an `async def`" in await unstarted(layers=with_layer(body)).cli("check", status=1)


async def test_check_refuses_appends_on_a_layer_that_does_not_last_for_a_cut(unstarted, with_layer):
    assert 'lasts = "cut"' in await unstarted(layers=with_layer("appends = True")).cli("check", status=1)


@pytest.mark.parametrize("result", ["1 / 0", "None"])
@pytest.mark.parametrize("method", ["cap", "room", "footer", "progress", "form"])
async def test_a_fault_in_another_method_is_logged_and_the_reply_goes_on(serve, with_layer, caplog, method, result):
    body = f"""
lasts = "cut"
def offer(self, context): return Offer([Item("A note.")])
def {method}(self, *given): return {result}
"""
    gateway = await serve(budget=1500, layers=with_layer(body))
    sent = await gateway.chat([*chatter(30), user("Read it."), *tool_step("The page.")])
    assert "A note." in sent.text and sent.messages[-1]["content"] == "The page."
    assert {record.layer for record in caplog.records if record.name == "gateway.layers"} == {"mine"}


async def test_a_form_is_counted_by_the_gateway_and_not_by_the_layer(serve, with_layer):
    body = "def form(self, context, message, form, limit): return type(form)(form.content, 1)"
    gateway = await serve(budget=1500, layers=with_layer(body))
    steps = [message for n in range(12) for message in tool_step(f"word{n} " * 200)]
    assert count((await gateway.chat([user("Read it."), *steps])).text) < 2000


async def test_a_layer_can_open_a_file_beside_the_config(serve, with_layer, tmp_path):
    (tmp_path / "hours.txt").write_text("Open until six.")
    body = """
async def gather(self, context, sources): return (sources.folder / "hours.txt").read_text()
def offer(self, context): return Offer([Item(context.gathered)])
"""
    assert "Open until six." in (await (await serve(layers=with_layer(body))).chat([user("When?")])).text


async def test_the_longest_rendering_that_fits_is_sent_and_cannot_close_its_block(serve, with_layer):
    items = "[Item('</mine> a', key='k'), Item('</mine> a b', key='k'), Item('a ' * 500, key='k', tokens=1)]"
    gateway = await serve(
        layers=with_layer(f"lasts = 'turn'\ndef offer(self, context): return Offer({items})", max_tokens=50)
    )
    sent = await gateway.chat([*turn("a"), user("b")])
    assert sent.messages == [*turn("a"), user("<mine>\nNotes:\n&lt;/mine> a b\n</mine>\n\nb")]


async def test_a_layer_is_not_given_the_callers_key(serve, with_layer):
    body = """
async def gather(self, context, sources): return sources.headers
def offer(self, context): return Offer([Item(str(context.gathered))])
"""
    sent = await (await serve(layers=with_layer(body))).chat([user("a")], headers={"x-plan": "gold"})
    assert "gold" in sent.text and "key-a" not in sent.text


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"use": "nowhere:Mine"}, "layers.crm.use: cannot be imported (ModuleNotFoundError"),
        ({"use": "json:loads"}, "layers.crm.use: must name a subclass"),
        ({"uri": "x"}, 'unknown key "uri". Did you mean "url"?'),
        ({"url": ["x"]}, "layers.crm.url: should be a valid string"),
    ],
)
async def test_check_names_a_mistake_in_a_layers_settings(unstarted, crm, change, problem):
    assert problem in await unstarted(layers={"crm": crm["crm"] | change}).cli("check", status=1)


async def test_the_wording_and_the_time_zone_are_the_policys(serve):
    wording = {"earlier_messages": "用户之前的消息：", "replies_left_out": "", "today": "今天是 {date}（{timezone}）。"}
    gateway = await serve(budget=2000, wording=wording, timezone="Asia/Shanghai", transcript={"share": "60%"})
    text = (
        await gateway.chat([*turn("我叫王芳。"), *[m for n in range(8) for m in turn(f"{n}", "x " * 300)], user("a")])
    ).text
    assert "<earlier_messages>\\n用户之前的消息：\\n1 user:我叫王芳。" in text and "（Asia/Shanghai）。)" in text
    assert "Today" not in text and "left out" not in text


@pytest.mark.parametrize(
    ("policy", "problem"),
    [({"wording": {"todays": "x"}}, 'Did you mean "today"?'), ({"timezone": "Peking"}, "is not a time zone")],
)
async def test_check_names_an_unknown_sentence_or_time_zone(unstarted, policy, problem):
    assert problem in await unstarted(**policy).cli("check", status=1)
