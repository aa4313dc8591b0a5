"""A user's own layer, from the config file to the provider."""

import asyncio
import secrets
import shutil

import pytest

from tests.rig import ROOT, error, run_cli
from tests.talk import chatter, count, tool_step, turn, user

HEAD = """from pathlib import Path
from policies.layer import *

class Mine(Layer):
    block = Block("mine", "Notes:")
"""
OFFERS = "def offer(self, context): return Offer([Item('A note.')])"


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
{OFFERS}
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
async def gather(self, context, sources): return Path(sources.folder, "hours.txt").read_text()
def offer(self, context): return Offer([Item(context.gathered)])
"""
    assert "Open until six." in (await (await serve(layers=with_layer(body))).chat([user("When?")])).text


async def test_a_gather_that_blocks_past_its_timeout_is_named(serve, with_layer):
    body = f"async def gather(self, context, sources): __import__('time').sleep(0.1)\n{OFFERS}"
    gateway = await serve(layers=with_layer(body, timeout=0.05))
    sent = await gateway.chat([user("Hello.")])
    assert "A note." not in sent.text and "asyncio.to_thread" in str((await gateway.snapshot(sent))["notes"])


@pytest.mark.parametrize("offer", ["None", "[Item('a')]", "Offer(['a'])"])
async def test_the_note_on_a_wrong_result_says_what_to_return(serve, with_layer, offer):
    gateway = await serve(layers=with_layer(f"def offer(self, context): return {offer}"))
    assert "must return `Offer([Item(" in str((await gateway.snapshot(await gateway.chat([user("a")])))["notes"])


async def test_a_layer_that_appends_keeps_what_it_had_when_it_fails(serve, with_layer):
    body = f"lasts, appends = 'cut', True\nasync def gather(self, context, sources): sources.headers['x-up']\n{OFFERS}"
    gateway, history = await serve(budget=1500, layers=with_layer(body)), chatter(60)
    await gateway.chat([*history[:60], user("Go on.")], headers={"x-up": "1"})
    sent = await gateway.chat([*history, user("Go on.")])
    assert "A note." in sent.text and "mine keeps what it had" in str((await gateway.snapshot(sent))["notes"])


async def test_only_preview_prints_an_errors_words_and_replay_names_the_fault_once(serve, with_layer):
    gateway = await serve(layers=with_layer("def offer(self, context): raise KeyError('card ' + '4111')"))
    await gateway.play(chatter(3))
    replay = await run_cli("replay", "--session", "s", "-p", "test", "--config", gateway.config, cwd=gateway.folder)
    assert (replay.status, replay.err.count("layer=mine"), "card 4111" in replay.out + replay.err) == (0, 1, False)
    assert "card 4111" in (await run_cli("preview", "-m", "a", "--config", gateway.config, cwd=gateway.folder)).err


async def test_an_item_that_does_not_fit_is_named_by_its_key_or_its_number(serve, with_layer):
    body = "def offer(self, context): return Offer([Item('a ' * 99, key='terms'), Item('b ' * 99)])"
    gateway = await serve(layers=with_layer(body, max_tokens=50))
    items = (await gateway.snapshot(await gateway.chat([user("a")])))["layers"]["mine"]["items"]
    assert [item["origin"] for item in items] == ["terms", "#2"]


async def test_a_policy_may_turn_off_a_layer_whose_wording_it_inherits(serve, with_layer):
    bare = {"policies": {"bare": {"extends": "test", "layers": {"mine": False}}}}
    gateway = await serve(bare, layers=with_layer(OFFERS), wording={"mine": "备注："})
    assert "备注：" in (await gateway.chat([user("a")])).text
    assert (await gateway.chat([user("b")], session="t", headers={"x-context-policy": "bare"})).messages == [user("b")]


async def test_check_names_a_misspelled_part_of_a_layer(unstarted, with_layer):
    misnamed = unstarted(layers=with_layer(OFFERS.replace("offer(", "offers(")))
    assert "no method `offer" in await misnamed.cli("check", status=1)
    said = await unstarted(layers=with_layer(f"last = 'turn'\nformat = _offer = 1\n{OFFERS}")).cli("check")
    assert said.count("Did you mean") == said.count("Did you mean `lasts`?") == 1


async def test_check_says_that_a_module_has_the_name_of_one_of_pythons(unstarted, tmp_path):
    (tmp_path / "calendar.py").write_text(HEAD)
    assert "rename calendar.py" in await unstarted(layers={"mine": {"use": "calendar:Mine"}}).cli("check", status=1)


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
    [
        ({"wording": {"todays": "x"}}, 'Did you mean "today"?'),
        ({"wording": {"today": "今天 {data}"}}, 'Did you mean "{date}"?'),
        ({"timezone": "Peking"}, "is not a time zone"),
    ],
)
async def test_check_names_an_unknown_sentence_or_time_zone(unstarted, policy, problem):
    assert problem in await unstarted(**policy).cli("check", status=1)
