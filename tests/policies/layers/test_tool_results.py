import json
from itertools import pairwise

import pytest

from gateway.evaluation.translation import messages_in
from policies.dialects.chat.messages import text_of, tokens_of
from policies.dialects.known import MESSAGES
from policies.layers.base import Context
from policies.layers.packer import Packer
from policies.layers.plan_input import PlanInput
from policies.layers.registry import layers_of
from policies.layers.tool_results import ToolResults, shown
from policies.planner.abridging import without_middle
from policies.planner.plan import plan
from policies.schema.policy import Policy
from policies.thread.adaptation import Shown
from policies.thread.messages import extend
from tests.talk import assistant, chatter, count, noise, thread, tool_step, user

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
ORDER = json.dumps({"order_id": "ORD-20391", "invoice": "/srv/invoices/20391.pdf", "note": noise(0, 300)})


def inputs(raws, layer=True, **settings):
    return PlanInput(Policy(window={}, tool_results=settings or layer), 3000, count, thread(raws))


def answered(result, **settings):
    given = inputs([user("Where is it?"), *tool_step(result)], **settings)
    return given, given.thread[-1]


def shorten(given, result, tokens):
    if not given.policy.tool_results:
        return without_middle(given, result, tokens)
    context = Context(given, layers_of(given.policy).wording, given.budget)
    return ToolResults("tool_results", given.policy.tool_results).form(context, result, Shown.of(result), tokens)


def listed(given, cut, room):
    """The section of references at this cut."""
    layer, wording = ToolResults("tool_results", given.policy.tool_results), layers_of(given.policy).wording
    offer = layer.offer(Context(given, wording, given.budget, room, cut=cut, kept={0: None}))
    return Packer(wording, count).pack(layer.name, layer.block, offer, room)


def references(given, cut, room):
    section = listed(given, cut, room)
    return [name for item in section.items for name in section.text[slice(*item.span)].split()]


def played(raws, **settings):
    """The plan of each request of a tool loop, each made on the checkpoint of the one before."""
    policy, messages, checkpoint = Policy(window={}, tool_results=settings), thread(raws), None
    for message in messages:
        if message.is_result:
            made = plan(PlanInput(policy, 3000, count, messages[: message.position + 1], checkpoint=checkpoint))
            checkpoint = made.checkpoint
            assert sum(tokens_of(raw, count) for raw in made.messages) <= 3000
            yield made


def test_without_a_rule_a_result_arrives_as_it_is():
    given, result = answered(ORDER)
    form = shown(given, result, False)
    assert form.content.raw is result.content.raw and (form.tokens, form.reason) == (result.tokens, "")


def test_a_stub_keeps_the_names_and_the_other_fields():
    given, result = answered(ORDER)
    form = shown(given, result, True)
    assert "ORD-20391" in form.content.raw["content"] and "/srv/invoices/20391.pdf" in form.content.raw["content"]
    assert "error" not in form.content.raw["content"] and form.content.raw["tool_call_id"] == "call_0"
    assert form.tokens == tokens_of(form.content.raw, count) < 50


@pytest.mark.parametrize(
    "text",
    [
        f"Error: quota used up\n{noise(1, 300)}",
        f"Traceback (most recent call last):\n{noise(1, 300)}\nOSError: quota used up",
        json.dumps({"ok": False, "message": "quota used up", "trace": noise(1, 300)}),
        f"错误：quota used up\n{noise(1, 300)}",
    ],
    ids=["opening", "traceback", "json", "chinese"],
)
def test_a_stub_says_what_went_wrong(text):
    stub = shown(*answered(text), True).content.raw["content"]
    assert "It was an error" in stub and "quota used up" in stub and len(stub) < 300


def test_a_stub_of_a_listing_keeps_the_path_that_the_task_is_about():
    paths = [f"src/part{n}.py" for n in range(500)]
    paths[300] = "src/billing/refund_rules.py"
    given = inputs([user("Fix the refund bug"), *tool_step("\n".join(paths))])
    assert paths[300] in shown(given, given.thread[-1], True).content.raw["content"]


def test_a_short_result_is_its_own_stub():
    given, result = answered("The parcel left the depot at noon and is due tomorrow.")
    assert shown(given, result, True).content.raw is result.content.raw


