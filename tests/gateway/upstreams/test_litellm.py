"""The real library, against a server that speaks Anthropic's protocol."""

import asyncio
import json
import sys

import openai
import pytest
from aiohttp import web

from tests.gateway.upstreams.anthropic import events, refusal, sse, text
from tests.rig import ROOT, eventually, free_port, stream
from tests.talk import assistant, chatter, system, user

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}]
CALL = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "杭州"}}
THINKING = [
    {"type": "thinking", "thinking": "I should look it up.", "signature": "c2lnbmVk"},
    {"type": "redacted_thinking", "data": "aGlkZGVu"},
]
OPENING = list(events([text("Hello there")]))[:3]


def chunks_of(answer):
    return [json.loads(line[6:]) for line in answer.raw.splitlines() if line.startswith(b"data: {")]


async def test_a_chat_is_translated_both_ways_and_sent_with_the_models_own_key(claude, anthropic):
    anthropic.script.append([text("你好")])
    async with claude.client() as client:
        reply = await client.chat.completions.create(model="claude", messages=[system("Be brief."), user("hi")], seed=1)

    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("你好", "stop")
    assert reply.usage.prompt_tokens == anthropic.usages[0]["input_tokens"]
    assert (anthropic.last.body["model"], anthropic.last.body["system"]) == ("claude-sonnet-4-5", [text("Be brief.")])
    assert anthropic.last.headers["x-api-key"] == "sk-held-secret"
    assert "key-a" not in str(anthropic.last.headers)
    assert (await claude.snapshot())["reply"] == assistant("你好")


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_tool_loop_that_the_gateway_holds_gives_signed_thinking_back_whole(claude, anthropic, streamed):
    anthropic.script.append([*THINKING, CALL])
    thinking = {"type": "enabled", "budget_tokens": 1024}
    fields = {"model": "claude", "tools": TOOLS, "stream": streamed, "thinking": thinking}
    await claude.send([user("Weather?")], **fields)
    answer = await claude.send([{"role": "tool", "tool_call_id": "toolu_1", "content": "Rain"}], **fields)

    assert answer.status == 200
    assert anthropic.last.body["thinking"] == thinking
    assert anthropic.last.messages[1]["content"] == [*THINKING, CALL]
    assert anthropic.last.messages[2]["content"][0]["tool_use_id"] == "toolu_1"


async def test_the_official_client_puts_a_streamed_tool_call_together(claude, anthropic):
    anthropic.script.append([text("Looking."), CALL])
    request = {"model": "claude", "messages": [user("Weather?")], "stream_options": {"include_usage": True}}
    async with claude.client() as client, client.chat.completions.stream(**request, tools=TOOLS) as chunks:
        reply = await chunks.get_final_completion()

    (call,) = reply.choices[0].message.tool_calls
    assert (call.id, call.function.name, json.loads(call.function.arguments)) == ("toolu_1", "weather", CALL["input"])
    assert (reply.choices[0].message.content, reply.usage.completion_tokens) == ("Looking.", 5)


async def test_usage_that_the_client_did_not_ask_for_is_recorded_and_not_streamed(claude, anthropic):
    answer = await claude.send([user("hi")], model="claude", stream=True)

    assert {len(chunk["choices"]) for chunk in chunks_of(answer)} == {1}
    assert answer.raw.endswith(b"data: [DONE]\n\n")
    assert await claude.sql("SELECT prompt_tokens FROM snapshots") == [(anthropic.usages[0]["input_tokens"],)]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("status", [400, 401, 403, 404, 413, 429, 500, 529])
async def test_an_error_keeps_its_status_and_retry_after_and_is_not_retried(claude, anthropic, status, streamed):
    anthropic.script.append(refusal(status, "some_error", "No, sk-held-secret.", {"retry-after": "17"}))
    answer = await claude.send([user("hi")], model="claude", stream=streamed)

    assert (answer.status, answer.headers["retry-after"], len(anthropic.requests)) == (status, "17", 1)
    assert answer.body["error"].keys() == {"message", "type", "param", "code"}
    assert (answer.problem, answer.body["error"]["code"]) == ("No, (key).", "some_error")


async def test_an_overflow_teaches_the_window_and_the_request_is_cut_to_it(claude, anthropic):
    anthropic.script.append(refusal(400, "invalid_request_error", "prompt is too long: 5200 tokens > 3000 maximum"))
    answer = await claude.send([*chatter(40), user("And now?")], model="claude")

    assert (answer.status, (await claude.snapshot(answer))["window"]) == (200, 3000)
    assert len(anthropic.last.raw) < len(anthropic.requests[0].raw) / 2


@pytest.mark.parametrize("ending", [[], [sse("error", error={"type": "overloaded_error", "message": "Overloaded"})]])
async def test_a_stream_that_fails_midway_is_an_error_and_no_turn(claude, anthropic, ending):
    anthropic.script.append(lambda request: stream(request, *OPENING, *ending))
    async with claude.client() as client:
        with pytest.raises(openai.APIError, match="Overloaded" if ending else "broke off"):
            async for chunk in await client.chat.completions.create(model="claude", messages=[user("a")], stream=True):
                assert chunk.choices[0].finish_reason is None

    await claude.send([user("b")], model="claude")
    assert anthropic.last.messages == [{"role": "user", "content": [text("b")]}]


def hanging(state, *opening):
    async def handler(request):
        try:
            if opening:
                await stream(request, *opening)
            state.append("waiting")
            await asyncio.sleep(60)
        finally:
            state.append("dropped")

    return handler


