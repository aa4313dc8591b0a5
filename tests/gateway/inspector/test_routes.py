import asyncio
import json
import re

import pytest

from gateway.inspector import routes
from gateway.inspector.chinese import CHINESE
from gateway.inspector.comparison import LINES_A_PAGE
from gateway.inspector.sessions import SESSIONS_A_PAGE
from policies.text.english import ENGLISH
from tests.rig import ROOT, completion, error
from tests.talk import chatter, noise, system, tool_step, turn, user

TOKEN = "an-admin-token-for-tests"
ADMIN = {"admin_token": TOKEN}
STATIC = ROOT / "gateway/inspector/static"


async def get(gateway, path, status=200, **query):
    answer = await gateway.request("GET", f"/admin/inspector/{path}", key=TOKEN, params=query)
    assert answer.status == status, answer.raw
    return answer.body


async def found(gateway, path, words):
    return [message["position"] for message in (await get(gateway, f"{path}/find", q=words))["messages"]]


def path_of(sent):
    return f"requests/{getattr(sent, 'answer', sent).headers['x-context-snapshot']}"


async def test_all_data_needs_the_admin_token_in_a_header(serve):
    gateway = await serve(ADMIN)
    paths = [route.path.format(id="1") for route in routes.routes() if route.path.startswith("/admin/")]
    assert len(paths) > 5
    for path in paths:
        assert (await gateway.request("GET", f"{path}?token={TOKEN}", key="key-a")).status == 401


async def test_the_page_may_load_nothing_but_its_own_files(serve):
    gateway = await serve()
    page = await gateway.request("GET", "/inspector", key=None)
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    assert (await gateway.request("GET", "/inspector/static/..%2Froutes.py")).status == 404


def test_both_languages_have_every_word_with_the_same_values():
    def words(name):
        lines = re.findall(r'^  "(.+?)": (".*"),$', (STATIC / f"words/{name}.js").read_text("utf-8"), re.MULTILINE)
        return {key: set(re.findall(r"\{(\d)", text)) for key, text in lines}

    used = {key for path in STATIC.rglob("*.js") for key in re.findall(r'\bt\("([^"]+)"', path.read_text("utf-8"))}
    assert words("en") == words("zh")
    assert used <= words("en").keys()


def test_each_reason_that_the_gateway_gives_has_words_in_both_languages_for_the_same_values():
    paths = (path for part in ("gateway", "policies") for path in (ROOT / part).rglob("*.py"))
    given = {code for path in paths for code in re.findall(r'because\(\s*"([\w.]+)"', path.read_text("utf-8"))}
    assert len(given) > 100 and given <= ENGLISH.keys() == CHINESE.keys()
    for code, english in ENGLISH.items():
        assert set(re.findall(r"\{(\d)", english)) == set(re.findall(r"\{(\d)", CHINESE[code])), code


async def test_reasons_are_stored_as_codes_and_given_in_the_language_that_is_asked_for(serve):
    gateway = await serve(ADMIN, budget=600)
    id = (await gateway.chat([*chatter(20), user("a")])).answer.headers["x-context-snapshot"]
    reasons = [(await get(gateway, f"requests/{id}", language=name))["runs"][-1]["reason"] for name in ("en", "zh-CN")]
    [(detail,)] = await gateway.sql("SELECT detail FROM request_log")
    assert (reasons, "in_window" in detail, "in the window" in detail) == (["in the window", "在窗口内"], True, False)


@pytest.mark.both_stores
async def test_sessions_are_paged_newest_first_and_found_by_part_of_any_name(serve):
    gateway = await serve(ADMIN)
    for n in range(SESSIONS_A_PAGE + 2):
        await gateway.chat([user(f"你好 {n}")], session=f"Chat-{n}", user="50%_off" if n == 3 else None)

    async def names(**query):
        page = await get(gateway, "sessions", **query)
        return [session["session_id"] for session in page["sessions"]], page["more"]

    first = await get(gateway, "sessions")
    assert (first["sessions"][0]["last"]["question"], first["more"]) == (f"你好 {n}", True)
    assert await names(page=1) == (["Chat-1", "Chat-0"], False)
    assert await names(q="chat-17") == (["Chat-17"], False)
    assert await names(q="%") == (["Chat-3"], False)


@pytest.mark.both_stores
async def test_exact_matches_come_first_in_any_case_and_part_of_a_tenant_is_no_match(serve):
    gateway = await serve(ADMIN)
    for session, name in (("a", "Öl.ß"), ("b", "ÖL.ß-2"), ("c", "Ölxß"), ("d", "Иван")):
        await gateway.chat([user("Hello")], session=session, user=name)

    async def names(q):
        return "".join(session["session_id"] for session in (await get(gateway, "sessions", q=q))["sessions"])

    [(tenant,)] = await gateway.sql("SELECT DISTINCT tenant FROM sessions")
    assert [await names(q) for q in ("öl.ß", "иВАН", tenant, tenant[-6:])] == ["ab", "d", "dcba", ""]


