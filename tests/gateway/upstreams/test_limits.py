import pytest
from aiohttp import web

from gateway.config.loader import load
from gateway.config.source import Source
from gateway.upstreams.catalogue import listing_for, table
from gateway.upstreams.target import target_for
from tests.rig import completion
from tests.talk import chatter, user

HISTORY = [*chatter(10), user("And now?")]


def listing(**fields):
    return {"/v1/models": {"data": [{"id": "other", "max_model_len": 999}, {"id": "local", **fields}]}}


async def window_of(gateway, model="local"):
    return (await gateway.snapshot(await gateway.chat([user("hi")], model=model)))["window"]


@pytest.mark.parametrize(
    "paths",
    [
        pytest.param(listing(max_model_len=4096), id="vLLM"),
        pytest.param(listing(meta={"n_ctx": 4096, "n_ctx_train": 131072}), id="llama.cpp"),
        pytest.param(
            listing(meta={"n_ctx_train": 131072}) | {"/props": {"default_generation_settings": {"n_ctx": 4096}}},
            id="older llama.cpp",
        ),
        pytest.param(listing(context_length=8192, top_provider={"context_length": 4096}), id="OpenRouter"),
        pytest.param({"/api/ps": {"models": [{"name": "local:latest", "context_length": 4096}]}}, id="Ollama"),
    ],
)
async def test_the_window_is_the_one_that_the_server_serves(serve, upstream, paths):
    upstream.paths |= paths
    assert await window_of(await serve()) == 4096


async def test_ollama_is_made_to_load_the_model_and_is_asked_only_once(serve, upstream):
    loaded = []
    upstream.paths["/api/ps"] = lambda _: {"models": loaded}
    upstream.paths["/api/generate"] = lambda _: loaded.append({"name": "local:8b", "context_length": 2048}) or {}
    gateway = await serve()

    assert await window_of(gateway, "local:8b") == 2048
    asked = len(upstream.others)
    assert (await window_of(gateway, "local:8b"), len(upstream.others)) == (2048, asked)


async def test_a_server_that_answers_everything_with_a_page_has_no_known_window(serve, upstream):
    upstream.paths |= dict.fromkeys(("/v1/models", "/props", "/api/ps"), lambda _: web.Response(text="<html>n_ctx 9"))
    gateway = await serve()

    assert await window_of(gateway) is None
    assert "window_unknown" in (await gateway.snapshot())["flags"]
    assert {received.method for received in upstream.others} == {"GET"}


async def test_the_config_comes_before_the_server_and_the_table_after_it(serve, upstream):
    upstream.paths |= listing(max_model_len=4096)
    gateway = await serve({"models": {"local": {"context_window": "16k"}}})

    assert (await window_of(gateway), await window_of(gateway, "gpt-4o")) == (16_000, 128_000)


@pytest.mark.parametrize(
    ("entry", "row"),
    [
        ({"base_url": "https://dashscope.aliyuncs.com/compatible-mode/v1", "name": "qwen-plus"}, "dashscope/qwen-plus"),
        ({"base_url": "https://api.deepseek.com/v1", "name": "deepseek-chat"}, "deepseek/deepseek-chat"),
        ({"litellm": "anthropic/claude-sonnet-4-5"}, "claude-sonnet-4-5"),
        ({"base_url": "https://notaliyuncs.com/v1", "name": "qwen-plus"}, None),
    ],
)
async def test_the_table_is_read_under_the_provider_that_the_address_implies(unstarted, entry, row):
    config = load(Source(unstarted({"models": {"m": entry}}).config))
    window = listing_for(target_for(config.settings, "m")).window

    assert window == (int(table()[row].max_input_tokens) if row else None)


async def report(gateway, share):
    """Has the upstream count a prompt as `share` of the estimate. Returns that request's snapshot."""
    estimate = int((await gateway.chat(HISTORY)).answer.headers["x-context-tokens-sent"])
    gateway.upstream.script.append(completion(usage={"prompt_tokens": int(share * estimate), "completion_tokens": 1}))
    return await gateway.snapshot(await gateway.chat(HISTORY))


async def test_a_model_that_counts_more_than_we_do_is_sent_less(serve):
    gateway = await serve(budget=1500)
    await report(gateway, 1.5)
    sent = await gateway.chat(HISTORY)

    assert (await gateway.snapshot(sent))["ratio"] == 1.5
    assert int(sent.answer.headers["x-context-tokens-sent"]) <= 1500 / 1.5
    assert len(sent.messages) < len(HISTORY) == len((await gateway.chat(HISTORY, key="key-b")).messages)


async def test_a_silent_truncation_is_flagged_and_never_learned(serve):
    gateway = await serve()
    assert "truncated" not in (await report(gateway, 1.5))["flags"]
    assert "truncated" in (await report(gateway, 0.3))["flags"]
    assert (await gateway.snapshot(await gateway.chat(HISTORY)))["ratio"] == 1.5


async def test_a_new_session_takes_the_calibration_of_several_others_but_not_of_one(serve, upstream):
    gateway, ratios = await serve(), []
    for session in "abc":
        upstream.script.append(completion(usage={"prompt_tokens": 100_000}))
        ratios.append((await gateway.snapshot(await gateway.chat(HISTORY, session=session)))["ratio"])
    assert ratios == [1, 1, 3]
