"""Real agents run a long tool loop through the gateway, before a strict provider. `make agents` installs and runs them.

Each has an empty home, a dummy key and no telemetry. Anything that it sends elsewhere goes to a proxy on loopback.
"""

import asyncio
import base64
import json
import re
import shutil
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pytest

from tests.providers import Call
from tests.rig import CTXMODE, ROOT, free_port
from tests.talk import noise

HERE = Path(__file__).parent
BIN = HERE / "node_modules" / ".bin"
STEPS, SUBSTEPS, DELEGATES_AT, BUDGET = 100, 3, 10, 40_000
TASK, SUBTASK, AGAIN = "Read every module. My ticket is TCK-4471.", "SUBTASK: read the part.", "Read two more."
SUMMARY = "We read the modules for TCK-4471."
NOTES = '{"add": []}'
"""For the gateway's summariser."""
NEVER = 4_000_000_000
"""When a login expires, so that no client tries to refresh it."""


class Client:
    """Says how to run one agent, and plays the model for it."""

    wrapper = ()
    """The words of `ctxmode run`, if that starts it. The client is then set to call the provider itself."""
    token = None
    """Of a login, if it has one instead of a key."""

    def __init__(self, provider, gateway, folder):
        self.provider, self.gateway, self.work = provider, gateway, folder / "work"
        self.home, self.steps, self.until, self.compacting = folder / "home", Counter(), STEPS, False
        for made in (self.work, self.home):
            made.mkdir()
        for n in range(STEPS + 10):
            (self.work / f"m{n}.py").write_text("\n".join(f"# {noise((n, line), 10)}" for line in range(60)))
        (self.work / "part.py").write_text("# Only the helper reads HELPER-ONLY.")
        provider.model = self.answer

    def answer(self, prompt):
        if not has_tools(prompt) and '"add"' in self.provider.text:
            return [NOTES]
        if self.compacting or not has_tools(prompt):
            return self.summary(prompt)
        who = "helper" if self.is_helper(prompt) else "main"
        self.steps[who] += 1
        self.seen = self.provider.text
        if self.steps[who] > (SUBSTEPS if who == "helper" else self.until):
            self.steps[who] -= 1
            return ["Done."]
        if who == "main" and self.steps[who] == DELEGATES_AT:
            return [self.delegate()]
        return [self.read(str(self.work / ("part.py" if who == "helper" else f"m{self.steps[who]}.py")))]

    def summary(self, prompt):
        return [SUMMARY]

    def is_helper(self, prompt):
        return TASK not in self.provider.text and SUBTASK in self.provider.text and SUMMARY not in self.provider.text

    async def start(self, *command, **environment):
        nowhere = self.gateway.upstream.url.removesuffix("/v1")
        environment |= {
            "HOME": str(self.home),
            "PATH": "/usr/local/bin:/usr/bin:/bin:" + node_folder(),
            "DO_NOT_TRACK": "1",
            "PYTHONPATH": str(ROOT),
        }
        environment |= {"HTTPS_PROXY": nowhere, "HTTP_PROXY": nowhere, "NO_PROXY": "127.0.0.1"}
        pipe = asyncio.subprocess.PIPE
        return await asyncio.create_subprocess_exec(
            *map(str, (*self.wrapper, *command)),
            cwd=self.work,
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
        )

    async def run(self, *command, **environment):
        process = await self.start(*command, **environment)
        try:
            async with asyncio.timeout(300):
                out, err = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        assert (process.returncode, self.provider.refusals) == (0, []), (out + err).decode()[-2000:]
        self.last_line = err.decode().strip().rpartition("\n")[2]

    @property
    def base_url(self):
        return self.provider.url if self.wrapper else f"{self.gateway.url}/v1"

    def write(self, name, text):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(text)


def has_tools(prompt):
    return re.search('"tools": \\[{', json.dumps(prompt))


def node_folder():
    return str(Path(shutil.which("node")).parent)


class ClaudeCode(Client):
    def read(self, path):
        return Call("Read", {"file_path": path})

    def delegate(self):
        return Call("Agent", {"description": "Read a part", "prompt": SUBTASK, "run_in_background": False})

    def is_helper(self, prompt):
        return "x-claude-code-agent-id" in self.provider.last.headers

    async def ask(self, text, *, resume=False):
        command = [BIN / "claude", "--print", text, "--allowedTools", "Read,Agent", *["--continue"] * resume]
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1", "DISABLE_AUTOUPDATER": "1"}
        address = {"ANTHROPIC_BASE_URL": self.base_url.removesuffix("/v1")}
        if self.token:
            # The address is in its settings here, and in its environment with a key.
            self.write(".claude/settings.json", json.dumps({"env": address}))
            login = {"accessToken": f"sk-ant-oat01-{self.token}", "expiresAt": 1000 * NEVER, "subscriptionType": "max"}
            self.write(
                ".claude/.credentials.json", json.dumps({"claudeAiOauth": login | {"scopes": ["user:inference"]}})
            )
        await self.run(*command, **quiet, **({} if self.token else address | {"ANTHROPIC_API_KEY": "sk-dummy"}))

    async def compact(self):
        await self.ask("/compact", resume=True)


