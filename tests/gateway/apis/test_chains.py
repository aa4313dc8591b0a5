"""Requests that refer to what the provider remembers: chains, references and threads."""

import asyncio
import json

import pytest

from tests.providers import Call
from tests.rig import stop, stream
from tests.talk import chatter, noise, user

KEYS = {"keys": {"a": "key-a", "b": "key-b"}}
SECRET = "The door code is 7741."


async def follow(responses, gateway, texts, previous=None, **options):
    for text in texts:
        fields = {"previous_response_id": previous} if previous else {}
        answer = await responses.chat(gateway, text, **{"session": None, **options}, **fields)
        previous = responses.replies[-1]["id"]
    return answer


def reference(item):
    return {"type": "item_reference", "id": item["id"]}


@pytest.mark.both_stores
async def test_a_chain_is_one_thread_that_goes_untouched_until_it_must_be_cut(serve, responses):
    replicas = [await serve(budget=1500), await serve(budget=1500)]
    texts = [
        "The parcel for Okonkwo went by the night ferry.",
        *(noise(n, 80) for n in range(20)),
        "How did the parcel go?",
    ]
    for n, text in enumerate(texts):
        answer = await follow(responses, replicas[n % 2], [text], f"resp_{n - 1}" if n else None, stream=n % 3 == 0)
        snapshot = await replicas[0].snapshot(answer)
        assert (snapshot["sent"], snapshot["received"]["input"]) == (responses.last.body, text)
        assert responses.size <= 1500

    assert responses.requests[1].body == responses.request(texts[1], stream=False, previous_response_id="resp_0")
    assert "previous_response_id" not in responses.last.body and "night ferry" in responses.text
    assert responses.refusals == [] and await replicas[0].sql("SELECT requests FROM sessions") == [(len(texts),)]
    _, recorded, again = json.loads(await replicas[0].cli("replay", "--json"))["results"]
    assert recorded["tokens"] == again["tokens"]


async def test_a_chain_is_written_out_for_a_provider_that_remembers_nothing(serve, responses):
    gateway, responses.remembers = await serve(), False
    await follow(responses, gateway, [SECRET, "Thanks.", "And so?", "The code?"])
    assert SECRET in responses.text and len(responses.refusals) == 1


async def test_a_chain_keeps_its_developer_messages_and_not_its_instructions(serve, responses):
    gateway = await serve(budget=1000)
    opening = [{"role": "developer", "content": "Answer in French."}, *chatter(20), user("Hello.")]
    await follow(responses, gateway, [opening], instructions="You are the first agent.")
    answer = await follow(responses, gateway, ["Go on."], "resp_0", instructions="You are the second agent.")

    assert "French" in responses.text and "second" in responses.text and "first agent" not in responses.text
    assert (await gateway.snapshot(answer))["received"]["input"] == "Go on."


async def test_two_continuations_of_one_response_do_not_see_each_other(serve, responses):
    gateway, responses.remembers = await serve(), False
    await follow(responses, gateway, ["Hello.", SECRET])
    for session in (None, "another"):
        await follow(responses, gateway, ["Something else."], "resp_0", session=session)
        assert "Hello." in responses.text and SECRET not in responses.text


@pytest.mark.parametrize("who", [{"key": "key-b"}, {"user": "ben"}])
@pytest.mark.parametrize("relay", [[], ["responses*"]])
async def test_under_gateway_keys_nobody_else_can_reach_a_response(serve, upstream, responses, who, relay):
    gateway = await serve(KEYS | {"upstream": {"base_url": upstream.url, "api_key": "sk-held", "relay": relay}})
    await follow(responses, gateway, [SECRET], user="ann", session="s")
    thought, said = responses.said()
    bare = {"type": "reasoning", "id": thought["id"], "summary": []}
    other = {"user": "ann", "session": None} | who
    for history, fields in (("The code?", {"previous_response_id": "resp_0"}), ([reference(said)], {}), ([bare], {})):
        for path in (responses.path, responses.counting_path, "/v1/responses/compact"):
            assert (await responses.send(gateway, history, path=path, **other, **fields)).status in (400, 404)
    for method, path in (("GET", "resp_0"), ("DELETE", "resp_0"), ("POST", "resp_0/cancel")):
        headers = {"x-user-id": other["user"]}
        assert (
            await gateway.request(method, f"/v1/responses/{path}", key=who.get("key", "key-a"), headers=headers)
        ).status == 404
    assert len(responses.requests) == 1 and not [r for r in upstream.others if "resp_0" in r.path]

    own = await gateway.request("GET", "/v1/responses/resp_0", headers={"x-user-id": "ann"})
    assert (own.status, upstream.others[-1].headers["authorization"]) == (200, "Bearer sk-held")


