import asyncio
import gzip
import io
import json
import random

import pytest
from yarl import URL

from gateway.core import bodies as body
from tests.rig import eventually
from tests.talk import chatter, user

MANY = b'{"model":"m","messages":[{"role":"user","content":"x"}],"metadata":[' + b"{}," * 1_000_000 + b"{}]}"


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/context/preview", "/v1/embeddings"])
@pytest.mark.parametrize("packing", ["gzip", "utf-16"])
async def test_a_body_of_too_many_values_is_refused(serve, upstream, path, packing):
    gateway = await serve({"models": {"other": {"name": "renamed"}}})
    data = gzip.compress(MANY) if packing == "gzip" else MANY.decode().replace("x", "\u2122").encode("utf-16-le")
    answer = await gateway.request(
        "POST", path, data=io.BytesIO(data), headers={"content-encoding": "gzip"} if packing == "gzip" else {}
    )
    assert (answer.status, answer.body["error"]["code"], upstream.chats) == (413, "too_many_values", [])


def values(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else max(len(inner), 1) + sum(map(values, inner))


def test_commas_and_brackets_within_strings_are_no_values(monkeypatch):
    rng = random.Random(0)
    monkeypatch.setattr(body, "_PIECE", 7)
    for _ in range(300):
        texts = ["".join(rng.choices('\\\\",[{a', k=rng.randrange(12))) for _ in range(6)]
        value = {texts[0]: texts[1:3], "b": [{texts[3]: texts[4]}, [], texts[5]]}
        assert body._outside_strings(json.dumps(value).encode()) == values(value)


async def test_values_cannot_pile_up_over_the_requests_of_a_session(serve):
    gateway, history, statuses = await serve(), [], []
    for _ in range(3):
        history += [user("a") | {"odd": [0] * 400_000}]
        data, headers = json.dumps({"messages": history}).encode(), {"x-session-id": "s", "x-context-history": "client"}
        answer = await gateway.request("POST", "/v1/chat/completions", data=io.BytesIO(data), headers=headers)
        statuses.append(answer.status)
    assert statuses == [200, 200, 413]


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/embeddings", "/context/pins"])
async def test_an_upload_that_stalls_is_ended_and_frees_its_slot(serve, path):
    gateway = await serve({"server": {"upload_timeout": "50ms"}})
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(gateway.url).port)
    writer.write(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nX-Session-Id: s\r\nContent-Length: 99\r\n\r\n{{".encode())
    assert b"408" in await reader.readline()
    await eventually(lambda: not gateway.runtime.open_requests)
    writer.close()


async def test_a_repeated_header_goes_on_whole_unless_it_says_who_is_asking(serve, upstream):
    gateway = await serve()

    async def post(*headers):
        request = {"model": "gpt-4o", "messages": [user("a")]}
        async with gateway.http.post(
            f"{gateway.url}/v1/chat/completions", json=request, headers=list(headers)
        ) as answer:
            return answer.status

    assert await post(("anthropic-beta", "a"), ("anthropic-beta", "b"), *[("x-session-id", "s")] * 2) == 200
    assert upstream.last.headers["anthropic-beta"] == "a, b"
    for name in ("x-session-id", "x-user-id", "authorization"):
        assert await post((name, "a"), (name, "b")) == 400


@pytest.mark.parametrize(
    ("path", "forwarded"),
    [
        ("/v1/v1/chat/completions", "/v1/chat/completions"),
        ("/v1//chat/completions/", "/v1/chat/completions"),
        (
            "/v1/openai/deployments/big/chat/completions?api-version=1",
            "/v1/openai/deployments/big/chat/completions?api-version=1",
        ),
        ("/v1/engines/x/chat/completions", "/v1/engines/x/chat/completions"),
    ],
)
async def test_a_chat_under_any_path_is_managed(serve, upstream, path, forwarded):
    gateway, history = await serve(budget=1000), [*chatter(30), user("a")]
    answer = await gateway.request("POST", path, json={"messages": history})
    assert (answer.status, upstream.last.path, len(upstream.last.messages) < 30) == (200, forwarded, True)
    assert (await gateway.snapshot(answer))["model"] == ("big" if "big" in path else "")
