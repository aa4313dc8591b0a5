"""Claude Code. The `env` of its settings files wins over the environment, and `--settings` wins over those files."""

import json
from pathlib import Path

from gateway.cli.launch.command import Command, at, read_settings
from gateway.upstreams.entrances import vendor_at

_ADDRESS = "ANTHROPIC_BASE_URL"
_LIMITS_SETTINGS = ("--settings", "--setting-sources", "--restricted", "--safe-mode", "--bare")


def point_claude(command: Command) -> None:
    own_folder = command.environment.get("CLAUDE_CONFIG_DIR") or command.home / ".claude"
    users_file = Path(own_folder, "settings.json")
    projects_files = [
        folder / ".claude" / name for folder in command.folders for name in ("settings.local.json", "settings.json")
    ]
    # Only Claude Code knows whether the user trusts a project, and so whether its address applies.
    in_project = next((file for file in projects_files if file != users_file and _address_in(file)), None)
    written = _address_in(users_file)
    limiting = next((word for word in command.arguments if word.partition("=")[0] in _LIMITS_SETTINGS), None)
    if in_project:
        command.leave(f"{in_project} sets {_ADDRESS}", "Export it instead to have them managed.")
        return
    if written and limiting:
        command.leave(f"{users_file} sets {_ADDRESS} and {limiting.partition('=')[0]} is given")
        return
    keep_tool_search(command, written or command.environment.get(_ADDRESS))
    if not written:
        command.redirect("anthropic", _ADDRESS)
    elif address := command.address_for("anthropic", written, f"{_ADDRESS} in {users_file}", adds_v1=True):
        command.arguments[:0] = ["--settings", json.dumps({"env": {_ADDRESS: address}})]


def keep_tool_search(command: Command, base_url: object) -> None:
    """Claude Code turns it off behind any address but Anthropic's. A provider that never had it may refuse it."""
    if not base_url or vendor_at(str(base_url)) == "anthropic":
        command.environment.setdefault("ENABLE_TOOL_SEARCH", "true")


def _address_in(file: Path) -> object:
    return at(read_settings(file, json.loads), "env", _ADDRESS)
