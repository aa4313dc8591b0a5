import asyncio
import json
import re
import socket
import sys
import tomllib
from asyncio.subprocess import PIPE

import aiohttp
import pytest

from tests.rig import CTXMODE, ROOT, error, eventually, run_cli
from tests.talk import chatter, turn, user

HOSTILE = "\x1b]0;title\x07\x1b[2J[bold red]x[/] \x9b31m \u202e \ud83d"


async def started(*words, cwd, env=None):
    return await asyncio.create_subprocess_exec(*CTXMODE, *map(str, words), cwd=cwd, env=env, stdout=PIPE)


async def line_with(process, text):
    async with asyncio.timeout(60):
        while text not in (line := (await process.stdout.readline()).decode()):
            assert line, f"it ended without printing {text!r}"
    return line


@pytest.mark.parametrize("words", [["logs"], ["logs", "--sample", "1"], ["show"], ["stats"]])
async def test_reading_the_log_loads_neither_the_planner_nor_the_server(serve, words):
    gateway = await serve()
    await gateway.chat([user("Hello")])
    command = (sys.executable, "-X", "importtime", "-m", "gateway", *words, "--config", gateway.config)
    process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=PIPE, stderr=PIPE)
    out, err = await process.communicate()
    loaded = {line.rpartition("|")[2].strip() for line in err.decode().splitlines()}
    assert b"test" in out and "sqlalchemy" in loaded
    assert not loaded & {"numpy", "starlette", "aiohttp", "alembic", "rich.console", "policies.schema.policy"}


async def test_logs_sessions_and_show_are_useful_bare(serve, upstream):
    gateway = await serve(budget=1000)
    upstream.script.append(error(500, "it broke"))
    await gateway.send([user("hi")], session="first")
    sent = await gateway.chat(
        [*turn("My order number is A2001."), *chatter(20), user("now")], session="夜班", user="ada"
    )
    id = sent.answer.headers["x-context-snapshot"]
    logs, one, sessions, shown, as_json = await asyncio.gather(
        gateway.cli("logs"),
        gateway.cli("logs", "--session", "first", "--json"),
        gateway.cli("sessions"),
        gateway.cli("show"),
        gateway.cli("show", id[:8], "--json"),
    )
    assert re.search(rf"first .* error 500\n.*{id}  夜班 .* ok, cut\n$", logs)
    assert json.loads(one)["status"] == 500
    assert re.search(r"夜班 +ada .*\n.*first", sessions)
    for expected in (id, "chosen by the default policy", "dropped: left the window when", "A2001", "Reply"):
        assert expected in shown
    assert json.loads(as_json)["sent"] == sent.body


async def test_stored_text_reaches_the_terminal_as_text(serve):
    gateway = await serve()
    gateway.upstream.reply = HOSTILE
    await gateway.chat([user(HOSTILE)], session="[red]s")
    *printed, as_json = await asyncio.gather(
        *(gateway.cli(*words) for words in [("show",), ("show", "--full"), ("logs",), ("show", "--json")])
    )
    assert not any(re.search("[\x1b\x07\x9b\u202e]", text) for text in (*printed, as_json))
    assert ("[bold red]x[/]" in printed[0], "[red]s" in printed[2]) == (True, True)
    assert json.loads(as_json)["reply"]["content"] == HOSTILE


async def test_follow_prints_each_new_request_once(serve):
    gateway = await serve()
    await gateway.chat([user("a")], session="one")
    process = await started("logs", "--follow", "--json", "--config", gateway.config, cwd=ROOT)
    try:
        seen = [json.loads(await line_with(process, "{"))["session_id"]]
        for session in ("two", "three"):
            await gateway.chat([user("a")], session=session)
            seen.append(json.loads(await line_with(process, "{"))["session_id"])
    finally:
        process.terminate()
        await process.communicate()
    assert seen == ["one", "two", "three"]


async def test_the_log_can_be_read_without_the_servers_variables(serve):
    gateway = await serve()
    await gateway.chat([user("a")], session="night-shift")
    gateway.config.write_text(gateway.config.read_text() + "keys:\n  team: ${NOT_SET_ANYWHERE}\n")
    assert "night-shift" in await gateway.cli("sessions")


async def test_a_mistake_is_one_line_with_its_remedy(tmp_path):
    (tmp_path / "bad.yaml").write_text("policies:\n  chat: {windw: {}}\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        serve = ("serve", "--upstream", "http://127.0.0.1:1/v1", "--port", taken.getsockname()[1])
        cases = {
            ("logs",): "`ctxmode serve` makes it",
            ("check",): "`ctxmode init`",
            ("check", "--config", "bad.yaml"): 'bad.yaml:2: policies.chat: unknown key "windw"',
            ("serve", "--upstream", "localhost"): "must be an http:// or https:// address",
            serve: "Choose another with --host or --port",
        }
        ran = await asyncio.gather(*(run_cli(*words, cwd=tmp_path) for words in cases))
    for result, expected in zip(ran, cases.values(), strict=True):
        assert (result.status, result.err.count("\n"), expected in result.err) == (1, 1, True), result


async def test_init_writes_the_example_which_passes_check_and_is_never_overwritten(tmp_path):
    assert (await run_cli("init", cwd=tmp_path)).status == 0
    assert (tmp_path / "config.yaml").read_bytes() == (ROOT / "config.example.yaml").read_bytes()
    checked, again = await asyncio.gather(run_cli("check", "--strict", cwd=tmp_path), run_cli("init", cwd=tmp_path))
    assert (checked.status, "chat (default)" in checked.out, again.status) == (0, True, 1)


async def test_serve_needs_no_config_file(tmp_path, upstream):
    env = {"XDG_DATA_HOME": str(tmp_path), "HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    process = await started("serve", "--upstream", upstream.url, "--port", 0, cwd=tmp_path, env=env)
    try:
        url = (await line_with(process, "Point your client at")).split()[-1]
        body = {"model": "gpt-4o", "messages": [user("hi")]}
        async with aiohttp.request("POST", f"{url}/chat/completions", json=body) as response:
            assert (response.status, response.headers["x-context-policy"]) == (200, "hybrid")
        assert url.startswith("http://127.0.0.1:")
        await eventually(lambda: list(tmp_path.rglob("ctxmode.db")))
    finally:
        process.terminate()
        await process.communicate()


async def test_the_demo_shows_the_difference_and_stays_up_for_a_curl():
    process = await started("demo", "--port", 0, cwd=ROOT)
    try:
        await line_with(process, "stand-in model")
        await line_with(process, "remembered")
        window, hybrid = [(await line_with(process, name)).split()[-3:] for name in ("window", "hybrid")]
        assert (window[0], hybrid[0]) == ("0", hybrid[2])
        url = (await line_with(process, "curl")).split()[1]
        for text in ("My dog is called Biscuit.", "What is my dog called?"):
            body = {"model": "stand-in", "messages": [user(text)]}
            async with aiohttp.request("POST", url, json=body, headers={"x-session-id": "mine"}) as response:
                reply = (await response.json())["choices"][0]["message"]["content"]
        assert reply == '[stand-in model] I was sent: "My dog is called Biscuit."'
    finally:
        process.terminate()
        await process.communicate()


async def test_version_prints_the_packages_own(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (await run_cli("--version", cwd=tmp_path)).out == f"ctxmode {project['version']}\n"


async def test_serve_takes_a_budget_for_every_policy(unstarted):
    async with unstarted().as_process("--budget", "2k") as gateway:
        answer = await gateway.chat([user("Hello")], headers={"x-context-policy": "agent"})
        assert (await gateway.snapshot(answer))["budget"] == 2000