@pytest.mark.both_stores
async def test_a_session_lists_its_switches_branches_and_failures(serve, upstream):
    gateway = await serve(ADMIN)
    await gateway.play([*turn("One", "1"), *turn("Two", "2")])
    await gateway.chat([*turn("One", "1"), user("Edited")], headers={"x-context-policy": "full"})
    upstream.script += [error(500), error(500)]
    for _ in range(2):
        failed = await gateway.send(
            [*turn("One", "1"), *turn("Edited"), user("Three")], headers={"x-context-policy": "full"}
        )
    await gateway.snapshot(failed)
    newest, _ = (await get(gateway, "requests", only="failed"))["requests"]
    assert [r["question"] for r in (await get(gateway, "requests", only="switched"))["requests"]] == ["Edited"]
    requests = (await get(gateway, f"sessions/{newest['session']}"))["requests"]
    assert [(r["question"], r["answer"], r["flags"]) for r in requests[:4]] == [
        ("One", "1", []),
        ("Two", "2", ["abandoned"]),
        ("Edited", "OK.", ["branched", "switched"]),
        ("Three", None, []),
    ]
    assert newest["id"] == requests[-1]["id"]
    assert (await get(gateway, f"sessions/{newest['session']}", before=requests[2]["seq"]))["requests"] == requests[:2]


@pytest.mark.both_stores
async def test_what_is_shown_as_sent_is_what_the_upstream_got(serve):
    gateway = await serve(ADMIN, budget=2000)
    history = [*turn("My order is A2001."), *chatter(10), *turn("The tent has a torn flap."), *chatter(20, 1)]
    history += [user("Which flap of the tent was torn?"), *tool_step(noise(1, 3000))]
    sent = await gateway.chat([system(), *history])
    page = await get(gateway, path_of(sent))
    fates = [run["fate"] for run in page["runs"] for _ in range(run["start"], run["end"])]
    assert {"dropped", "transcribed", "kept", "shortened"} <= set(fates)
    assert len(fates) == len(history)

    async def whole(piece):
        rest = await get(gateway, f"{path_of(sent)}/text", part=piece["part"], offset=piece["next"])
        return piece["text"] + rest["text"]

    kept = ",".join(str(n) for n, fate in enumerate(fates) if fate in ("kept", "shortened"))
    shown = [
        "\n\n".join([await whole(piece) for piece in (*message["blocks"], message["shortened"] or message["received"])])
        for message in await get(gateway, f"{path_of(sent)}/messages", at=kept)
    ]
    shown = [text.removeprefix("← call_0 lookup({})\n") for text in shown]
    assert shown == [message["content"] or "→ call_0 lookup({})" for message in sent.messages[1:]]
    assert await found(gateway, path_of(sent), "TORN") == [22, 64]


async def test_a_request_says_what_changed_in_the_summary_and_the_system_prompt(serve):
    summary = {"method": "rules", "patterns": {"order": r"A\d{4}", "phone": r"555-[\d-]+"}}
    gateway = await serve(ADMIN, budget=1000, transcript=False, summary=summary)
    history = [*turn("My order is A2001."), *chatter(12), user("My phone is 555-0123-4567.")]
    await gateway.chat([system("It is Monday."), *history])
    later = await gateway.chat([system("It is Friday."), *history, *chatter(12, 1)[1:], user("Thanks")])
    page = await get(gateway, path_of(later))
    sent = {item["sent"]["part"]: item["sent"]["text"] for item in page["layers"]["summary"]["items"]}
    assert ["555-0123" in sent[part] for part in page["summary_change"]["added"]] == [True]
    assert page["system_change"] == {"was": "It is Monday.", "now": "It is Friday."}


@pytest.mark.both_stores
async def test_no_answer_grows_with_the_thread_a_message_or_an_image(serve):
    gateway = await serve(ADMIN, budget=4000, transcript=False)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 800_000}}
    odd = "\x00\ud83d" + " " * 100_000
    history = [*turn(odd), *chatter(1000, words=2), user([{"type": "text", "text": "Look"}, image])]
    path = path_of(await gateway.chat(history))
    page, messages = await get(gateway, path), await get(gateway, f"{path}/messages", at="0,2002")
    assert len(json.dumps([page, messages, await get(gateway, "sessions")])) < 10_000
    assert odd.startswith(messages[0]["received"]["text"])
    assert messages[1]["received"]["text"] == "Look\n[image_url, 800.1 kB]"


@pytest.mark.both_stores
async def test_a_refused_request_has_a_page_and_bad_parameters_are_explained(serve):
    gateway = await serve(ADMIN)
    await gateway.snapshot(refused := await gateway.send("no list"))
    path = path_of(await gateway.chat([user("Hello")]))
    assert "messages" in (await get(gateway, path_of(refused)))["problem"]
    assert await get(gateway, f"{path}/messages", at=f"7,{2**40}") == []
    assert (await get(gateway, f"{path}/messages", 400, at="x"))["error"]["param"] == "at"
    await get(gateway, "sessions", 400, q="\x00")
    await get(gateway, "sessions", 400, page=-1)
    await get(gateway, f"{path}/text", 404, part="message.9")
    for missing in ("sessions/none", "requests/none", f"{path}/compare"):
        assert str(gateway.folder) not in (await get(gateway, missing, 404, other="none"))["error"]["message"]


