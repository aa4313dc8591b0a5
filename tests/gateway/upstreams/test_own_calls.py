"""The gateway's own calls go nowhere that the caller's would not, and take no more than their share."""

import time
from email.utils import formatdate

import pytest

from gateway.config.providers import Providers
from gateway.upstreams.reply import Reply
from gateway.upstreams.requester import Requester
from gateway.upstreams.target import target_for
from policies.dialects.data_controls import DataControls
from policies.dialects.known import CHAT, MESSAGES, RESPONSES
from tests.documents import embeddings
from tests.rig import DONE, SUMMARISER, Upstream, completion, error, event, eventually, stream
from tests.talk import chatter, turn, user

BY_MODEL = {"method": "model", "model": SUMMARISER}
LONG = [*turn("My puppy is called Biscuit."), *chatter(40), user("What did I say my puppy was called?")]
SEARCH = {
    "embeddings": {"model": "embedder"},
    "rerank": {"model": "reranker"},
    "rewrite": {"model": SUMMARISER, "when": "always"},
}
NOTES = '{"add": []}'
HOSTS = {"zdr": True, "only": ["azure"]}


@pytest.mark.parametrize("name", ["chatgpt", "subscription"])
async def test_a_login_is_sent_only_with_the_clients_own_request_and_the_snapshot_says_why(
    request, serve, upstream, name
):
    api = request.getfixturevalue(name)
    layers = {"summary": BY_MODEL, "profile": BY_MODEL, "retrieval": SEARCH}
    gateway = await serve({"upstream": {"base_url": api.url}}, budget=2000, **layers)
    answer = await api.chat(gateway, LONG, headers=api.login, user="ada")
    await gateway.runtime.summaries.finish()
    notes = (await gateway.snapshot(answer))["notes"]
    with_login = [received.path for received in upstream.others if "authorization" in received.headers]
    assert (with_login, api.refusals, "Biscuit" in api.text) == ([api.last.path], [], True)
    assert {note.partition(":")[0] for note in notes if "login" in note} == {"summary", "profile", "retrieval"}


async def test_under_a_login_a_summariser_with_its_own_key_is_still_asked(serve, subscription):
    async with Upstream().running() as other:
        other.summarise = lambda _: completion(NOTES)
        models = {SUMMARISER: {"base_url": other.url, "api_key": "sk-held"}}
        gateway = await serve({"models": models}, budget=2000, summary=BY_MODEL)
        await subscription.chat(gateway, LONG, headers=subscription.login)
        await gateway.runtime.summaries.finish()
    assert {asked.headers["authorization"] for asked in other.summaries} == {"Bearer sk-held"}


async def test_every_kind_of_own_call_keeps_the_callers_hosts(serve, upstream):
    upstream.summarise, upstream.paths["/v1/embeddings"] = lambda _: completion(NOTES), embeddings
    summary = BY_MODEL | {"extra": {"provider": {"sort": "price", "zdr": False}}}
    gateway = await serve(budget=2000, summary=summary, profile=BY_MODEL, retrieval=SEARCH)
    handling = {"store": False, "service_tier": "flex", "safety_identifier": "u1"}
    await gateway.chat(LONG, user="ada", provider=HOSTS, **handling)

    async def purposes():
        found = {purpose for (purpose,) in await gateway.sql("SELECT purpose FROM model_calls")}
        return found == {"summary", "profile", "rewrite", "embedding", "rerank"}

    await eventually(purposes)
    searches = [received.body for received in upstream.others if received.method == "POST"]
    assert all(body["provider"] == HOSTS and "store" not in body for body in searches)
    assert all(asked.body.items() >= handling.items() for asked in upstream.summaries)
    assert {str(asked.body["provider"]) for asked in upstream.summaries} == {str(HOSTS), str({"sort": "price"} | HOSTS)}


async def test_a_region_is_kept_in_the_api_that_reads_it_and_by_a_rebuild(serve, upstream, messages):
    gateway = await serve(budget=2000, summary=BY_MODEL | {"extra": {"temperature": 0}})
    await messages.chat(gateway, LONG, inference_geo="us")
    await gateway.runtime.summaries.finish()
    served = len(messages.summaries)
    await gateway.cli("summary", "rebuild", "s")
    assert 0 < served < len(messages.summaries) and not upstream.summaries
    assert {asked.body.get("inference_geo") for asked in messages.summaries} == {"us"}


