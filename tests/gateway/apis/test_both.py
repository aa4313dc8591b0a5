"""What chat completions has, the Responses and Messages APIs have too."""

import json

import pytest
import zstandard

from tests.providers import Call, words_in
from tests.rig import SUMMARISER, error, stream
from tests.stock import tables_holding
from tests.talk import chatter, noise, turn, user

PAST = [*turn("The parcel for Okonkwo went by the night ferry."), *chatter(60)]
QUESTION = user("What did I say about the parcel for Okonkwo?")
TASK = "Find the page that mentions the zeppelin."


def picture(api, size=2000):
    data = "QUJD" * (size // 4)
    if api.name == "responses":
        return {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


async def run_loop(api, gateway, steps, *, resends=True, **options):
    history = new = [user(TASK)]
    for n in range(steps):
        api.script.append(["Looking.", Call(arguments={"page": n}), Call(arguments={"path": f"src/m{n}.py"})])
        answer = await api.chat(gateway, history if resends else new, tools=api.tools, **options)
        new = api.results(noise((n, 0), 120), noise((n, 1), 120))
        history = [*history, *api.said(), *new]
    return history, answer


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_request_that_fits_and_its_reply_pass_byte_for_byte(serve, api, streamed):
    gateway = await serve()
    unknown = {"type": "vendor_part", "value": [1, 2]}
    body = json.dumps(
        api.request([user([unknown]), user("Hello.")], stream=streamed, vendor={"a": 1}), indent=1
    ).encode()
    answer = await gateway.request("POST", api.path, data=body)

    reply = api.replies[-1]
    assert (api.last.raw, answer.headers["x-context-managed"]) == (body, "true")
    assert answer.raw == (b"".join(api.events(reply)) if streamed else json.dumps(reply).encode())
    snapshot = await gateway.snapshot(answer)
    assert snapshot["sent"] == snapshot["received"] == json.loads(body)
    assert snapshot["reply"] == (api.said() if api.name == "responses" else api.said()[0])
    assert (snapshot["dialect"], snapshot["prompt_tokens"]) == (api.name, api.size)


async def test_a_long_chat_fits_is_remembered_and_is_explained(serve, api):
    gateway = await serve(budget=2000)
    answer = await api.chat(gateway, [*PAST, QUESTION])

    assert api.size <= 2000 and "night ferry" in api.text
    snapshot = await gateway.snapshot(answer)
    assert (snapshot["sent"], snapshot["received"]) == (api.last.body, api.request([*PAST, QUESTION]))
    assert "night ferry" in await gateway.cli("show", "--full")
    assert "The user said it in message 1" in await gateway.cli("why", "night ferry")


@pytest.mark.both_stores
@pytest.mark.parametrize(("resends", "session"), [(True, "s"), (True, None), (False, "s")])
async def test_a_tool_loop_stays_valid_within_the_budget_in_one_session(serve, api, resends, session):
    gateway = await serve(extends="agent", budget=3000)
    _, answer = await run_loop(api, gateway, 30, resends=resends, session=session, stream=True)

    assert api.refusals == [] and max(map(api.size_of, api.prompts)) <= 3000 and TASK in api.text
    assert (await gateway.snapshot(answer))["sent"] == api.last.body
    assert await gateway.sql("SELECT requests FROM sessions") == [(30,)]
    assert not [flags for (flags,) in await gateway.sql("SELECT flags FROM snapshots") if "branched" in flags]


async def test_a_replica_reads_a_stored_thread_exactly(serve, api):
    top = {"models": {"*": {"cache_marks": False}}}
    first, second = await serve(top), await serve(top)
    api.script.append([Call(), Call()])
    asked = [user([picture(api)]), user(noise("asked") + " 零 \ud83d")]
    await api.chat(first, asked, tools=api.tools)
    step = [*api.said(), *(results := api.results(noise(1), [picture(api), picture(api, 8)]))]
    await api.chat(first, results, tools=api.tools)
    said = api.said()
    await api.chat(second, [user("Thanks.")], tools=api.tools)

    assert api.last.body[api.history] == [*asked, *step, *said, user("Thanks.")]
    assert [
        shell for (shell,) in await first.sql("SELECT shell FROM messages") if noise(1) in shell or len(shell) > 900
    ] == []


async def test_calls_that_were_never_answered_do_not_leave_the_session_stuck(serve, api):
    gateway = await serve()
    await run_loop(api, gateway, 3, resends=False)
    await api.chat(gateway, [user("Never mind.")], tools=api.tools)
    assert "src/m1.py" in api.text and "src/m2.py" not in api.text


async def test_one_session_id_has_a_thread_in_each_api(serve, upstream, responses, messages):
    gateway = await serve()
    for send in (gateway.send, lambda h: responses.send(gateway, h), lambda h: messages.send(gateway, h)):
        for text in ("Hello.", "Where is my parcel?"):
            assert (await send([user(text)])).status == 200
    assert [len(sent) for sent in (upstream.last.messages, responses.last.body["input"], messages.last.messages)] == [
        3,
        4,
        3,
    ]


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_overflow_is_planned_again_and_the_client_sees_only_the_answer(serve, api, streamed):
    gateway, api.window = await serve(), 5500
    answer = await api.chat(gateway, [*PAST, QUESTION], stream=streamed)
    assert len(api.refusals) == 1 and b"K." in answer.raw and b"failed" not in answer.raw
    assert "overflow" in (await gateway.snapshot(answer))["flags"]


async def test_an_upstream_error_comes_back_as_it_was_unless_there_is_a_fallback(serve, api):
    gateway = await serve({"policies": {"safe": {"fallback": {"policy": "test"}}}})
    api.script += [error(529, "Overloaded"), error(529, "Overloaded")]
    answer = await api.send(gateway, [user("Hello.")])
    assert (answer.status, answer.body) == (529, {"error": {"message": "Overloaded"}})
    answer = await api.chat(gateway, [user("Hello.")], headers={"x-context-policy": "safe"})
    assert answer.headers["x-context-policy"] == "test"


async def test_a_stream_that_breaks_ends_in_an_error_event_and_joins_nothing(serve, api):
    gateway = await serve()
    await api.chat(gateway, [user("Hello.")], session="other", stream=True)
    api.script.append(lambda request: stream(request, *api.events(api.replies[-1])[:-2]))
    answer = await api.chat(gateway, [user("Lost.")], stream=True)

    assert b"event: error\n" in answer.raw.rpartition(b"\n\n\n")[2]
    snapshot = await gateway.snapshot(answer)
    assert snapshot["outcome"] == "incomplete" and "OK." in str(snapshot["reply"])
    await api.chat(gateway, [user("Again.")])
    assert "Lost." not in api.text


@pytest.mark.parametrize("history", [5, [5], [{"role": 5}], [user(5)], [user([{"type": "text", "text": 5}])]])
async def test_the_gateways_own_errors_have_the_shape_of_the_api(serve, api, history):
    answer = await api.send(await serve(), history)
    assert (answer.status, answer.body["error"]["type"], api.requests) == (400, "invalid_request_error", [])
    assert api.history in answer.problem and ("type" in answer.body) == (api.name == "messages")


async def test_a_count_is_of_what_would_be_sent_and_stores_nothing(serve, upstream, api):
    gateway = await serve(budget=2000, request={"temperature": 0})
    counted = await api.chat(gateway, [*PAST, QUESTION], path=api.counting_path)
    assert "temperature" not in api.last.body and await gateway.sql("SELECT * FROM sessions") == []
    await api.chat(gateway, [*PAST, QUESTION])
    assert counted.body == {"input_tokens": api.size}

    upstream.paths[api.counting_path] = error(404)
    estimated = await api.chat(gateway, [*PAST, QUESTION], path=api.counting_path)
    assert api.size <= estimated.body["input_tokens"] <= 2000


async def test_the_summariser_asks_in_the_clients_api(serve, upstream, api):
    gateway = await serve(budget=2000, summary={"method": "model", "model": SUMMARISER})
    await api.chat(gateway, [*PAST, QUESTION])
    await gateway.runtime.summaries.finish()

    assert "night ferry" in api.summaries[0].raw.decode() and upstream.summaries == []
    assert api.summaries[0].body.get("store") is (False if api.name == "responses" else None)
    assert set(await gateway.sql("SELECT error FROM model_calls")) == {(None,)}


async def test_the_summariser_finds_the_api_that_its_upstream_has(serve, upstream, api):
    gateway = await serve(budget=2000, summary={"method": "model", "model": SUMMARISER})
    upstream.summarise = lambda _: error(404, "Not Found")
    upstream.paths.setdefault("/v1/responses", error(404, "Not Found"))
    await gateway.chat([*PAST, QUESTION])
    await gateway.runtime.summaries.finish()
    assert len(upstream.summaries) == 1 and api.summaries


async def test_replay_preview_export_and_deletion_know_the_api(serve, api, tmp_path):
    gateway = await serve(extends="agent", budget=3000)
    await run_loop(api, gateway, 12)
    _, recorded, again = json.loads(await gateway.cli("replay", "--json"))["results"]
    assert recorded["tokens"] == again["tokens"] and recorded["cuts"] == again["cuts"] > 0

    (tmp_path / "body.json").write_text(json.dumps(api.request([*PAST, QUESTION])))
    previewed = json.loads(await gateway.cli("preview", "body.json", "--json"))
    assert previewed["dialect"] == api.name and previewed["tokens_sent"] <= 3000
    by_http = await gateway.request("POST", f"/context/preview?api={api.name}", json=api.request([*PAST, QUESTION]))
    assert words_in(by_http.body["sent"][api.history]) == words_in(previewed["sent"][api.history])

    await gateway.cli("export", "--session", "s", "--output", "s.jsonl")
    await gateway.cli("delete", "--session", "s", "--yes")
    assert (
        await tables_holding(gateway.store, "zeppelin") == set()
        and await gateway.sql("SELECT * FROM provider_ids") == []
    )
    await gateway.cli("import", "s.jsonl")
    assert json.loads(await gateway.cli("show", "--json"))["sent"] == api.last.body


async def test_preview_continues_a_session_in_its_own_api(serve, api):
    gateway = await serve()
    await api.chat(gateway, [user("My name is Mei.")])
    said = api.said()
    sent = json.loads(await gateway.cli("preview", "--session", "s", "-m", "Who am I?", "--json"))["sent"]
    assert sent == api.request([user("My name is Mei."), *said, user("Who am I?")])


async def test_the_inspector_shows_the_messages_and_the_reply(serve, api):
    gateway = await serve()
    _, answer = await run_loop(api, gateway, 2)
    path, token = f"/admin/inspector/requests/{answer.headers['x-context-snapshot']}", gateway.runtime.store.admin_token
    page = (await gateway.request("GET", path, key=token)).body
    assert "src/m1.py" in page["parts"]["reply"]["text"] and page["parts"]["tools"]["text"].startswith("lookup\n")


async def test_eval_gives_the_same_recall_in_each_api(unstarted):
    gateway = unstarted({"upstream": None})
    results = [
        json.loads(await gateway.cli("eval", "--api", api, "--json"))["results"]
        for api in ("chat", "responses", "messages")
    ]
    assert len({str([result["recall"] for result in found]) for found in results}) == 1


async def test_a_clients_request_to_summarise_its_history_fits_and_what_follows_is_believed(serve, api):
    gateway, own = await serve(extends="agent", budget=3000), {"x-session-affinity": "s"}
    history = [*chatter(30, seed=1), *PAST, QUESTION]
    await api.chat(gateway, history, headers=own)
    quoted = "\n".join(f"[{m['role']}]: {m['content'] * (1 if m['role'] == 'user' else 9)}" for m in history[:-1])
    prompt = {"instructions" if api.name == "responses" else "system": "You write summaries."}
    await api.chat(gateway, [user(f"Here it is:\n{quoted}\nNow summarise it.")], headers=own, **prompt)
    assert api.size <= 3000 and "Here it is" in api.text and api.text.endswith("Now summarise it.")
    assert history[-3]["content"] in api.text

    following = [*turn("What did we do?", "We sent a parcel."), user("Go on.")]
    await api.chat(gateway, following, headers=own)
    assert api.last.body[api.history] == following


async def test_resent_images_may_pass_max_body_and_text_may_not(serve, api):
    gateway = await serve({"server": {"max_body": "100KB", "max_images": "500KB"}})
    shots = [m for _ in range(8) for m in turn([picture(api, 50_000)])]
    await api.chat(gateway, [*shots, user("And now?")])
    for history in ([user("word " * 30_000)], shots * 2):
        assert (await api.send(gateway, history)).status == 413


async def test_a_body_may_be_compressed_with_zstd(serve, api):
    gateway, headers = await serve({"server": {"max_body": "1MB"}}), {"content-encoding": "zstd"}
    for text, status in (("Hello.", 200), (" " * 2**26, 413)):
        data = zstandard.compress(json.dumps(api.request([user(text)])).encode())
        assert (await gateway.request("POST", api.path, data=data, headers=headers)).status == status
    assert (await gateway.request("POST", api.path, data=b"nonsense", headers=headers)).status == 400


async def test_what_is_only_relayed_says_so_and_is_counted(serve, caplog):
    gateway = await serve()
    with caplog.at_level("INFO", "gateway"):
        for path in ("completions", "threads/t1/messages", "secret-name"):
            answer = await gateway.request("POST", f"/v1/{path}", json={"model": "m"})
            assert answer.headers["x-context-managed"] == "false"
    assert [r.endpoint for r in caplog.records if "relayed" in r.message] == ["completions", "threads", "other"]
    await gateway.runtime.metrics.count()
    await gateway.chat([user("Hello.")])
    assert "relayed 3 requests without managing: 1 to completions" in await gateway.cli("stats")
    metrics = await gateway.request("GET", "/metrics")
    assert b'ctxmode_relayed_total{endpoint="other"} 1' in metrics.raw


async def test_a_websocket_is_told_at_once_to_use_http(serve, upstream):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket"}
    answer = await (await serve()).request("GET", "/v1/responses", headers=upgrade)
    assert (answer.status, upstream.others) == (426, [])
