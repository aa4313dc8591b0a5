import json
import re

import pytest

from tests.documents import upload
from tests.rig import error, eventually
from tests.talk import assistant, chatter, noise, system, tool_step, turn, user

ORDER = turn("My order number is A2001.")
WINDOW = {"extends": "window", "summary": False, "budget": 1000}


async def why(gateway, text, status=200, **params):
    token = gateway.runtime.store.admin_token
    answer = await gateway.request("GET", "/admin/why", key=token, params={"text": text, **params})
    assert answer.status == status, answer.raw
    return answer.body


async def findings(gateway, text, kind, **params):
    """By code, those of the newest session that holds the text."""
    report = await why(gateway, text, **params)
    return {f["code"]: f for f in report["sessions"][0]["findings"] if f["kind"] == kind}


@pytest.mark.both_stores
async def test_it_names_exactly_the_requests_in_which_the_upstream_got_the_text(serve, upstream):
    gateway = await serve(**WINDOW)
    await gateway.play([*chatter(1), *ORDER, *chatter(14, 1)])
    got = [n for n, chat in enumerate(upstream.chats, 1) if "A2001" in chat.text]

    (session,) = (await why(gateway, "a2001"))["sessions"]
    seen, lost = session["runs"]
    assert (seen["through"], [r["turn"] for r in seen["requests"]]) == (["window"], got)
    assert (lost["cause"], lost["requests"][0]["turn"], session["sent"]) == ("cut", got[-1] + 1, False)
    said, _, left, *_ = session["findings"]
    assert (said["position"], said["snapshot"]) == (2, seen["requests"][0]["snapshot"])
    assert left["snapshot"] == lost["requests"][0]["snapshot"]
    assert "the budget was reached" in left["text"]


async def test_a_layer_that_would_not_have_helped_is_not_suggested(serve):
    gateway = await serve({"models": {"gpt-4o": {"context_window": 1500}}}, **WINDOW)
    await gateway.chat([*turn("The heron was out again."), *chatter(30), user("Thanks.")])
    fixes = await findings(gateway, "heron", "fix")
    assert fixes.keys() == {"transcript", "summary", "pins"}
    assert fixes["summary"]["setting"] == {"summary": {"method": "rules", "patterns": {"like_heron": "heron"}}}
    assert "1,500" in (await findings(gateway, "heron", "note"))["model_window"]["text"]


async def test_an_edit_of_the_config_that_has_cured_it_is_recognised(serve):
    await (await serve(**WINDOW)).chat([*ORDER, *chatter(12), user("Thanks.")])
    assert (await findings(await serve(budget=1000), "A2001", "fix")).keys() == {"config"}


async def test_each_layer_is_told_from_those_that_share_its_block(serve):
    gateway = await serve(budget=1500, instructions={"text": "Sign as Kestrel."}, profile={"method": "rules"})
    named = {"x-session-id": "s", "x-user-id": "u"}
    await gateway.request("POST", "/context/pins", headers=named, json={"text": "Voucher Osprey applies."})
    await gateway.chat([user("From now on, answer in French.")], session="earlier", user="u")
    opening = [*turn("Please never use Markdown."), *chatter(6, 1), *turn("Go on.", "The heron nests by the old mill.")]
    history = [system("You are Merlin."), *opening, *chatter(25), user("Where does the heron nest?")]
    await gateway.chat(history, user="u", tools=[{"type": "function", "function": {"name": "find_falcon"}}])

    expected = {"Kestrel": "instructions", "Osprey": "pins", "in French": "profile", "use Markdown": "transcript"}
    expected |= {"old mill": "retrieval", "Merlin": "system", "find_falcon": "tools", "Where does": "window"}
    assert {text: " ".join(await findings(gateway, text, "seen", session="s")) for text in expected} == expected
    assert not (await why(gateway, "Still in force"))["sessions"]


async def test_a_stub_is_not_taken_for_the_result_that_it_replaced(serve, upstream):
    gateway = await serve(extends="agent", budget=2500)
    history = [user("Look into it.")]
    for n in range(7):
        history += tool_step(f"{noise(n, 200)} the valve is rusty {noise(-n, 200)}" if n == 0 else noise(n, 400))
    await gateway.play([*history, assistant("Done.")])
    (session,) = (await why(gateway, "valve is rusty"))["sessions"]
    seen = sum(len(run["requests"]) for run in session["runs"] if run["through"])
    assert 0 < seen == sum("valve is rusty" in chat.text for chat in upstream.chats) < 7
    assert "stub" in (await findings(gateway, "valve is rusty", "left"))["shortened"]["text"]


