"""What a request may and may not make LiteLLM do."""

import pytest

from gateway.config.schema import ConfigFile
from tests.gateway.upstreams.anthropic import text
from tests.talk import assistant, chatter, user

PIXEL = "data:image/png;base64,iVBORw0KGgo="
THOUGHT = assistant("Yes.") | {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]}


async def test_litellms_own_settings_are_refused_by_name(claude, anthropic):
    names = """api_base base_url api_key api_version custom_llm_provider model_list fallbacks callbacks success_callback
    mock_response mock_delay headers extra_headers default_headers extra_body num_retries timeout drop_params
    litellm_params aws_bedrock_runtime_endpoint vertex_credentials azure_ad_token model_id deployment_id ssl_verify
    _skip_mcp_handler"""
    for name in names.split():
        body = {"model": "claude", "messages": [user("hi")], name: anthropic.url}
        answer = await claude.request("POST", "/v1/chat/completions", json=body)
        assert (answer.status, answer.body.get("error", {}).get("param")) == (400, name)
    assert not anthropic.requests


async def test_other_fields_reach_the_provider_and_the_configs_params_win(serve, anthropic):
    gateway = await serve({"models": {"c": anthropic.entry(params={"top_k": 3, "extra_body": {"region": "eu"}})}})
    fields = {"top_k": 9, "not_invented_yet": {"a": [1]}, "metadata": {"tags": ["x"]}, "session_id": "s"}
    await gateway.send([user("hi")], model="c", headers={"anthropic-beta": "context-1m-2025-08-07"}, **fields)

    sent = {name: anthropic.last.body.get(name) for name in (*fields, "region")}
    assert sent == {"top_k": 3, "not_invented_yet": {"a": [1]}, "region": "eu", "metadata": None, "session_id": None}
    assert "context-1m" in anthropic.last.headers["anthropic-beta"]


async def test_nothing_is_fetched_for_a_client(claude, upstream):
    url = f"{upstream.url}/private.png"
    parts = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "image_url", "image_url": url},
        {"type": "image_url", "image_url": {"url": "picture.png"}},
        {"type": "video_url", "video_url": {"url": url}},
        {"type": "file", "file": {"file_id": url}},
        {"type": "file", "file": {"file_data": url}},
        {"type": "document", "source": {"type": "url", "url": url}},
    ]
    for part in parts:
        answer = await claude.send([user([text("See"), part])], model="claude", session=None)
        assert answer.status == 400
        assert "remote_media" in answer.problem
    assert (await claude.send([user("hi")], model="claude", tools=[{"type": "mcp", "server_url": url}])).status == 400
    assert not upstream.others


async def test_inline_images_addresses_in_text_and_half_an_emoji_go_through(claude, anthropic):
    parts = [text(f"See {anthropic.url} \ud83d 😀"), {"type": "image_url", "image_url": {"url": PIXEL}}]
    assert (await claude.send([user(parts)], model="claude")).status == 200

    said, image = anthropic.last.messages[0]["content"]
    assert (said["text"], image["source"]["data"]) == (f"See {anthropic.url} ? 😀", "iVBORw0KGgo=")


async def test_remote_media_lets_an_address_through(serve, anthropic):
    gateway = await serve({"models": {"c": anthropic.entry(remote_media=True)}})
    url = anthropic.url.replace("http:", "https:") + "/cat.png"
    await gateway.send([user([{"type": "image_url", "image_url": {"url": url}}])], model="c")

    assert anthropic.last.messages[0]["content"][0]["source"] == {"type": "url", "url": url}


async def test_a_star_takes_the_clients_name_and_nothing_that_is_not_a_name(serve, anthropic):
    gateway = await serve({"models": {"claude-*": anthropic.entry("anthropic/*")}})

    assert (await gateway.send([user("hi")], model="claude-haiku-4-5")).status == 200
    assert (await gateway.send([user("hi")], model="claude-x/../files")).status == 400
    assert [received.body["model"] for received in anthropic.requests] == ["claude-haiku-4-5"]


def test_a_config_must_name_the_provider():
    ConfigFile.model_validate({"models": {"anthropic/*": {"litellm": "*"}, "*": {"litellm": "bedrock/*"}}})
    with pytest.raises(ValueError, match="lets clients choose the provider"):
        ConfigFile.model_validate({"models": {"*": {"litellm": "*"}}})


async def test_a_model_that_binds_thinking_to_its_prefix_is_asked_to_drop_what_is_stale(serve, anthropic):
    gateway = await serve({"models": {"claude-*": anthropic.entry("anthropic/*")}}, budget=1500)
    history = [user("a"), THOUGHT, user("b")]

    await gateway.send(history, model="claude-fable-5-1", reasoning_effort="low")
    assert anthropic.last.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert "thinking-binding-controls" in anthropic.last.headers["anthropic-beta"]
    assert anthropic.last.messages[1]["content"][0] == THOUGHT["thinking_blocks"][0]

    for kind in ("disabled", "between_tools"):
        await gateway.send([*chatter(30), *history], model="claude-sonnet-5-5", session=kind, thinking={"type": kind})
        assert "Hm." not in anthropic.last.text and "block_binding" not in anthropic.last.raw.decode()

    await gateway.send(history, model="claude-sonnet-4-20250514")
    assert "thinking" not in anthropic.last.body


async def test_a_field_of_the_wrong_type_is_the_clients_mistake(claude, anthropic):
    wrong = {"max_tokens": "x", "temperature": [], "n": True, "stop": 7, "tools": "x", "response_format": "json"}
    for name, value in wrong.items():
        answer = await claude.send([user("hi")], model="claude", **{name: value})
        assert (answer.status, answer.body["error"]["param"]) == (400, name)
    assert not anthropic.requests
    assert (await claude.send([user("hi")], model="claude", max_tokens=64.0, temperature=1, stop="END")).status == 200


async def test_an_anthropic_address_may_end_in_v1_like_the_others(serve, anthropic):
    gateway = await serve({"models": {"c": anthropic.entry(base_url=f"{anthropic.url}/v1/")}})
    await gateway.send([user("hi")], model="c")
    assert anthropic.last.path == "/v1/messages"