async def test_under_gateway_keys_what_cannot_be_checked_needs_a_relay_entry(serve, responses):
    gateway = await serve(KEYS)
    await follow(responses, gateway, [SECRET])
    assert (await responses.send(gateway, "Hi.", conversation="conv_1")).status == 403
    assert (await responses.send(gateway, "Hi.", previous_response_id="resp_x")).body["error"][
        "code"
    ] == "previous_response_not_found"
    assert (await gateway.request("GET", "/v1/responses/resp_0/input_items")).status == 403


@pytest.mark.parametrize("fields", [{"conversation": "c"}, {"background": True}, {"previous_response_id": "earlier"}])
async def test_what_the_gateway_cannot_see_whole_is_relayed_and_says_so(serve, responses, fields):
    gateway, responses.chains["earlier"] = await serve(budget=1000, instructions={"text": "Be brief."}), []
    history = [*chatter(20), user("Hello.")]
    answer = await responses.chat(gateway, history, **fields)
    assert (responses.last.body, answer.headers["x-context-managed"]) == (responses.request(history, **fields), "false")
    assert (await gateway.snapshot(answer))["history"]["rule"].startswith("not managed")

    following = await responses.chat(gateway, "Go on.", previous_response_id="resp_0")
    assert following.headers["x-context-managed"] == "false" and responses.refusals == []
    await gateway.runtime.metrics.count()
    assert json.loads(await gateway.cli("stats", "--json"))["relayed"] == {"responses": 2}


async def test_a_background_response_belongs_to_its_tenant(serve, responses):
    gateway = await serve(KEYS)
    responses.script.append(lambda _: {"id": "resp_q", "object": "response", "status": "queued", "output": []})
    await responses.chat(gateway, "Hello.", background=True)
    assert [(await gateway.request("GET", "/v1/responses/resp_q", key=key)).status for key in ("key-a", "key-b")] == [
        200,
        404,
    ]


@pytest.mark.both_stores
async def test_references_are_counted_cut_and_recalled_as_the_items_that_they_name(serve, responses):
    replicas, history = [await serve(KEYS, budget=1500), await serve(KEYS, budget=1500)], []
    for n in range(14):
        responses.script.append([f"The innkeeper hid key {n} under barrel {n}. {noise(n, 120)}"])
        history.append(user(f"Tell part {n}." if n < 13 else "Where did the innkeeper hide key 0?"))
        answer = await responses.chat(replicas[n % 2], history, session=None)
        snapshot = await replicas[0].snapshot(answer)
        assert (snapshot["received"], snapshot["sent"]) == (responses.request(history), responses.last.body)
        history = [*history, *map(reference, responses.said())]

    assert responses.requests[1].body["input"] == history[:4]
    assert responses.size <= 1500 and "barrel 0." in responses.text
    assert await replicas[0].sql("SELECT requests FROM sessions") == [(14,)]


async def test_a_compaction_fits_and_the_history_that_follows_it_is_believed(serve, upstream, responses):
    gateway, item = await serve(budget=1500), {"type": "compaction", "encrypted_content": "sealed"}
    upstream.paths["/v1/responses/compact"] = {
        "id": "c",
        "object": "response.compaction",
        "output": [user("Hello."), item],
    }
    await responses.chat(gateway, [user(SECRET)])
    answer = await responses.chat(gateway, [*chatter(40), user("Hello.")], path="/v1/responses/compact")
    assert responses.size_of(upstream.others[-1].body) <= 1500

    following = [*answer.body["output"], user("Go on.")]
    await responses.chat(gateway, following)
    assert responses.last.body["input"] == following


