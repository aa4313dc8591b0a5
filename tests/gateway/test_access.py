import pytest

from tests.talk import user

PAGE = "https://chat.example.com"


async def test_a_gateway_key_is_needed_everywhere_and_goes_nowhere(serve, upstream):
    gateway = await serve({"keys": {"team": "key-a"}, "upstream": {"base_url": upstream.url, "api_key": "sk-held"}})
    for key in (None, "key-", "key-ab", "钥匙"):
        for method, path in [("POST", "/v1/chat/completions"), ("GET", "/v1/models"), ("GET", "/context/pins")]:
            assert (await gateway.request(method, path, key=key)).status == 401
    assert (upstream.chats, upstream.others) == ([], [])
    sent = await gateway.chat([user("hi")], key=None, headers={"api-key": "key-a"})
    assert (sent.headers["authorization"], "key-a" in str(sent.headers)) == ("Bearer sk-held", False)
    assert (await gateway.snapshot(sent))["tenant"] == "team"


@pytest.mark.parametrize("origin", [PAGE, "null", "http://localhost:3000"])
async def test_a_web_page_is_refused(serve, upstream, origin):
    answer = await (await serve()).send([user("hi")], headers={"origin": origin})
    assert (answer.status, "server.allowed_origins" in answer.problem, upstream.chats) == (403, True, [])


async def test_an_allowed_page_passes_its_preflight_and_can_read_the_reply(serve):
    gateway = await serve({"server": {"allowed_origins": [PAGE + "/"]}})
    asks = {"origin": PAGE, "access-control-request-method": "POST", "access-control-request-headers": "x-session-id"}
    preflight = await gateway.request("OPTIONS", "/v1/chat/completions", key=None, headers=asks)
    assert (preflight.status, preflight.headers["access-control-allow-headers"]) == (204, "x-session-id")
    answer = await gateway.send([user("hi")], headers={"origin": PAGE})
    assert (answer.status, answer.headers["access-control-allow-origin"]) == (200, PAGE)
    assert (await gateway.send([user("hi")], headers={"origin": PAGE + ".evil.example"})).status == 403


async def test_on_loopback_only_known_host_names_are_served(serve):
    gateway = await serve({"server": {"allowed_hosts": "gateway.internal"}})
    hosts = {
        "localhost:1": 200,
        "[::1]:1": 200,
        "Gateway.Internal:80": 200,
        "rebound.example": 403,
        "127.0.0.1.example:1": 403,
    }
    assert {host: (await gateway.send([user("hi")], headers={"host": host})).status for host in hosts} == hosts