class Codex(Client):
    """With its default model, whose tools come in an item and whose sub-agents start from a copy of the history."""

    def __init__(self, provider, gateway, folder):
        super().__init__(provider, gateway, folder)
        checked = provider.prompt
        provider.prompt = lambda body, headers: checked(body | {"input": self.uninterrupted(body["input"])}, headers)

    def uninterrupted(self, items):
        """When a sub-agent reports, Codex keeps only the reasoning of the reply in progress. That is not an error."""
        pairs = pairwise([*items, {}])
        return [one for one, after in pairs if (one.get("type"), after.get("type")) != ("reasoning", "agent_message")]

    def read(self, path):
        program = f"text((await tools.exec_command({json.dumps({'cmd': f'cat {path}', 'login': False})})).output)"
        return Call("exec", program, {"namespace": "functions"})

    def delegate(self):
        return Call("spawn_agent", {"task_name": "part", "message": SUBTASK}, {"namespace": "collaboration"})

    def is_helper(self, prompt):
        return "x-openai-subagent" in self.provider.last.headers

    def summary(self, prompt):
        self.compacting = False
        if prompt["input"][-1].get("type") == "compaction_trigger":
            return [{"type": "compaction", "encrypted_content": SUMMARY}]
        return [SUMMARY]

    async def ask(self, text, *settings, resume=False):
        nowhere = self.gateway.upstream.url
        written = {"openai_base_url": self.base_url, "chatgpt_base_url": nowhere, "check_for_update_on_startup": False}
        self.write(".codex/config.toml", "".join(f"{name} = {json.dumps(value)}\n" for name, value in written.items()))
        settings = ("analytics.enabled=false", *settings)
        command = [
            BIN / "codex",
            "exec",
            "--skip-git-repo-check",
            "--sandbox",
            "danger-full-access",
        ]
        command += [word for setting in settings for word in ("-c", setting)]
        credential = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": nowhere} if self.token else {"CODEX_API_KEY": "sk-dummy"}
        if self.token:
            self.log_in()
        await self.run(*command, *["resume", "--last"] * resume, text, **credential)

    def log_in(self):
        account = {"chatgpt_account_id": "account-1", "chatgpt_plan_type": "pro", "chatgpt_user_id": "user-1"}
        claims = json.dumps({"exp": NEVER, "https://api.openai.com/auth": account}).encode()
        token = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.{self.token}"
        tokens = {"id_token": token, "access_token": token, "refresh_token": "dummy", "account_id": "account-1"}
        login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
        self.write(".codex/auth.json", json.dumps(login))

    async def compact(self):
        """Without its terminal it has no /compact, so its limit is lowered until it compacts by itself."""
        await self.ask("Go on.", "model_auto_compact_token_limit=10000", resume=True)


class Opencode(Client):
    def read(self, path):
        return Call("read", {"filePath": path})

    def delegate(self):
        return Call("task", {"description": "Read a part", "prompt": SUBTASK, "subagent_type": "general"})

    def is_helper(self, prompt):
        return "x-parent-session-id" in self.provider.last.headers

    @property
    def model_name(self):
        return ("openai", "gpt-5") if self.provider.name == "responses" else ("anthropic", "claude-sonnet-4-5")

    @property
    def environment(self):
        options = {"baseURL": self.base_url, "apiKey": "sk-dummy"}
        config = {"provider": {self.model_name[0]: {"options": options}}, "model": "/".join(self.model_name)}
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {"OPENCODE_CONFIG_CONTENT": json.dumps(config)} | {f"OPENCODE_DISABLE_{name}": "1" for name in off}

    async def ask(self, text, *, resume=False):
        await self.run(BIN / "opencode", "run", "--pure", *["--continue"] * resume, text, **self.environment)

    async def compact(self):
        """Its terminal's /compact makes this call to its server."""
        port, (provider, model) = free_port(), self.model_name
        server = await self.start(BIN / "opencode", "serve", "--pure", "--port", port, **self.environment)
        try:
            await asyncio.wait_for(server.stdout.readuntil(b"listening"), 60)
            session, http = self.provider.last.headers["x-session-id"], self.gateway.http
            body = {"providerID": provider, "modelID": model}
            async with http.post(f"http://127.0.0.1:{port}/session/{session}/summarize", json=body) as answer:
                assert answer.status == 200, await answer.text()
        finally:
            server.kill()
            await server.communicate()