async def test_a_thread_is_held_by_the_gateway_with_its_prompt_and_tools(serve, messages):
    gateway = await serve(extends="agent", budget=2000)
    messages.model = lambda prompt: [Call()]
    await messages.chat(gateway, [user(SECRET)], session=None, tools=messages.tools, thread={"type": "create"})
    for n in range(20):
        thread = {"type": "continue", "previous_message_id": f"msg_{n}"}
        results = messages.results(noise(n, 150))
        answer = await messages.chat(gateway, results, session=None, system=None, thread=thread)

    sent = messages.last.body
    assert messages.size <= 2000 and SECRET in messages.text and "shop" in str(sent["system"]) and sent["tools"]
    snapshot = await gateway.snapshot(answer)
    assert (snapshot["sent"], snapshot["received"]) == (sent, messages.request(results, system=None, thread=thread))

    unknown = await messages.send(gateway, results, key="key-b", thread=thread)
    assert (unknown.status, unknown.body["error"]["details"]) == (404, {"error_code": "thread_not_found"})


async def test_a_deleted_response_is_not_sent_again(serve, responses):
    gateway = await serve()
    await follow(responses, gateway, [SECRET])
    said = responses.said()[-1]
    assert (await gateway.request("DELETE", "/v1/responses/resp_0")).status == 200
    responses.chains.clear(), responses.items.clear()
    assert (await responses.send(gateway, "The code?", session=None, previous_response_id="resp_0")).status == 400
    assert (await responses.send(gateway, [user("Hi."), reference(said)], session=None)).status == 404


def repeating_ids(responses, *ids):
    """As Ollama, it remembers nothing, and may give an id twice."""
    responses.remembers = False
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "OK."}]}
    return [lambda _, id=id: {"id": id, "object": "response", "status": "completed", "output": [said]} for id in ids]


async def test_an_id_that_was_given_twice_means_the_one_in_the_requests_own_session(serve, responses):
    gateway, replies = await serve(), repeating_ids(responses, "resp_7", "resp_7", "resp_8")
    for session, text, reply in zip(("bob", "ann"), ("I am Bob.", SECRET), replies, strict=False):
        responses.script.append(reply)
        await responses.chat(gateway, text, session=session)
    await responses.chat(gateway, "Who am I?", session="bob", previous_response_id="resp_7")
    assert "I am Bob." in responses.text and SECRET not in responses.text

    sent = len(responses.requests)
    for session in (None, "cy"):
        refused = await responses.send(gateway, "Who am I?", session=session, previous_response_id="resp_7")
        assert (refused.status, "more than one conversation" in refused.problem) == (400, True)
    assert (await gateway.request("DELETE", "/v1/responses/resp_7")).status == 404 and len(responses.requests) == sent


@pytest.mark.parametrize("top", [None, KEYS])
@pytest.mark.parametrize("first_session", [None, "s"])
async def test_a_chain_stays_managed_when_the_bodys_user_or_the_session_header_is_left_out(
    serve, responses, top, first_session
):
    gateway = await serve(top)
    await gateway.request("POST", "/context/pins", json={"text": "Pays by invoice."}, headers={"x-user-id": "ann"})

    async def post(n, **fields):
        body = responses.request(f"Turn {n}.", **({"previous_response_id": f"resp_{n - 1}"} if n else {}), **fields)
        headers = {"x-session-id": first_session} if first_session and not n else {}
        return await gateway.request("POST", responses.path, json=body, headers=headers)

    for n in range(4):
        answer = await post(n, **({"user": "ann"} if n != 2 else {}))
        assert (answer.status, answer.headers["x-context-managed"], "invoice" in responses.text) == (200, "true", False)
    assert await gateway.sql("SELECT requests FROM sessions") == [(4,)]
    assert not top or (await post(4, user="bob")).status == 400


async def test_a_stopped_response_can_be_continued(serve, responses):
    gateway = await serve()
    events = [
        {"type": "response.created", "response": {"id": "resp_stopped"}},
        {"type": "response.output_text.delta", "delta": "Day one: Belem."},
    ]
    gateway.upstream.paths[responses.path], answer = held_open(events), gateway.upstream.paths[responses.path]
    await stop(gateway, responses.request("Plan a week."), session=None, path=responses.path, until=b"Belem")
    gateway.upstream.paths[responses.path] = answer
    following = await responses.chat(gateway, "Shorter.", session=None, previous_response_id="resp_stopped")
    assert following.headers["x-context-managed"] == "true" and responses.refusals == []
    assert "Plan a week." in responses.text and "Day one: Belem." in responses.text


def held_open(events):
    async def handler(request):
        await stream(request, *(f"data: {json.dumps(event)}\n\n".encode() for event in events))
        await asyncio.Event().wait()

    return handler