async def test_what_a_tools_rule_keeps_is_seen_and_what_it_removes_is_not(serve):
    gateway = await serve(tool_results={"tools": {"lookup": {"fields": ["name"]}}})
    await gateway.chat([user("Who?"), *tool_step(json.dumps({"name": "张三", "city": "Lyon"}))])
    assert (await findings(gateway, "张三", "verdict")).keys() == {"sent"}
    assert "rule" in (await findings(gateway, "Lyon", "verdict"))["shortened"]["text"]
    assert "lookup" in (await findings(gateway, "Lyon", "fix"))["window"]["setting"]["tool_results"]["tools"]


async def test_a_path_from_a_dropped_call_is_seen_through_the_list_of_calls(serve):
    gateway = await serve(extends="agent", budget=1500, summary=False)
    steps = [m for n in range(40) for m in tool_step("ok", content=noise(n, 60))]
    await gateway.chat([user("Fix it."), *tool_step("ok", arguments={"path": "src/billing/vat.py"}), *steps])
    assert (await findings(gateway, "src/billing/vat.py", "seen")).keys() == {"actions"}
    assert (await findings(gateway, "src/billing/vat.py", "said"))["assistant"]["position"] == 1


@pytest.mark.parametrize(
    ("following", "cause"),
    [
        ([*chatter(1), user("My order number is B7.")], "branch"),
        ([*chatter(1, 2), user("And?")], "client_trimmed"),
        ([user("And?")], "no_history"),
    ],
)
async def test_a_thread_that_has_lost_the_message_is_not_blamed_on_the_budget(serve, following, cause):
    gateway = await serve()
    await gateway.play([*chatter(1), *ORDER, *chatter(1, 2)])
    await gateway.chat(following)
    assert (await findings(gateway, "A2001", "verdict")).keys() == {cause}
    assert not await findings(gateway, "A2001", "fix")


async def test_a_regenerated_reply_was_never_seen(serve):
    gateway = await serve(history="client")
    await gateway.play([*chatter(1), *turn("Which?", "Take route R66.")])
    assert (await findings(gateway, "R66", "verdict")).keys() == {"not_asked"}
    await gateway.chat([*chatter(1), user("Which?")])
    assert "message 4 was regenerated" in (await findings(gateway, "R66", "verdict"))["branch"]["text"]
    assert not await findings(gateway, "R66", "seen")


async def test_a_turn_that_failed_was_neither_seen_nor_kept(serve, upstream):
    gateway = await serve(history="gateway")
    await gateway.chat([user("Hello.")])
    upstream.script.append(error(500))
    await gateway.send([ORDER[0]])
    await gateway.chat([user("Well?")])
    assert (await findings(gateway, "A2001", "verdict")).keys() == {"turn_failed"}
    assert not await findings(gateway, "A2001", "seen")


async def test_a_request_for_a_title_is_not_taken_for_the_conversation(serve):
    gateway = await serve()
    await gateway.play([system(), *chatter(1), *ORDER])
    await gateway.chat([system("Write titles."), user("A title, please.")])
    assert (await findings(gateway, "A2001", "verdict")).keys() == {"sent"}


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("later", "cause", "kind"),
    [
        ({"session": None}, "no_session_id", "note"),
        ({"user": "other"}, "other_user", "cause"),
        ({"key": "key-b"}, "other_key", "note"),
        ({"session": "t"}, "other_session_id", "note"),
    ],
)
async def test_a_question_that_went_to_another_session_is_pointed_out(serve, later, cause, kind):
    gateway = await serve()
    await gateway.chat([ORDER[0]])
    asked = await gateway.chat([user("What is my order number?")], **later)
    (found,) = (await findings(gateway, "A2001", kind)).values()
    assert "same caller" not in found["text"]
    assert (found["code"], found["snapshot"]) == (cause, asked.answer.headers["x-context-snapshot"])
    named = await why(gateway, "A2001", session=found["session"])
    assert [f["code"] for f in named["findings"]] == ["not_here", cause]


