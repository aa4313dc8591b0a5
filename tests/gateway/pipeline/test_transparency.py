import gzip
import json

import openai
import pytest
from aiohttp import web

from tests.rig import DONE, completion, error, event, stream
from tests.talk import chatter, system, turn, user


async def test_the_official_client_gets_its_reply_and_the_gateways_headers(serve):
    gateway = await serve()
    async with gateway.client() as client:
        raw = await client.chat.completions.with_raw_response.create(
            model="gpt-4o", messages=[user("Hello, how are you?")]
        )
    assert raw.parse().choices[0].message.content == "OK."
    assert raw.headers["x-context-policy"] == "test"
    assert raw.headers["x-context-tokens-received"] == raw.headers["x-context-tokens-sent"] == "13"


async def test_a_request_that_fits_goes_upstream_as_its_own_bytes(serve, upstream):
    gateway = await serve()
    data = b'{ "messages":[{"content":"hi" , "role":"user"}],\n"model":"gpt-4o", "x": 1.50e0 }'
    await gateway.request("POST", "/v1/chat/completions?api-version=2", data=data)
    assert (upstream.last.raw, upstream.last.path) == (data, "/v1/chat/completions?api-version=2")


async def test_unknown_fields_big_integers_and_half_emoji_survive_a_rewrite(serve):
    gateway = await serve(budget=1000)
    last = {**user("and \ud83d\x00?"), "vendor": {"deep": [{"n": 2**80}]}}
    sent = await gateway.chat([*chatter(30), last], seed=2**70, odd="\udc00")
    assert len(sent.messages) < 20
    assert (sent.messages[-1], sent.body["seed"], sent.body["odd"]) == (last, 2**70, "\udc00")
    assert (await gateway.snapshot(sent))["sent"] == sent.body


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_upstream_error_comes_back_as_it_was(serve, upstream, streamed):
    gateway = await serve()
    upstream.script.append(error(429, "slow down", {"retry-after": "3"}, code="rate_limit_exceeded"))
    async with gateway.client() as client:
        with pytest.raises(openai.RateLimitError) as raised:
            await client.chat.completions.create(model="gpt-4o", messages=[user("hi")], stream=streamed)
    assert raised.value.body == {"message": "slow down", "code": "rate_limit_exceeded"}
    assert raised.value.response.headers["retry-after"] == "3"


async def test_a_stream_comes_back_byte_for_byte_with_its_comments(serve, upstream):
    gateway = await serve()
    chunks = [b": ping\r\n\r\n", event({"content": "é\u2028"}), event(finish="stop"), event(usage={}), DONE]
    upstream.script.append(lambda request: stream(request, *chunks))
    assert (await gateway.send([user("hi")], stream=True)).raw == b"".join(chunks)
    assert "stream_options" not in upstream.last.body


async def test_compressed_bodies_are_decoded_in_both_directions(serve, upstream):
    gateway = await serve()
    reply = json.dumps(completion("unzipped")).encode()
    upstream.script.append(web.Response(body=gzip.compress(reply), headers={"content-encoding": "gzip"}))
    data = json.dumps({"model": "gpt-4o", "messages": [user("hi")]}).encode()
    headers = {"content-encoding": "gzip", "x-session-id": "s"}
    answer = await gateway.request("POST", "/v1/chat/completions", data=gzip.compress(data), headers=headers)
    assert (answer.raw, upstream.last.raw) == (reply, data)
    assert "content-encoding" not in {*answer.headers, *map(str.lower, upstream.last.headers)}
    assert (await gateway.chat([user("more")])).messages == [*turn("hi", "unzipped"), user("more")]


async def test_no_cookie_passes_from_one_caller_to_another(serve, upstream):
    gateway = await serve({"upstream": {"base_url": upstream.url.replace("127.0.0.1", "localhost")}})
    upstream.script.append(web.json_response(completion(), headers={"set-cookie": "who=first"}))
    first = await gateway.chat([system(), user("hi")], headers={"cookie": "mine=1"})
    second = await gateway.chat([user("hi")], key="key-b")
    assert not any("cookie" in name.lower() for name in (*first.headers, *first.answer.headers, *second.headers))


async def test_a_redirect_is_handed_back_and_not_followed(serve, upstream):
    gateway = await serve()
    upstream.script.append(web.Response(status=307, headers={"location": f"{upstream.url}/elsewhere"}))
    body = {"model": "gpt-4o", "messages": [user("hi")]}
    answer = await gateway.request("POST", "/v1/chat/completions", json=body, allow_redirects=False)
    assert answer.status == 307
    assert "/v1/elsewhere" not in [other.path for other in upstream.others]


async def test_the_name_and_address_of_a_chat_uis_user_do_not_reach_the_provider(serve):
    headers = {"x-openwebui-user-name": "Quill", "x-openwebui-user-email": "quill@example.com"}
    assert "quill" not in str((await (await serve()).chat([user("hi")], headers=headers)).headers).lower()
