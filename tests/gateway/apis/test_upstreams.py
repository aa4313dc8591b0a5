"""Which provider gets a request in these APIs, and with which key."""

import warnings

import pytest

from gateway.config.providers import Providers
from gateway.core.api_errors import APIError
from gateway.upstreams.headers import headers_for
from gateway.upstreams.target import target_for
from tests.providers import Call, Messages
from tests.rig import Upstream, error
from tests.talk import chatter, noise, turn, user

PAST = [*turn("The parcel for Okonkwo went by the night ferry."), *chatter(60)]


@pytest.fixture(params=["openai/local-model", "anthropic/claude-sonnet-4-5"])
async def translating(request, serve, upstream):
    """A gateway whose model `m` goes through LiteLLM, and the last request that reached its provider."""
    warnings.filterwarnings("ignore", message=".*`ReadOnly` qualifier")
    name = request.param.replace(
        "openai/", "hosted_vllm/" if request.node.callspec.params["api"] == "messages" else "deepseek/"
    )
    return await serve(
        {"models": {"m": {"litellm": name, "base_url": upstream.url, "api_key": "sk-held-secret"}}}, budget=2000
    )


async def test_one_gateway_serves_both_providers_and_each_key_goes_only_to_its_own(serve, upstream, responses):
    async with Upstream().running() as second:
        messages = Messages(second)
        models = {"claude-*": {"base_url": second.url, "api_key": "sk-ant"}}
        gateway = await serve(
            {"upstream": {"base_url": upstream.url, "api_key": "sk-openai"}, "models": models, "keys": {"a": "key-a"}}
        )
        flags = {"anthropic-version": "2026-10-21", "anthropic-beta": "a,b"}
        await messages.chat(
            gateway, [user("Hello.")], key=None, headers=flags | {"x-api-key": "key-a"}, path="/v1/messages?beta=true"
        )
        await responses.chat(gateway, "Hello.")

    def keys(received):
        return {name.lower(): value for name, value in received.headers.items() if "sk-" in value or "key-a" in value}

    assert (keys(messages.last), keys(responses.last)) == (
        {"x-api-key": "sk-ant"},
        {"authorization": "Bearer sk-openai"},
    )
    assert {name: messages.last.headers[name] for name in flags} == flags
    assert not [r for r in second.others if "sk-openai" in str(r.headers)]


@pytest.mark.parametrize(
    ("address", "path", "written", "header"),
    [
        ("https://api.anthropic.com/v1", "models", None, "x-api-key"),
        ("https://api.anthropic.com/v1", "chat/completions", None, "authorization"),
        ("https://openrouter.ai/api/v1", "messages", None, "authorization"),
        ("http://127.0.0.1:1/v1", "messages/count_tokens?beta=true", None, "x-api-key"),
        ("http://127.0.0.1:1/v1", "messages", "authorization", "authorization"),
        ("http://127.0.0.1:1/v1", "threads/t/messages", None, "authorization"),
    ],
)
def test_a_held_key_goes_in_the_header_that_its_provider_expects(address, path, written, header):
    providers = Providers(models={"m": {"base_url": address, "api_key": "sk-held", "key_header": written}})
    sent = headers_for(target_for(providers, "m"), {}, path)
    assert [name for name, value in sent.items() if "sk-held" in value] == [header]


async def test_the_callers_own_key_and_query_reach_the_upstream(serve, messages):
    for path in ("/v1/messages?beta=true", "/v1/v1/messages?beta=true"):
        await messages.chat(await serve(), [user("Hello.")], key=None, headers={"x-api-key": "sk-mine"}, path=path)
        assert (messages.last.path, messages.last.headers["x-api-key"]) == ("/v1/messages?beta=true", "sk-mine")


def test_a_key_for_anthropic_is_not_sent_to_openai():
    with pytest.raises(APIError, match=r"--upstream https://api\.anthropic\.com/v1"):
        headers_for(target_for(Providers(), "claude-opus-5-5"), {"x-api-key": "sk-ant"}, "messages")


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_litellm_model_serves_the_api_with_memory(translating, upstream, api, streamed):
    claude = Messages(upstream)
    for history in ([*PAST, user("How did the parcel for Okonkwo go?")], [user("Thanks.")]):
        answer = await api.chat(
            translating, history, model="m", stream=streamed, headers={"x-context-history": "gateway"}
        )
        assert b"K." in answer.raw and (await translating.snapshot(answer))["outcome"] == "ok"
    sent = (claude.requests or upstream.chats)[-1]
    assert "night ferry" in sent.text and "How did the parcel" in sent.text and "sk-held-secret" in str(sent.headers)
    assert ("cache_control" in sent.text) == bool(claude.requests)


@pytest.mark.parametrize("api", ["responses"], indirect=True)
async def test_a_litellm_model_continues_a_chain_with_tools(translating, upstream, api):
    claude = Messages(upstream)
    claude.script.append([Call()])
    call = {"id": "call_1", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
    upstream.script.append(
        {
            "id": "c",
            "choices": [
                {"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}
            ],
        }
    )
    first = (await api.chat(translating, "Look it up.", model="m", tools=api.tools, session=None)).body
    (made,) = [item for item in first["output"] if item["type"] == "function_call"]
    result = {"type": "function_call_output", "call_id": made["call_id"], "output": noise(1)}
    await api.chat(translating, [result], model="m", tools=api.tools, session=None, previous_response_id=first["id"])
    assert all(text in (claude.requests or upstream.chats)[-1].text for text in ("Look it up.", noise(1)))


async def test_through_litellm_errors_keep_their_status_and_nothing_is_fetched_or_run(translating, upstream, api):
    claude = Messages(upstream)
    claude.script.append(error(429, "Slow down.", type="rate_limit_error"))
    upstream.script.append(error(429, "Slow down.", type="rate_limit_error"))
    answer = await api.send(translating, [user("Hello.")], model="m")
    assert (answer.status, answer.body["error"]["type"], answer.problem) == (429, "rate_limit_error", "Slow down.")

    link = f"{upstream.url}/picture.png"
    image = (
        {"type": "input_image", "image_url": link}
        if api.name == "responses"
        else {"type": "image", "source": {"type": "url", "url": link}}
    )
    for history, fields in (
        ([user([image])], {}),
        ([user("Hi.")], {"api_base": link}),
        ([user("Hi.")], {"tools": [{"type": "mcp"}]}),
    ):
        assert (await api.send(translating, history, model="m", session=None, **fields)).status == 400
    assert len(claude.requests + upstream.chats) == 1
    assert (await api.chat(translating, [user("Hi.")], model="m", path=api.counting_path)).body["input_tokens"] > 0