async def test_a_system_prompt_that_vanished_is_named(serve):
    gateway = await serve()
    await gateway.chat([system('Say "aye"\nto all.'), ORDER[0]])
    await gateway.chat([*ORDER, user("Well?")])
    assert (await findings(gateway, '"aye" to all', "verdict")).keys() == {"system_vanished"}
    assert (await findings(gateway, "A2001", "cause")).keys() == {"system_vanished"}


@pytest.mark.both_stores
async def test_the_text_is_never_a_pattern(serve):
    gateway = await serve()
    said = {"a": "50% off!", "b": "500 off", "c": "a_b C:\\tmp", "d": "axb", "e": "订单号是甲二", "f": "nul\0here"}
    for session, text in said.items():
        await gateway.chat([user(text)], session=session)
    sought = {"50% off!": "a", "%": "a", "a_b": "c", "C:\\tmp": "c", "单号": "e", "l\0h": "f", "a.b": "", "budget": ""}
    found = {text: "".join(s["session_id"] for s in (await why(gateway, text))["sessions"]) for text in sought}
    assert found == sought


async def test_an_earlier_request_can_be_explained_and_the_sessions_limited(serve):
    gateway = await serve(**WINDOW)
    first = await gateway.chat([ORDER[0]])
    await gateway.chat([*ORDER, *chatter(12), user("Well?")])
    snapshot = first.answer.headers["x-context-snapshot"]
    assert (await findings(gateway, "A2001", "verdict", snapshot=snapshot)).keys() == {"sent"}
    await gateway.chat([ORDER[0]], session="newer")
    report = await why(gateway, "A2001", limit=1)
    assert ([s["session_id"] for s in report["sessions"]], report["more"]) == (["newer"], 1)


async def test_it_needs_the_admin_token_a_text_and_a_session_that_exists(serve):
    gateway = await serve()
    assert (await gateway.request("GET", "/admin/why?text=a")).status == 401
    await why(gateway, " ", 400)
    await why(gateway, "a", 400, limit="many")
    await why(gateway, "a", 404, session="nobody")
    assert (await why(gateway, "a"))["findings"][0]["code"] == "not_found"


async def test_the_command_prints_stored_text_as_text_and_needs_no_key(serve):
    gateway = await serve(**WINDOW)
    await gateway.chat([*turn("\x1b[2J[red]A2001"), *chatter(12), user("Well?")], session="night")
    gateway.configure({"upstream": {"base_url": gateway.upstream.url, "api_key": "${NO_SUCH_KEY}"}}, **WINDOW)
    printed = await gateway.cli("why", "A2001")
    assert "Session night" in printed
    assert "\\u001b[2J[red]A2001" in printed
    assert "`budget: " in printed


@pytest.mark.both_stores
async def test_a_document_is_named_whether_or_not_its_passage_was_sent(serve):
    gateway = await serve({"policies": {"informed": {"knowledge": {"collections": ["manual"], "whole": False}}}})
    (gateway.folder / "returns.md").write_text("# Returns\n\nA tent may be returned within 45 days.")
    await gateway.cli("kb", "add", "returns.md", "--collection", "manual")
    informed = {"headers": {"x-context-policy": "informed"}}

    async def sent():
        return "45 days" in (await gateway.chat([user("When may a tent be returned?")], **informed)).text

    await eventually(sent)
    assert (await findings(gateway, "45 days", "seen")).keys() == {"documents"}
    assert "returns.md" in (await findings(gateway, "45 days", "said"))["documents"]["text"]
    await gateway.chat([user("Is it raining?")], session="unrelated", **informed)
    await gateway.chat([user("When may a tent be returned?")], session="uninformed")
    for session, cause in {"unrelated": "not_retrieved", "uninformed": "not_searched"}.items():
        report = await why(gateway, "45 days", session=session)
        assert [f["code"] for f in report["findings"]] == ["not_here", "documents", cause]


async def test_a_pin_that_no_request_matched_is_found(serve):
    gateway = await serve()
    await gateway.request("POST", "/context/pins", headers={"x-session-id": "s"}, json={"text": "Voucher V9 applies."})
    await gateway.chat([user("Any voucher?")], user="u")
    (found,) = (await why(gateway, "V9 applies"))["findings"]
    assert "user (none) and session s" in found["text"]


