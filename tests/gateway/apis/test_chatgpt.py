"""Codex with a ChatGPT login, whose backend has rules of its own."""

import asyncio

import pytest
from aiohttp import web

from gateway.config.providers import Providers
from gateway.core.api_errors import APIError
from gateway.upstreams.headers import headers_for
from gateway.upstreams.target import target_for
from tests.providers import Call
from tests.talk import chatter, noise, user


async def test_a_tool_loop_is_cut_without_a_field_that_the_backend_refuses(serve, chatgpt):
    top = {"upstream": {"base_url": chatgpt.url}, "models": {"gpt-5.6": {"cache_marks": True}}}
    gateway, history = await serve(top, budget=4000, request={"max_tokens": 500}), [*chatter(60), user("Go on.")]
    chatgpt.model = lambda prompt: [Call()]
    for step in range(8):
        answer = await chatgpt.chat(gateway, history, headers=chatgpt.login, tools=chatgpt.tools)
        history += [*chatgpt.said(), *chatgpt.results(noise(step, 200))]
    snapshot = await gateway.snapshot(answer)
    assert (chatgpt.refusals, snapshot["outcome"], answer.headers["content-type"]) == ([], "ok", "text/event-stream")
    assert chatgpt.size <= 4000 and snapshot["sent"] == chatgpt.last.body


@pytest.mark.parametrize("label", [b"", b"content-type: application/octet-stream\r\n"])
async def test_a_stream_that_is_not_labelled_as_one_is_relayed_as_it_comes(serve, responses, label):
    *events, last = responses.events(responses.reply(responses.request([]), ["Hello."], 0))
    gateway, seen = await serve(), asyncio.Event()

    async def unlabelled(request):
        request.transport.write(b"HTTP/1.1 200 OK\r\n%bconnection: close\r\n\r\n%b" % (label, b"".join(events)))
        await seen.wait()
        request.transport.write(last)
        request.transport.close()
        return web.Response()

    responses.script.append(unlabelled)
    body = responses.request("Hello.", stream=True)
    async with asyncio.timeout(15), gateway.http.post(gateway.url + responses.path, json=body) as answer:
        start = await answer.content.readany()
        seen.set()
        assert start + await answer.read() == b"".join([*events, last])
    assert (await gateway.snapshot(answer))["outcome"] == "ok"


async def test_a_whole_reply_that_is_not_labelled_is_still_read_whole(serve, responses):
    whole = web.json_response(responses.reply(responses.request([]), ["Hello."], 0), content_type="text/plain")
    responses.script.append(whole)
    answer = await responses.chat(gateway := await serve(), "Hello.", stream=True)
    assert (answer.raw, (await gateway.snapshot(answer))["outcome"]) == (whole.body, "ok")


def test_a_chatgpt_login_is_not_sent_to_the_platform_api():
    with pytest.raises(APIError) as refused:
        headers_for(target_for(Providers(), "gpt-5.6"), {"chatgpt-account-id": "a"}, "responses")
    assert "--upstream https://chatgpt.com/backend-api/codex" in refused.value.message
