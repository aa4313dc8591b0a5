import re

from gateway.inspector.link import metrics_token
from tests.rig import run_cli


async def test_a_log_gets_the_token_at_the_first_start_only_and_the_command_prints_it_later(unstarted):
    gateway = unstarted()
    async with gateway.as_process():
        token = re.search(rf"{gateway.url}/inspector#token=(\S+)", gateway.log.read_text())[1]
    async with gateway.as_process():
        assert (await gateway.request("GET", "/admin/stats", key=token)).status == 200
        assert (await gateway.cli("inspector")).strip() == f"{gateway.url}/inspector#token={token}"
    assert token not in gateway.log.read_text()
    assert "ctxmode inspector" in gateway.log.read_text()


async def test_the_log_of_a_gateway_that_others_use_never_gets_the_token(unstarted):
    async with unstarted({"keys": {"team": "key-a"}}).as_process() as gateway:
        assert "token=" not in gateway.log.read_text()


async def test_a_token_from_the_config_is_used_and_never_made_up_when_its_variable_is_unset(serve):
    gateway = await serve()
    gateway.configure({"admin_token": "${MY_ADMIN_TOKEN}", "keys": {"team": "${UNSET_KEY}"}})
    words = ("inspector", "--metrics-token", "--config", gateway.config)
    ran = await run_cli(*words, cwd=gateway.folder, env={"MY_ADMIN_TOKEN": "x" * 20})
    assert ran.out.strip() == metrics_token("x" * 20)
    assert "MY_ADMIN_TOKEN is not set" in await gateway.cli("inspector", status=1)
