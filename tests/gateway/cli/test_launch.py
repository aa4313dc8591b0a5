"""Which address each client is given, and which it would have called. Nothing here is sent anywhere."""

import json
import sys

import pytest

from gateway.cli.launch.clients import pointed

SET, OTHER = "https://llm.example/v1", "https://other.example/v1"


@pytest.fixture
def point(tmp_path):
    """An entrance's address here names its vendor and its destination."""

    def point(line, files=None, **environment):
        (tmp_path / "work").mkdir(exist_ok=True)
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
            (tmp_path / name).chmod(0o700)
        environment = {"HOME": str(tmp_path), "PATH": str(tmp_path / "bin"), **environment}
        command = pointed(line.split(), environment, tmp_path / "work", lambda e: f"<{e.vendor}:{e.base_url or ''}>")
        command_line = " ".join([*command.program, *command.arguments])
        return command_line, dict(command.environment.items() - environment.items()), command.warnings

    return point


def test_any_program_gets_the_variables_of_both_sdks(point):
    added = {"OPENAI_BASE_URL": "<openai:>/v1", "ANTHROPIC_BASE_URL": "<anthropic:>", "ENABLE_TOOL_SEARCH": "true"}
    assert point("python app.py") == ("python app.py", added, [])


@pytest.mark.parametrize(
    ("variable", "written", "given"),
    [
        ("OPENAI_BASE_URL", f"{SET}/", f"<openai:{SET}>/v1"),
        ("OPENAI_API_BASE", SET, f"<openai:{SET}>/v1"),
        ("ANTHROPIC_BASE_URL", "https://llm.example/anthropic", "<anthropic:https://llm.example/anthropic/v1>"),
        ("ANTHROPIC_API_BASE", SET, f"<anthropic:{SET}>/v1"),
    ],
)
def test_an_address_that_was_set_is_kept_and_no_variable_is_added_that_could_hide_it(point, variable, written, given):
    _, added, _ = point("app", **{variable: written})
    assert {name: value for name, value in added.items() if name[:6] == variable[:6]} == {variable: given}


@pytest.mark.parametrize("written", ["llm.example", "https://me:secret@llm.example/v1", f"{SET}?key=secret"])
def test_an_address_that_the_gateway_cannot_call_is_left_alone(point, written):
    _, added, [warning] = point("app", OPENAI_BASE_URL=written)
    assert "OPENAI_BASE_URL" not in added and "OPENAI_BASE_URL" in warning and "secret" not in warning


@pytest.mark.parametrize("file", ["work/.env", ".env", "work/src/.env", "work/.env.local"])
def test_an_address_in_a_dotenv_file_is_neither_hidden_nor_trusted(point, file):
    _, added, [warning] = point("python src/app.py", {file: f"export OPENAI_BASE_URL='{SET}'", "work/src/app.py": ""})
    assert "OPENAI_BASE_URL" not in added and "ANTHROPIC_BASE_URL" in added and file in warning


def test_a_proxy_is_not_asked_for_the_gateway(point):
    _, added, _ = point("app", HTTP_PROXY="http://proxy.example", NO_PROXY="intranet")
    assert added["NO_PROXY"] == added["no_proxy"] == "intranet,127.0.0.1"


@pytest.mark.parametrize("line", ["claude", "/opt/bin/claude.exe", "npx -y @anthropic-ai/claude-code@latest"])
def test_claude_code_keeps_its_tool_search(point, line):
    assert point(line) == (line, {"ANTHROPIC_BASE_URL": "<anthropic:>", "ENABLE_TOOL_SEARCH": "true"}, [])


@pytest.mark.parametrize("environment", [{"ENABLE_TOOL_SEARCH": "false"}, {"ANTHROPIC_BASE_URL": SET}])
def test_tool_search_that_was_off_stays_off(point, environment):
    assert "ENABLE_TOOL_SEARCH" not in point("claude", **environment)[1]


def test_the_address_in_claude_codes_settings_wins_over_the_environment(point):
    files = {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "https://llm.example"}}}
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": f"<anthropic:{SET}>"}})
    assert point("claude -c", files, ANTHROPIC_BASE_URL=OTHER) == (f"claude --settings {settings} -c", {}, [])


@pytest.mark.parametrize(
    ("line", "file"), [("claude", "work/.claude/settings.json"), ("claude --settings=x", ".claude/settings.json")]
)
def test_claude_code_is_left_alone_where_only_it_knows_which_settings_apply(point, line, file):
    given, added, [warning] = point(line, {file: {"env": {"ANTHROPIC_BASE_URL": SET}}})
    assert (given, added) == (line, {}) and file in warning


CODEX_FILES = {
    ".codex/config.toml": f'openai_base_url = "{SET}"\n[model_providers.mine]\nname = "Mine"\nbase_url = "{OTHER}"',
    ".codex/work.config.toml": 'model_provider = "mine"',
}


@pytest.mark.parametrize(
    ("line", "given"),
    [
        ("codex exec hi", f"codex -c openai_base_url=<openai:{SET}>/v1 exec hi"),
        ("codex exec --ignore-user-config", "codex -c openai_base_url=<openai:>/v1 exec --ignore-user-config"),
        ("codex -p work", f"codex -c model_providers.mine.base_url=<openai:{OTHER}>/v1 -p work"),
        (
            f'codex exec -c openai_base_url="{OTHER}" hi',
            f'codex exec -c openai_base_url="{OTHER}" -c openai_base_url=<openai:{OTHER}>/v1 hi',
        ),
        (
            "codex --config=model_provider=mine",
            f"codex --config=model_provider=mine -c model_providers.mine.base_url=<openai:{OTHER}>/v1",
        ),
        ("codex exec -- -p work", f"codex -c openai_base_url=<openai:{SET}>/v1 exec -- -p work"),
        ("codex --oss", "codex --oss"),
        ("codex -c model_provider=ollama", "codex -c model_provider=ollama"),
    ],
)
def test_codex_is_given_the_address_of_the_provider_that_its_settings_choose(point, line, given):
    assert point(line, CODEX_FILES, OPENAI_BASE_URL="https://ignored.example")[:2] == (given, {})


def test_aider_is_given_the_variable_that_its_own_settings_replace(point):
    assert point("aider")[1] == {"OPENAI_API_BASE": "<openai:>/v1", "ANTHROPIC_BASE_URL": "<anthropic:>"}
    assert point(f"aider --openai-api-base={SET}")[0] == f"aider --openai-api-base=<openai:{SET}>/v1"


def test_opencode_is_asked_for_the_addresses_in_its_config(point):
    providers = {
        "anthropic": {"options": {"baseURL": SET}},
        "mine": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": OTHER}},
        "google": {"options": {"baseURL": SET}},
    }
    program = f"#!{sys.executable}\nprint({json.dumps({'provider': providers})!r})"
    _, added, warnings = point("opencode", {"bin/opencode": program}, OPENCODE_CONFIG_CONTENT='{"model": "a/b"}')
    addresses = {"anthropic": f"<anthropic:{SET}>/v1", "mine": f"<openai:{OTHER}>/v1"}
    inline = {"model": "a/b", "provider": {name: {"options": {"baseURL": url}} for name, url in addresses.items()}}
    assert (json.loads(added["OPENCODE_CONFIG_CONTENT"]), warnings) == (inline, [])


def test_opencodes_config_is_left_alone_if_it_cannot_be_read(point):
    _, added, [warning] = point("opencode")
    assert added.keys() == {"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"} and "debug config" in warning