@pytest.mark.both_stores
@pytest.mark.parametrize(("session", "cause"), [(None, "no_session_id"), ("t", "other_session_id")])
async def test_another_session_that_quotes_a_reply_from_this_one_is_a_cause(serve, session, cause):
    gateway, last = await serve(), turn("When does it ship?", "It ships on Friday.")
    await gateway.play([*ORDER, *last])
    await gateway.play(turn("Hello.", "It ships on Friday."), session="unrelated")
    await gateway.chat([*last, user("What is my order number?")], session=session)
    (found,) = (await findings(gateway, "A2001", "cause")).values()
    assert (found["code"], "unrelated" in found["text"]) == (cause, False)


async def test_later_chats_are_not_blamed_for_what_the_budget_cut(serve):
    gateway = await serve(**WINDOW)
    await gateway.chat([*ORDER, *chatter(12), user("Well?")], user="ann")
    for session in (None, "t"):
        await gateway.chat([user("Is it raining?")], user="ann", session=session)
    (report,) = (await why(gateway, "A2001"))["sessions"]
    assert [f["code"] for f in report["findings"] if f["kind"] == "verdict" or f["session"]] == ["cut"]


async def test_a_chat_without_an_id_is_not_brought_up_for_a_session_that_is_named_or_has_gone_on(serve):
    gateway = await serve()
    await gateway.chat([ORDER[0]])
    await gateway.chat([user("Is it raining?")], session=None)
    assert (await findings(gateway, "A2001", "note")).keys() == {"no_session_id"}
    assert not await findings(gateway, "A2001", "note", session="s")
    await gateway.chat([*ORDER, user("Thanks.")])
    assert not await findings(gateway, "A2001", "note")


@pytest.mark.parametrize("kept", [3, 4, 5, 6])
@pytest.mark.parametrize("before", [0, 1, 2])
async def test_a_text_that_the_gateway_restored_is_not_said_to_have_been_said_again(serve, upstream, kept, before):
    gateway, history = await serve(), [*chatter(before, 9), *ORDER, *chatter(7)]
    for end in range(1, len(history), 2):
        upstream.reply = history[end]["content"]
        await gateway.chat([system(), *history[:end][-kept:]])
    held = ["A2001" in chat.text for chat in upstream.chats[before:]]
    (report,) = (await why(gateway, "A2001"))["sessions"]
    assert held[-1] and report["sent"] and [f["kind"] for f in report["findings"]].count("said") == 1
    assert not [f["text"] for f in report["findings"] if f["kind"] in ("cause", "fix")]
    assert any(f["code"] == "restored" for f in report["findings"]) is not all(held)


async def test_a_step_that_stays_through_a_cut_is_called_a_kept_step(serve):
    gateway = await serve(extends="agent", budget=3000, tool_results={"tools": {"plan": {"keep": "always"}}})
    call, result = tool_step("The valve is rusty.")
    call["tool_calls"][0]["function"]["name"] = "plan"
    steps = [m for n in range(12) for m in tool_step("ok", content=noise(n, 300))]
    await gateway.play([user("Fix it."), call, result, *steps])
    assert (await findings(gateway, "valve is rusty", "seen")).keys() == {"window", "working_state"}
    assert (await findings(gateway, "valve is rusty", "left")).keys() == {"kept_step"}
    said = (await findings(gateway, "valve is rusty", "note"))["kept_step"]["text"]
    assert said == "Message 3 stayed through the cut as a kept step, for the working state."
    assert "as steps: messages 2, 3" in await gateway.cli("show")


async def test_a_cut_that_was_made_by_price_is_told_with_its_figures(serve):
    gateway = await serve(budget=8000, retrieval=False, recall_tool=False)
    await gateway.play([m for n in range(40) for m in turn(f"Topic T{n}x.", f"Reply {noise(n, 250)} R{n}x.")])
    sentence = r"as much as [\d,]+ uncached tokens, and writing the prompt again cost [\d,]+"
    assert re.search(sentence, await gateway.cli("show"))
    assert re.search(sentence, (await findings(gateway, "R25x", "left"))["cut"]["text"])