class AgentsSDK(Client):
    mode = "session"

    def read(self, path):
        return Call("read_file", {"path": path})

    def delegate(self):
        return Call("helper", {"input": SUBTASK})

    def is_helper(self, prompt):
        return "one part" in prompt["instructions"]

    async def ask(self, text, *, resume=False, mode=None):
        address = {"OPENAI_BASE_URL": f"{self.gateway.url}/v1", "OPENAI_API_KEY": "sk-dummy"}
        command = (HERE / ".venv/bin/python", HERE / "sdk_agent.py", mode or self.mode, text)
        await self.run(*command, **address, OPENAI_AGENTS_DISABLE_TRACING="1")

    async def compact(self):
        async def compacted(request):
            prompt = self.provider.prompt(await request.json(), request.headers)
            self.provider.prompts.append(prompt)
            item = {"type": "compaction", "id": "cmp_1", "encrypted_content": SUMMARY}
            usage = self.provider.replies[-1]["usage"]
            return {"id": "resp_c", "object": "response.compaction", "created_at": 1, "output": [item], "usage": usage}

        self.gateway.upstream.paths["/v1/responses/compact"] = compacted
        await self.ask("", mode="compact")


class ChainedAgentsSDK(AgentsSDK):
    """It sends only what is new, so it has nothing of its own to compact."""

    mode, compact = "chain", None


@pytest.mark.parametrize(
    ("kind", "api"),
    [
        (ClaudeCode, "messages"),
        (Codex, "responses"),
        (Opencode, "responses"),
        (Opencode, "messages"),
        (AgentsSDK, "responses"),
        (ChainedAgentsSDK, "responses"),
    ],
    indirect=["api"],
)
async def test_a_long_run_is_managed_and_can_be_resumed_and_compacted(serve, api, kind, tmp_path):
    gateway = await serve(extends="agent", budget=BUDGET)
    client = kind(api, gateway, tmp_path)
    await client.ask(TASK)
    assert client.steps == {"main": STEPS, "helper": SUBSTEPS}

    client.until += 2
    await client.ask(AGAIN, resume=True)
    assert client.steps["main"] == client.until and TASK in api.text and AGAIN in api.text
    assert "HELPER-ONLY" not in api.text
    [(history, sessions)] = await gateway.sql("SELECT max(tokens_history), count(DISTINCT session) FROM snapshots")
    assert (history > 2 * BUDGET, sessions) == (True, 2)

    if client.compact:
        client.compacting = True
        await client.compact()
        client.compacting, client.until = False, client.until + 2
        await client.ask(AGAIN, resume=True)
        assert client.steps["main"] == client.until and SUMMARY in json.dumps(api.last.body)
        assert (await gateway.snapshot())["tokens_history"] < history / 2

    assert max(map(api.size_of, api.prompts)) <= BUDGET
    rows = await gateway.sql("SELECT outcome, flags FROM snapshots")
    assert [row for row in rows if row[0] != "ok" or "unmanaged" in row[1] or "over_budget" in row[1]] == []
    cuts = sum("cut" in flags.split() for _, flags in rows)
    print(f"{kind.__name__} on {api.name}: {len(rows)} requests, {cuts} cuts, a history of up to {history:,} tokens")


@pytest.mark.parametrize(
    ("kind", "api", "token"),
    [
        (ClaudeCode, "messages", None),
        (ClaudeCode, "subscription", "first"),
        (Codex, "responses", None),
        (Codex, "chatgpt", "first"),
        (Opencode, "messages", None),
    ],
    indirect=["api"],
)
async def test_a_long_run_under_ctxmode_run_needs_no_config_and_can_be_resumed(unstarted, api, kind, token, tmp_path):
    gateway = unstarted()
    client = kind(api, gateway, tmp_path)
    client.token, client.wrapper = token, (*CTXMODE, "run", "--store", gateway.store, "--budget", BUDGET, "--")
    await client.ask(TASK)
    assert client.steps == {"main": STEPS, "helper": SUBSTEPS}
    receipt = client.last_line
    assert re.match(r"ctxmode: 1\d\d requests sent .*; (saved|lost) \$", receipt)

    client.until, client.token = client.until + 2, token and "refreshed"
    await client.ask(AGAIN, resume=True)
    assert client.steps["main"] == client.until and TASK in client.seen and AGAIN in client.seen
    assert not token or api.last.headers["authorization"].endswith("refreshed")
    [(history, sessions)] = await gateway.sql("SELECT max(tokens_history), count(DISTINCT session) FROM snapshots")
    assert (history > 2 * BUDGET, sessions) == (True, 2)
    assert max(api.size_of(prompt) for prompt in api.prompts if has_tools(prompt)) <= BUDGET
    rows = await gateway.sql("SELECT outcome, flags FROM snapshots")
    assert [row for row in rows if row[0] != "ok" or "unmanaged" in row[1] or "over_budget" in row[1]] == []
    assert not token or len(api.requests) == len(rows), "a login was used for the gateway's own calls"
    assert await gateway.sql("SELECT DISTINCT error FROM model_calls") == ([] if token else [(None,)])
    print(f"{kind.__name__} on {type(api).__name__}: {len(rows)} requests in all. {receipt}")
