"""The snippets of docs/clients.md, as they are written, with only the address changed."""

import asyncio
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.rig import ROOT
from tests.talk import assistant, user

HERE = Path(__file__).parent
INSTALL = "npm install --prefix tests/clients --no-package-lock"


def snippet(heading):
    page = (ROOT / "docs" / "clients.md").read_text(encoding="utf-8")
    return re.search(rf"^## {heading}\n.*?```\w+\n(.*?)```", page, re.DOTALL | re.MULTILINE)[1]


@pytest.mark.parametrize("client", ["Python", "LangChain", "Node"])
async def test_the_snippet_is_remembered_and_streams_its_answer(serve, upstream, client):
    if client == "Node" and not (shutil.which("node") and (HERE / "node_modules" / "openai").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs Node, and `{INSTALL}`")
    gateway, upstream.reply = await serve(), "你好, Mei."
    code = snippet(client).replace("http://127.0.0.1:8000", gateway.url)
    assert gateway.url in code
    command = (shutil.which("node"), "--input-type=module", "-e") if client == "Node" else (sys.executable, "-c")
    environment, pipe = {"OPENAI_API_KEY": "sk-mine", "PYTHONUTF8": "1"}, asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, code, cwd=HERE, env=environment, stdout=pipe, stderr=pipe)
    out, err = await process.communicate()

    assert (process.returncode, out.decode()) == (0, upstream.reply), err.decode()
    assert upstream.last.messages == [user("My name is Mei."), assistant(upstream.reply), user("What is my name?")]
    assert upstream.last.headers["authorization"] == "Bearer sk-mine"