async def test_requests_of_the_same_turn_are_told_apart(serve):
    gateway, history = await serve(history="client"), [*chatter(2), *ORDER, *chatter(3, 2)]
    for end in range(1, len(history), 2):
        await gateway.chat(history[:end][-3:])
    (report,) = (await why(gateway, "A2001"))["sessions"]
    told = {f["kind"]: f["text"] for f in report["findings"]}
    assert "requests 3-4" in told["seen"] and "at request 5" in told["left"] and "(request 6," in told["verdict"]
    assert [r["number"] for run in report["runs"] for r in run["requests"]] == [3, 4, 5, 6]


@pytest.mark.both_stores
async def test_the_text_is_found_however_it_is_ordinarily_typed(serve):
    gateway = await serve()
    pairs = [
        ("I\u2019m allergic", "I'm allergic"),
        ("房间\uff11\uff12\uff10\uff18", "房间1208"),
        ("\uff36\uff29\uff30", "vip"),
        ("订单号 B7788", "订单号B7788"),
        ("Émile", "émile"),
        ("Жилище", "жилище"),
        ("你好\uff0c世界", "你好, 世界"),
        ("\u201cred\u201d 9\u201317", '"red" 9-17'),
    ]
    for side in (0, 1):
        for n, pair in enumerate(pairs):
            await gateway.chat([user(f"So: {pair[side]}.")], session=str(n), user=str(side))
        for n, pair in enumerate(pairs):
            report = await why(gateway, pair[1 - side], user=str(side))
            assert [s["session_id"] for s in report["sessions"]] == [str(n)], pair
    assert not (await why(gateway, "I'maller gic"))["sessions"]


async def test_text_that_a_tool_wrote_as_escapes_is_quoted_readably(serve):
    gateway = await serve()
    await gateway.chat([user("When?"), *tool_step(json.dumps({"note": "客户" * 60 + "周1送达😀"}))])
    assert (await findings(gateway, "周1送达", "said"))["tool"]["text"].endswith("客户" * 25 + '周1送达😀"}"')


async def test_a_document_that_no_request_held_is_said_to_be_so(serve):
    gateway = await serve(knowledge={"collections": ["manual"], "whole": False})
    await upload(gateway)
    assert [found["code"] for found in (await why(gateway, "TN-2420"))["findings"]] == ["documents", "never_sent"]


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("first", "later", "code"),
    [
        ({"user": "ann"}, {"user": "ann", "session": "t"}, "other_session_id"),
        ({"user": "ann"}, {"user": "ann", "session": None}, "no_session_id"),
        ({"user": "ann"}, {}, "other_user"),
        ({}, {"session": "t"}, "other_session_id"),
    ],
)
async def test_having_to_say_it_again_under_other_ids_makes_their_change_the_cause(serve, first, later, code):
    gateway = await serve()
    await gateway.play([*ORDER, *chatter(1)], **first)
    asked = await gateway.chat([user("Which order?")], **later)
    await gateway.chat([*turn("Which order?"), user("I told you, A2001.")], **later)
    found = await findings(gateway, "A2001", "cause")
    assert (found.keys(), found[code]["snapshot"]) == ({code}, asked.answer.headers["x-context-snapshot"])


async def test_other_people_who_say_the_same_are_no_cause(serve):
    gateway = await serve()
    for name in ("ann", "bo"):
        await gateway.play([*turn("Hello."), *turn("I want a refund.")], session=name, user=name)
    for session in "abc":
        await gateway.play([*turn("Hello."), *turn("I want a refund.")], session=session)
    report = await why(gateway, "refund")
    assert not [f for session in report["sessions"] for f in session["findings"] if f["kind"] == "cause"]


async def test_a_request_for_a_title_that_is_named_gets_its_own_verdict(serve):
    gateway = await serve()
    await gateway.play([system(), *chatter(1), *ORDER])
    title = await gateway.chat([system("Write titles."), user("A title, please.")])
    report = await why(gateway, "A2001", snapshot=title.answer.headers["x-context-snapshot"])
    assert (report["sent"], [f["code"] for f in report["findings"]]) == (False, ["side_request"])


async def test_a_client_that_keeps_its_first_turn_and_its_last_is_not_said_to_have_edited(serve, upstream):
    gateway, history = await serve(history="client"), [*chatter(1), *ORDER, *chatter(4, 2)]
    for end in range(1, len(history), 2):
        upstream.reply = history[end]["content"]
        await gateway.chat(history[:end][:2] + history[2:end][-3:])
    assert (await findings(gateway, "A2001", "verdict")).keys() == {"client_trimmed"}