def test_a_short_result_stays_beside_a_long_one():
    short = "The customer chose the blue one, and asked us not to ring before noon on any day of next week."
    raws = [user("Go"), *messages_in(MESSAGES, tool_step(short, ORDER))]
    given = PlanInput(Policy(tool_results={}), 3000, count, extend((), raws, count, MESSAGES))
    kept, stub = shown(given, given.thread[-1], True).content.results
    assert kept.text == short and stub.text.startswith("[Old result removed")


@pytest.mark.parametrize(
    ("opening", "passed", "failed", "ending"),
    [
        ("Exit code 1", "tests/test_m{}.py ....", "FAILED tests/test_tax.py::test_rate - assert 19 == 21", ""),
        ("", "tests/test_m{}.py ....", "FAILED tests/test_tax.py::test_rate - assert 19 == 21", "1 failed, 70 passed"),
        ("Process exited with code 1", " ✓ src/test_m{}.ts (4 tests)", " × tax > test_rate: 19 == 21", ""),
        ("", "ok  shop/test_m{} 0.1s", "--- FAIL: test_rate (19 == 21)", "Command exited with code 1"),
    ],
)
def test_the_stub_of_a_failed_run_shows_the_failure_and_not_what_passed(opening, passed, failed, ending):
    lines = [passed.format(n) for n in range(70)]
    stub = shown(*answered("\n".join([opening, *lines[:40], failed, *lines[40:], ending])), True).content.text
    assert "test_rate" in stub and "19 == 21" in stub and "test_m" not in stub


@pytest.mark.parametrize("opening", ["", "Script completed\nOutput:\n"])
def test_a_failure_is_found_in_output_that_is_wrapped_in_json(opening):
    lines = [*(f"tests/test_m{n}.py ...." for n in range(70)), "FAILED tests/test_tax.py::test_rate", "1 failed"]
    given, result = answered(opening + json.dumps({"exit_code": 1, "output": "\n".join(lines)}))
    for text in (shown(given, result, True).content.text, " ".join(references(given, 3, 500))):
        assert "test_rate" in text and "test_m" not in text


def test_a_stub_keeps_a_handle_with_its_label():
    started = f"Process running with session ID 48213\n{noise(1, 300)}"
    assert "session ID 48213" in shown(*answered(started), True).content.text


def test_a_tool_can_be_spared_all_shortening():
    given, result = answered(ORDER, tools={"look*": {"shorten": False}})
    assert shown(given, result, True).content.raw is shorten(given, result, 50).content.raw is result.content.raw


def test_one_message_follows_each_policys_own_rule():
    given, result = answered(ORDER, tools={"lookup": {"fields": "order_id"}})
    other = PlanInput(Policy(tool_results={"tools": {"lookup": {"template": "{invoice}"}}}), 3000, count, given.thread)
    assert shown(given, result, False).content.raw["content"] == '{"order_id":"ORD-20391"}'
    assert shown(other, result, False).content.raw["content"] == "/srv/invoices/20391.pdf"


def test_an_old_image_gives_way_to_a_marker_in_its_place():
    before, after = {"type": "text", "text": "Before"}, {"type": "text", "text": "after"}
    given = inputs([user([before, IMAGE, after])])
    marker = {"type": "text", "text": "[image removed]"}
    assert shown(given, given.thread[0], True).content.raw["content"] == [before, marker, after]
    assert shown(given, given.thread[0], False).content.raw is given.thread[0].content.raw


def test_signed_thinking_and_calls_are_never_changed():
    step = tool_step("ok", arguments={"text": noise(1, 500)}, content=[{"type": "thinking", "signature": "s"}])
    given = inputs([user("Go"), *step])
    assert shown(given, given.thread[1], True).content.raw is step[0]


@pytest.mark.parametrize("layer", [True, False])
@pytest.mark.parametrize("tokens", [30, 200, 2000])
def test_a_shortened_result_fits_with_its_media(layer, tokens):
    given, result = answered([{"type": "text", "text": f"First. {noise(1, 4000)} Last."}, IMAGE], layer=layer)
    form = shorten(given, result, tokens)
    assert form.tokens == tokens_of(form.content.raw, count) <= tokens
    assert (IMAGE in form.content.raw["content"]) == (layer and tokens == 2000)
    assert tokens == 30 or (text_of(form.content.raw).startswith("First.") and "Last." in text_of(form.content.raw))