@pytest.mark.parametrize(("streamed", "opening"), [(False, []), (True, []), (True, OPENING[:1]), (True, OPENING)])
async def test_a_client_that_leaves_stops_the_provider(claude, anthropic, streamed, opening):
    anthropic.script.append(hanging(state := [], *opening))
    request = asyncio.create_task(claude.send([user("hi")], model="claude", stream=streamed))
    await eventually(lambda: state, 60)
    request.cancel()

    await eventually(lambda: state == ["waiting", "dropped"], 5)


@pytest.mark.parametrize(("opening", "status"), [([], 504), (OPENING[:1], 504), (OPENING, 200)])
async def test_a_silent_provider_times_out(serve, upstream, anthropic, opening, status):
    gateway = await serve({"upstream": {"base_url": upstream.url, "timeout": 1}, "models": {"c": anthropic.entry()}})
    anthropic.script.append(hanging([], *opening))
    answer = await gateway.send([user("hi")], model="c", stream=bool(opening))

    assert answer.status == status
    assert b"upstream_timeout" in answer.raw


async def test_a_provider_that_is_down_or_answers_nonsense_is_a_502(serve, anthropic):
    down = anthropic.entry(base_url=f"http://127.0.0.1:{free_port()}")
    gateway = await serve({"models": {"down": down, "odd": anthropic.entry()}})
    anthropic.script.append(web.Response(text="<html>"))

    answer = await gateway.send([user("hi")], model="down")
    assert (answer.status, answer.body["error"]["code"]) == (502, "upstream_unreachable")
    assert (await gateway.send([user("hi")], model="odd")).status == 502


async def test_a_summariser_is_called_through_the_same_table(serve, anthropic):
    summary = {"method": "model", "model": "cheap"}
    gateway = await serve(
        {"models": {"cheap": anthropic.entry("anthropic/claude-haiku-4-5")}}, budget=2000, summary=summary
    )
    anthropic.script += [[text("{}")]] * 9
    await gateway.chat([*chatter(30), user("And now?")])

    calls = await eventually(lambda: gateway.sql("SELECT model, completion_tokens FROM model_calls"), 60)
    assert (calls[0], anthropic.last.body["model"]) == (("cheap", 5), "claude-haiku-4-5")


async def test_embeddings_and_reranking_are_translated(serve, upstream, anthropic):
    embedded = {"data": [{"object": "embedding", "index": 0, "embedding": [0.5, -2.0]}], "usage": {"total_tokens": 1}}
    upstream.paths["/embeddings"] = embedded | {"object": "list", "model": "voyage-3"}
    upstream.paths["/v1/rerank"] = upstream.paths["/v2/rerank"] = {
        "id": "r",
        "results": [{"index": 1, "relevance_score": 0.9}],
        "meta": {},
    }
    models = {"embed": anthropic.entry("voyage/voyage-3"), "rank": anthropic.entry("cohere/rerank-v3.5")}
    gateway = await serve({"models": models})

    packed = await gateway.request(
        "POST", "/v1/embeddings", json={"model": "embed", "input": "a", "encoding_format": "base64"}
    )
    plain = await gateway.request("POST", "/v1/embeddings", json={"model": "embed", "input": ["a"]})
    ranked = await gateway.request("POST", "/v1/rerank", json={"model": "rank", "query": "b", "documents": ["a", "b"]})

    assert (packed.body["data"][0]["embedding"], plain.body["data"][0]["embedding"]) == ("AAAAPwAAAMA=", [0.5, -2.0])
    assert ranked.status == 200, ranked.raw
    assert [(row["index"], row["relevance_score"]) for row in ranked.body["results"]] == [(1, 0.9)]
    assert [received.body["model"] for received in upstream.others] == ["voyage-3", "voyage-3", "rerank-v3.5"]
    assert (await gateway.request("POST", "/v1/moderations", json={"model": "embed", "input": "a"})).status == 404


async def test_the_library_reads_no_dotenv_and_prints_no_prompt(unstarted, anthropic, tmp_path):
    (tmp_path / ".env").write_text("LEAKED=1\n")
    script = """
import asyncio, os, sys
from gateway.config.source import Source
from gateway.config.loader import load
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.target import target_for
import gateway.server.app, pathlib

def loopback_only(event, details):
    if event == "socket.getaddrinfo" and details[0] != "127.0.0.1":
        print("looked up", details[0])
        raise OSError("only loopback")

async def main():
    upstreams, target = Upstreams(), target_for(load(Source(pathlib.Path("config.yaml"))).settings, "claude")
    print("litellm" in sys.modules)
    body = {"messages": [{"role": "user", "content": "secret"}]}
    for _ in range(2):
        try:
            await upstreams.call(target, "chat/completions", body, {}, 90)
        except CallFailed as failure:
            print(failure.status)
    await upstreams.close()
    print("LEAKED" in os.environ)

sys.addaudithook(loopback_only)
asyncio.run(main())
"""
    unstarted({"models": {"claude": anthropic.entry()}})
    anthropic.script += [[text("secret")], refusal(400, "invalid_request_error", "secret")]
    environment, pipe = {"PYTHONPATH": str(ROOT), "LITELLM_LOG": "DEBUG"}, asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, cwd=tmp_path, env=environment, stdout=pipe, stderr=pipe
    )

    assert await process.communicate() == (b"False\n400\nFalse\n", b"")