@pytest.mark.parametrize(
    ("fields", "model", "is_barred"),
    [
        ({"inference_geo": "us"}, "beside", False),
        ({"inference_geo": "us"}, "hosted", True),
        ({"inference_geo": "us"}, "translated", True),
        ({"inference_geo": "us"}, "local", False),
        ({"inference_geo": "global"}, "hosted", False),
        ({"provider": {"data_collection": "deny"}}, "hosted", True),
        ({"provider": {"order": ["azure"], "allow_fallbacks": False}}, "hosted", True),
        ({"provider": {"sort": "price"}, "store": False}, "hosted", False),
    ],
)
def test_a_conversation_that_may_not_leave_its_hosts_goes_to_no_other_provider(fields, model, is_barred):
    models = {
        "hosted": {"base_url": "https://other.example/v1"},
        "local": {"base_url": "http://127.0.0.1:1/v1"},
        "translated": {"litellm": "gemini/gemini-2.5-flash"},
    }
    providers = Providers(upstream={"base_url": "https://first.example/v1"}, models=models)
    requester = Requester(target=target_for(providers, "chat"), controls=DataControls.of(CHAT, fields))
    assert bool(requester.obstacle(target_for(providers, model))) is is_barred


def test_an_own_call_is_never_stored_and_gets_no_field_of_another_providers_api():
    controls = DataControls.of(CHAT, {"store": True, "service_tier": "flex"})
    assert (controls.handled({}, RESPONSES), controls.handled({}, MESSAGES)) == ({"service_tier": "flex"}, {})


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-5", "deepseek/deepseek-chat"])
async def test_litellm_carries_a_region_and_safeguards_or_else_nothing_is_sent(serve, anthropic, upstream, name):
    gateway = await serve({"models": {"c": anthropic.entry(name)}}, budget=2000, summary={"method": "model"})
    fields = {"inference_geo": "us", "safeguards": [{"type": "dangerous_tool_use"}]}
    answer = await gateway.request(
        "POST",
        "/v1/messages",
        json={"model": "c", "max_tokens": 9, "messages": LONG} | fields,
        headers={"x-session-id": "s"},
    )
    await gateway.runtime.summaries.finish()
    if name.startswith("anthropic/"):
        clients, *own = (received.body for received in anthropic.requests)
        assert {field: clients[field] for field in fields} == fields
        assert {body["inference_geo"] for body in own} == {"us"}
    else:
        assert (answer.status, "inference_geo" in answer.problem, upstream.chats + upstream.others) == (400, True, [])


async def test_a_model_that_only_streams_is_asked_for_a_stream_from_then_on(serve, upstream):
    def streams(request):
        usage = {"prompt_tokens": 77, "completion_tokens": 3}
        return stream(request, event({"content": NOTES}), event(finish="stop"), event(usage=usage), DONE)

    upstream.summarise = lambda asked: streams if asked.body.get("stream") else error(400)
    gateway = await serve(budget=2000, summary=BY_MODEL)
    for session in "st":
        await gateway.chat(LONG, session=session)
        await gateway.runtime.summaries.finish()
    first, *later = (asked.body.get("stream") for asked in upstream.summaries)
    assert (first, set(later)) == (None, {True})
    assert await gateway.sql("SELECT DISTINCT error, prompt_tokens FROM model_calls") == [(None, 77)]


@pytest.mark.parametrize("status", [429, 503])
async def test_retry_after_holds_for_the_tenants_other_sessions_and_for_other_replicas(serve, upstream, status):
    upstream.summarise = lambda _: error(status, headers={"retry-after": "900"})
    gateway = await serve(budget=2000, summary=BY_MODEL)
    for session, key in (("s", "key-a"), ("t", "key-a"), ("s", "key-b")):
        await gateway.chat(LONG, session=session, key=key)
        await gateway.runtime.summaries.finish()
    assert [asked.headers["authorization"] for asked in upstream.summaries] == ["Bearer key-a", "Bearer key-b"]
    waits = await gateway.sql("SELECT value ->> 'not_before' FROM sessions, json_each(state, '$.jobs')")
    assert len(waits) == 2 and all(until > time.time() + 600 for (until,) in waits)


async def test_a_rewriter_that_was_told_to_wait_is_left_alone(serve, upstream):
    upstream.summarise = lambda _: error(429, headers={"retry-after": "900"})
    gateway = await serve(budget=2000, retrieval={"rewrite": SEARCH["rewrite"]})
    for session in "st":
        sent = await gateway.chat(LONG, session=session)
    assert (len(upstream.summaries), "asked for a pause" in str((await gateway.snapshot(sent))["notes"])) == (1, True)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(2**32, usegmt=True)}, 3600),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": "9" * 400}, 3600),
        ({"retry-after": "soon"}, 0),
        ({}, 0),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, seconds):
    assert Reply(429, [(n.encode(), v.encode()) for n, v in headers.items()], None).retry_after == seconds