def test_with_no_room_a_result_still_says_that_it_was_cut():
    assert "left out" in json.loads(shorten(*answered(ORDER), 1).content.raw["content"])["…"]


def test_a_chat_without_tools_has_no_references():
    assert references(inputs([user("See /etc/hosts"), assistant("OK"), *chatter(2)]), 4, 500) == []


def test_a_name_that_a_call_used_outlasts_a_later_listing():
    listing = "\n".join(f"src/part{n}.py" for n in range(500))
    given = inputs([user("Go"), *tool_step("ok", arguments={"path": "src/billing/tax.py"}), *tool_step(listing)])
    names = references(given, 5, 120)
    assert names[0] == "src/billing/tax.py" and len(names) > 3


@pytest.mark.parametrize("room", [0, 60, 300, 1500])
def test_the_references_fit_their_room_with_their_frame(room):
    given = inputs([user("Go"), *(m for n in range(400) for m in tool_step("", arguments={"id": f"T-{n}9"}))])
    section = listed(given, 799, room)
    assert section.is_complete and count(section.text) <= room and bool(section.items) == bool(room)


def test_references_leave_out_what_a_rule_removed_and_what_stays_in_view():
    raws = [user("Find CASE-771"), *tool_step(ORDER), *tool_step("ok")]
    names = references(inputs(raws, tools={"lookup": {"fields": "order_id"}}), 3, 500)
    assert set(names) == {"ORD-20391", "order_id"}


def test_results_become_stubs_before_any_step_is_dropped():
    raws = [user("Go"), *(m for n in range(10) for m in tool_step(noise(n, 400), arguments={"page": n}))]
    *_, last = played(raws)
    assert last.checkpoint.stubbed and last.messages[-1] is raws[-1]
    assert [raw for raw in last.messages if raw["role"] != "tool"] == [raw for raw in raws if raw["role"] != "tool"]


def test_a_long_loop_keeps_its_ids_and_mostly_appends():
    steps = [tool_step(f"Opened TICKET-{n}77. {noise(n, 100)}", content=noise((n, 1), 40)) for n in range(50)]
    # Ids that no call has used get half of the layer's share, and these need about 250 tokens.
    plans = list(played([user("Go"), *(message for step in steps for message in step)], share=0.2))
    sent = json.dumps(plans[-1].messages)
    assert plans[-1].checkpoint.cut and all(f"TICKET-{n}77" in sent for n in range(50))
    assert sum(made.made_cut for made in plans) < 10
    for earlier, later in pairwise(plans):
        assert later.made_cut or later.messages[: len(earlier.messages)] == earlier.messages


def test_one_oversized_result_does_not_cost_the_agent_its_history():
    raws = [user("Go"), *tool_step(noise(1, 100), content=noise(2, 100)), *tool_step(noise(3, 9000))]
    *_, oversized, following = played([*raws, *tool_step("ok")])
    assert oversized.messages[:-1] == raws[:-1] and "left out" in oversized.messages[-1]["content"]
    assert following.checkpoint.cut == 0


def test_older_steps_give_way_to_a_result_that_can_then_be_sent_whole():
    raws = [user("Go"), *tool_step("ok", content=noise(2, 500)), *tool_step(noise(3, 2300))]
    assert 2400 < tokens_of(raws[-1], count) < 2900
    *_, last = played(raws)
    assert last.checkpoint.cut and last.messages[-1] is raws[-1]


@pytest.mark.parametrize(
    ("asked", "name"),
    [
        ("Find Zelda Marsh's order", "Zelda Marsh"),
        ("find zelda's row", "Zelda Marsh"),
        ("查一下王小明的订单", "王小明"),
    ],
)
@pytest.mark.parametrize("kind", ["array", "object", "csv"])
def test_an_oversized_result_keeps_what_the_user_names_in_plain_words(asked, name, kind):
    orders = [{"order": n, "customer": ("Ann Marsh", "Bo Brown", "王小红", "李明")[n % 4]} for n in range(900)]
    orders[333]["customer"] = name
    text = {
        "array": json.dumps({"orders": orders}),
        "object": json.dumps(dict(enumerate(orders))),
        "csv": "\n".join(f"{order['order']},{order['customer']}" for order in orders),
    }[kind]
    given = inputs([user(asked), *tool_step(text)])
    short = shorten(given, given.thread[-1], 500)
    assert short.tokens <= 500 and name in short.content.raw["content"]
