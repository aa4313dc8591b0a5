"""Recognises a client by its program's name, and points it at the gateway in the way that it needs."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gateway.cli.launch.claude import keep_tool_search, point_claude
from gateway.cli.launch.codex import point_codex
from gateway.cli.launch.command import VARIABLES, Command, point_by_variables
from gateway.cli.launch.opencode import point_opencode
from gateway.upstreams.entrances import Entrance

_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx", "uvx")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def pointed(
    words: Sequence[str], environment: Mapping[str, str], folder: Path, open_entrance: Callable[[Entrance], str]
) -> Command:
    start = 0
    if _name_of(words[0]) in _PACKAGE_RUNNERS:
        start = next((n for n, word in enumerate(words) if n and not word.startswith("-")), 0)
    command = Command(list(words[: start + 1]), list(words[start + 1 :]), dict(environment), folder, open_entrance)
    _CLIENTS.get(_name_of(words[start]), _point_any)(command)
    _keep_from_proxy(command.environment)
    return command


def _name_of(word: str) -> str:
    """`codex`, for `/usr/bin/codex`, `codex.cmd` and `@openai/codex@latest`."""
    return re.sub(r"@.*|\.(?:exe|cmd)$", "", Path(word).name.lower())


def _point_any(command: Command) -> None:
    # It may be a script that starts Claude Code.
    keep_tool_search(command, command.environment.get("ANTHROPIC_BASE_URL"))
    for vendor in VARIABLES:
        point_by_variables(command, vendor)


def _point_aider(command: Command) -> None:
    """Its options and files set OPENAI_API_BASE. An OPENAI_BASE_URL of ours would win over them."""
    for n, written in list(command.options("--openai-api-base")):
        if address := command.address_for("openai", written, "--openai-api-base"):
            command.arguments[n] = command.arguments[n].removesuffix(written) + address
    point_by_variables(command, "openai", VARIABLES["openai"][::-1])
    point_by_variables(command, "anthropic")


_CLIENTS = {
    "claude": point_claude,
    "claude-code": point_claude,
    "codex": point_codex,
    "opencode": point_opencode,
    "opencode-ai": point_opencode,
    "aider": _point_aider,
    "aider-chat": _point_aider,
}


def _keep_from_proxy(environment: dict[str, str]) -> None:
    """A proxy would be sent the credential unencrypted, and could not reach the gateway."""
    if any(name.lower() in _PROXIES and value for name, value in environment.items()):
        either = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
        for name in ("no_proxy", "NO_PROXY"):
            hosts = environment.get(name) or either
            environment[name] = hosts if hosts == "*" else f"{hosts},127.0.0.1".lstrip(",")
