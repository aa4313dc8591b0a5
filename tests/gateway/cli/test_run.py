"""`ctxmode run` as a process of its own, around small programs. Every address that they could call is on loopback."""

import asyncio
import json
import os
import signal
import sys
from asyncio.subprocess import PIPE

import aiohttp
import pytest

from tests.providers import Messages
from tests.rig import CTXMODE, ROOT, Upstream, run_cli

PRELUDE = """
import json, os, signal, sys, urllib.request

def post(url, key, **body):
    headers = {"authorization": f"Bearer {key}", "x-session-id": os.environ.get("SESSION", "s")}
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))

def chat(text, key="key-a"):
    said = [{"role": "user", "content": text}]
    return post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", key, model="gpt-4o", messages=said)
"""


@pytest.fixture
async def start(tmp_path, upstream):
    started = []

    async def start(program, *options, command=None, **variables):
        environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)}
        environment |= {"OPENAI_BASE_URL": upstream.url, "ANTHROPIC_BASE_URL": upstream.url} | variables
        words = (*CTXMODE, "run", *options, "--", *(command or (sys.executable, "-uc", PRELUDE + program)))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), PIPE)
        started.append(
            await asyncio.create_subprocess_exec(*words, cwd=tmp_path, env=environment, process_group=0, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


async def ended(process, typed=b""):
    out, err = await asyncio.wait_for(process.communicate(typed), 60)
    return process.returncode, out.decode(), err.decode()


async def ctxmode(tmp_path, *words):
    (elsewhere := tmp_path / "elsewhere").mkdir(exist_ok=True)
    return await run_cli(*words, cwd=elsewhere, env={"HOME": str(tmp_path), "XDG_DATA_HOME": ""})


async def test_the_command_has_its_input_output_and_status_and_the_log_is_found_from_any_folder(
    start, upstream, tmp_path
):
    (tmp_path / "config.yaml").write_text("a_project: has its own")
    process = await start("chat(input()); print('out'); print('err', file=sys.stderr); sys.exit(7)")
    status, out, err = await ended(process, b"My order is A2001.\n")
    own, last = err.splitlines()
    assert (status, out, own) == (7, "out\n", "err")
    assert last.startswith("ctxmode: 1 request sent") and last.endswith("saved $0.00 at API prices.")
    assert upstream.last.headers["authorization"] == "Bearer key-a"
    assert "A2001" in (await ctxmode(tmp_path, "why", "A2001")).out
    assert "ctxmode serve" in (await ctxmode(tmp_path, "inspector")).err


async def test_each_key_goes_to_its_own_provider_and_a_held_key_to_neither(start, upstream, tmp_path):
    program = """
chat("Hello.", "openai-key")
post(os.environ["OPENAI_BASE_URL"] + "/embeddings", "openai-key", model="e", input="Hello.")
for path in ("/v1/messages", "/messages"):
    said = [{"role": "user", "content": "Hello."}]
    post(os.environ["ANTHROPIC_BASE_URL"] + path, "anthropic-key", model="claude", max_tokens=9, messages=said)
post(os.environ["ANTHROPIC_BASE_URL"] + "/context/pins", "anthropic-key", text="Be brief.")
"""
    async with Upstream().running() as second, Upstream().running() as configured:
        api = Messages(second)
        config = {"upstream": {"base_url": configured.url, "api_key": "held"}, "keys": {"team": "gateway-key"}}
        (tmp_path / "given.yaml").write_text(json.dumps(config))
        process = await start(program, "-c", "given.yaml", ANTHROPIC_BASE_URL=second.url.removesuffix("/v1"))
        assert (await ended(process))[0] == 0
    keys = [{r.headers["authorization"] for r in [*one.chats, *one.others]} for one in (upstream, second, configured)]
    assert keys == [{"Bearer openai-key"}, {"Bearer anthropic-key"}, set()]
    assert len(api.requests) == 2 and upstream.others[-1].path == "/v1/embeddings"


async def test_a_pin_does_not_send_the_key_to_the_configs_upstream(start, tmp_path):
    async with Upstream().running() as configured:
        (tmp_path / "given.yaml").write_text(json.dumps({"upstream": {"base_url": configured.url}}))
        program = "post(os.environ['OPENAI_BASE_URL'][:-3] + '/context/pins', 'key-a', text='Be brief.')"
        assert ((await ended(await start(program, "-c", "given.yaml")))[0], configured.others) == (0, [])


async def test_a_session_outlives_its_credential_and_its_run(start, upstream):
    await ended(await start("chat('My name is Mei.', 'first')"))
    _, _, err = await ended(await start("chat('Who am I?', 'refreshed')"))
    assert "My name is Mei." in upstream.last.text and "1 request sent" in err


async def test_several_run_at_once_and_each_counts_its_own_requests(start):
    program = "print(os.environ['OPENAI_BASE_URL']); [chat('Hello.') for _ in range(int(input()))]"
    runs = await asyncio.gather(start(program, SESSION="a"), start(program, SESSION="b"))
    assert len({await run.stdout.readline() for run in runs}) == 2
    first, second = await asyncio.gather(ended(runs[0], b"2\n"), ended(runs[1], b"3\n"))
    assert "2 requests sent" in first[2] and "3 requests sent" in second[2]


async def test_another_program_cannot_use_the_gateway_and_the_inspector_opens(start, upstream, tmp_path):
    process = await start("print(os.environ['OPENAI_BASE_URL']); input()")
    root = (await process.stdout.readline()).decode().rsplit("/", 2)[0]
    link = (await ctxmode(tmp_path, "inspector")).out
    async with aiohttp.ClientSession(root) as http:
        asked = [http.get(path) for path in ("/v1/models", "/context/pins", "/guess/v1/models", "/inspector")]
        assert [(await request).status for request in asked] == [403, 403, 404, 200]
    assert link.startswith(f"{root}/inspector#") and not upstream.others
    assert (await ended(process, b"\n"))[
        2
    ] == "ctxmode: no request to a model was answered. If one was made, `ctxmode logs` says why.\n"


async def test_ctrl_c_is_the_commands_and_the_gateway_goes_on(start, upstream):
    program = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
chat("Before.")
print("ready")
signal.sigwait([signal.SIGINT])
chat("After.")
"""
    process = await start(program)
    await process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert (await ended(process))[0] == 0 and "After." in upstream.last.text


@pytest.mark.parametrize(
    ("send", "number", "status"), [(os.killpg, signal.SIGINT, -signal.SIGINT), (os.kill, signal.SIGTERM, 143)]
)
async def test_a_signal_that_ends_the_command_ends_the_run(start, send, number, status):
    process = await start("import time; print('ready'); time.sleep(600)")
    await process.stdout.readline()
    send(process.pid, number)
    found, _, err = await ended(process)
    assert found == status and err.splitlines()[-1].startswith("ctxmode: no request")


async def test_a_command_that_does_not_exist_is_one_line(start):
    status, out, err = await ended(await start("", command=["no-such-command"]))
    assert (status, out, err) == (127, "", "cannot run no-such-command: No such file or directory.\n")


async def test_a_store_that_cannot_be_opened_is_reported_before_the_command_starts(start, tmp_path):
    (tmp_path / "broken.db").write_text("This is not a database. " * 20)
    status, out, err = await ended(await start("print('started')", "--store", "broken.db"))
    assert (status, out) == (1, "") and "cannot open the store" in err