@pytest.mark.both_stores
async def test_the_charted_budget_is_in_the_same_tokens_as_the_bars(serve, upstream):
    gateway = await serve(ADMIN, budget=600)
    upstream.script.append(completion(usage={"prompt_tokens": 600, "completion_tokens": 2}))
    await gateway.chat([user("word " * 450)])
    snapshot = await gateway.snapshot(await gateway.chat([user("Well?")]))
    last = (await get(gateway, f"sessions/{snapshot['session']}"))["requests"][-1]
    assert last["budget_counted"] == int(600 / snapshot["ratio"]) < last["budget"] == 600


@pytest.mark.both_stores
async def test_a_thread_is_searched_as_why_searches_and_its_requests_are_numbered_as_why_numbers_them(serve):
    gateway, escaped = await serve(ADMIN), {"eta": "周1送达"}
    await gateway.play([user("When?"), *tool_step(json.dumps(escaped), arguments=escaped), *tool_step("no")])
    path = path_of(sent := await gateway.chat([user("When?"), *tool_step(json.dumps(escaped), arguments=escaped)]))
    assert await found(gateway, path, "周 1 送达") == [1, 2]
    await get(gateway, f"{path}/find", 400, q=" ")
    listed = await get(gateway, f"sessions/{(await gateway.snapshot(sent))['session']}")
    assert [request["number"] for request in listed["requests"]] == [1, 2, 3]
    assert (await get(gateway, path))["number"] == 3


@pytest.mark.both_stores
async def test_going_back_to_an_earlier_reply_makes_it_live_again_and_a_tidied_reply_stays_live(serve, upstream):
    gateway = await serve(ADMIN)
    upstream.script += [completion("First"), completion("Second"), completion("Third")]
    for history in ([user("One")], [user("One")], [*turn("One", "First"), user("Two")]):
        await gateway.chat([*turn("Hello"), *history])
    await gateway.chat([*turn("Hello"), *turn("One", "First"), *turn("Two", "Third, tidied"), user("Three")])
    for path in ("sessions/s", "requests"):
        requests = (await get(gateway, path))["requests"]
        assert [r["answer"] for r in requests if "abandoned" in r["flags"]] == ["Second"]
    left = next(r["id"] for r in requests if r["answer"] == "Second")
    pair = (await get(gateway, f"requests/{left}/compare", other=requests[0]["id"]))["requests"]
    assert ["abandoned" in r["flags"] for r in pair] == [True, False]


async def test_a_comparison_is_paged_and_shows_a_small_change_in_a_long_paragraph(serve):
    gateway, paragraph = await serve(ADMIN), " ".join(noise(n, 8) for n in range(100))
    first = await gateway.chat([system(f"{paragraph} It is Monday."), user("Hello")])
    lines = "\n".join(map(str, range(LINES_A_PAGE)))
    second = await gateway.chat([system(f"{paragraph} It is Friday."), *turn("Hello"), user(lines)])
    other = first.answer.headers["x-context-snapshot"]
    pages = [await get(gateway, f"{path_of(second)}/compare", other=other, page=n) for n in (0, 1)]
    changed = [
        (one["change"], one["text"]) for p in pages for one in p["lines"] if one["change"] in ("added", "removed")
    ]
    assert changed[:3] == [("removed", "It is Monday."), ("added", "It is Friday."), ("added", "OK.")]
    assert ([page["more"] for page in pages], len(changed)) == ([True, False], LINES_A_PAGE + 3)


CLIENTS = {
    **{f"last {n}": (lambda history, n=n: history[-n:], "trimmed") for n in (3, 4, 5, 6)},
    "first turn and last": (lambda history: history[:2] + history[2:][-3:], "trimmed"),
    "clock": (lambda history: [user(f"It is 9:{len(history):02}. Hello."), *history[1:]], "reworded"),
}


@pytest.mark.parametrize("holder", ["auto", "client"])
@pytest.mark.parametrize("client", CLIENTS)
async def test_a_client_that_changes_the_start_of_its_history_abandons_nothing(serve, upstream, holder, client):
    gateway, history, (sent_of, flag) = await serve(ADMIN, history=holder), chatter(8), CLIENTS[client]
    # In the first two turns, a new first message cannot be told from an edit.
    for end in range(5 if client == "clock" else 1, len(history), 2):
        upstream.reply = history[end]["content"]
        await gateway.chat([system(), *sent_of(history[:end])])
    requests = (await get(gateway, "sessions/s"))["requests"]
    assert {flag for request in requests for flag in request["flags"]} == {flag}


async def test_a_chat_that_starts_afresh_after_a_pause_has_replaced_nothing(serve):
    gateway = await serve(ADMIN, history="gateway", idle_timeout=0.001)
    await gateway.chat([user("One")])
    await asyncio.sleep(0.002)
    page = await get(gateway, path_of(await gateway.chat([user("Two")])))
    assert (page["flags"], page["replaced"]) == (["afresh"], None)
