"""Where requests go, and which headers and keys go with them."""

import gzip
import json

import aiohttp
import pytest

from gateway.api.models import model_list
from gateway.config.loader import load
from gateway.config.source import Source
from tests.rig import Upstream, error, free_port
from tests.talk import user

HEADERS = {
    "openai-organization": "org-1",
    "x-vendor-token": "for-upstream",
    "cookie": "a=1",
    "x-user-id": "ann",
    "x-context-history": "client",
    "x-opencode-session": "ses_1",
}


@pytest.fixture
async def other():
    async with Upstream().running() as running:
        yield running


def passed(received):
    return received.headers.get("authorization"), {name for name in HEADERS if name in received.headers}


async def listed(gateway, **options):
    answer = await gateway.request("GET", "/v1/models", **options)
    assert answer.status == 200
    return [row["id"] for row in answer.body["data"]]


async def test_the_callers_key_goes_to_upstream_with_all_but_the_gateways_own_headers(serve):
    sent = await (await serve()).chat([user("hi")], headers=HEADERS)
    assert passed(sent) == ("Bearer key-a", {"openai-organization", "x-vendor-token", "x-opencode-session"})


@pytest.mark.parametrize("held", ["sk-held", None])
async def test_a_gateway_key_goes_nowhere(serve, upstream, held):
    gateway = await serve({"upstream": {"base_url": upstream.url, "api_key": held}, "keys": {"team": "key-a"}})
    sent = await gateway.chat([user("hi")], headers=HEADERS | {"x-api-key": "key-a"})

    assert passed(sent) == (held and "Bearer sk-held", {"x-vendor-token", "x-opencode-session"})
    assert not any("key-a" in str(received.headers) for received in [sent, *upstream.others])


@pytest.mark.parametrize("own", ["sk-own", None])
async def test_a_model_with_its_own_address_gets_its_own_key_or_none(serve, upstream, other, own):
    models = {"local-*": {"base_url": other.url, "api_key": own}, "local-big": {"name": "gpt-4.1"}}
    gateway = await serve({"upstream": {"base_url": upstream.url, "api_key": "sk-held"}, "models": models})
    await gateway.send([user("hi")], model="local-small", headers=HEADERS)

    assert other.last.body["model"] == "local-small"
    for received in [other.last, *other.others]:
        assert passed(received) == (own and "Bearer sk-own", {"x-opencode-session"})
    assert (await gateway.chat([user("hi")], model="local-big")).body["model"] == "gpt-4.1"


async def test_with_a_held_key_only_stateless_and_listed_paths_are_relayed(serve, upstream):
    gateway = await serve({"upstream": {"base_url": upstream.url, "api_key": "sk-held", "relay": ["/v1/batches*"]}})
    expected = {
        "POST embeddings": 200,
        "GET models": 200,
        "GET batches/b1": 200,
        "GET files": 403,
        "POST conversations": 403,
        "GET chat/completions/c1": 403,
        "DELETE models/ft:1": 403,
        "GET models/..;/files": 400,
    }
    statuses = {call: (await gateway.request(*call.replace(" ", " /v1/").split())).status for call in expected}

    assert statuses == expected
    assert [received.path for received in upstream.others] == ["/v1/embeddings", "/v1/models", "/v1/batches/b1"]


async def test_with_the_callers_own_key_any_path_is_relayed(serve, upstream):
    assert (await (await serve()).request("GET", "/v1/files?limit=2")).status == 200
    assert upstream.others[-1].path == "/v1/files?limit=2"


async def test_other_paths_follow_the_table_however_the_body_is_packed(serve, upstream, other):
    gateway = await serve({"models": {"local": {"base_url": other.url, "name": "real"}}})
    body, form = json.dumps({"model": "local", "input": "private"}).encode(), aiohttp.FormData({"model": "local"})
    form.add_field("file", b"\x00\x01", filename="a.wav")
    await gateway.request("POST", "/v1/embeddings", data=body)
    await gateway.request("POST", "/v1/embeddings", data=gzip.compress(body), headers={"content-encoding": "gzip"})
    await gateway.request("POST", "/v1/audio/transcriptions", data=form)

    assert [received.body["model"] for received in other.others[:2]] == ["real", "real"]
    assert b'name="model"\r\n\r\nreal\r\n' in other.others[2].raw
    assert not upstream.others


async def test_the_list_holds_the_configured_names_and_what_each_upstream_would_be_sent(serve, upstream, other):
    upstream.paths["/v1/models"] = {"data": [{"id": "gpt-4o", "extra": 1}, {"id": "local"}, {"id": "qwen-shadowed"}]}
    other.paths["/v1/models"] = {"data": [{"id": "qwen3:8b"}, {"id": "llama3"}]}
    gateway = await serve({"models": {"local": {"base_url": other.url}, "qwen*": {"base_url": other.url}}})

    assert await listed(gateway) == ["local", "qwen3:8b", "gpt-4o"]
    async with gateway.client() as client:
        assert (await client.models.list()).data[-1].extra == 1
        assert (await client.models.retrieve("local")).id == "local"
    assert [received.headers.get("authorization") for received in other.others] == [None, None]


async def test_a_glob_for_litellm_lists_the_models_in_its_table(serve, anthropic):
    names = await listed(await serve({"models": {"claude-*": anthropic.entry("anthropic/*")}}))

    assert "claude-sonnet-4-5" in names
    assert all(name.startswith("claude-") for name in names)


@pytest.mark.parametrize("trouble", ["refuses", "is down"])
async def test_the_list_does_not_need_the_default_upstream(serve, upstream, other, trouble):
    upstream.paths["/v1/models"] = error(401)
    address = upstream.url if trouble == "refuses" else f"http://127.0.0.1:{free_port()}/v1"
    gateway = await serve({"upstream": {"base_url": address}, "models": {"local": {"base_url": other.url}}})

    assert await listed(gateway) == ["local"]


async def test_a_config_without_an_upstream_asks_none_for_the_list(unstarted):
    class Unreachable:
        async def call(self, target, *_):
            pytest.fail(f"{target.base_url} was asked")

    written = unstarted({"upstream": None, "models": {"claude": {"litellm": "anthropic/claude-sonnet-4-5"}}}).config
    models = await model_list(load(Source(written)), Unreachable(), {})

    assert [row["id"] for row in models["data"]] == ["claude"]
