"""Codex. It reads no variable for its address, and `-c` wins over its config files."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path

from gateway.cli.launch.command import Command, at, read_settings

_OVERRIDE = ("-c", "--config")
_SYSTEM_CONFIG = Path("/etc/codex/config.toml")


def point_codex(command: Command) -> None:
    layers = _layers(command)

    def setting(*path: str) -> object:
        return next((value for layer in layers if (value := at(layer, *path)) is not None), None)

    provider = str(setting("model_provider") or "openai")
    key = ("openai_base_url",) if provider == "openai" else ("model_providers", provider, "base_url")
    is_known = provider == "openai" or setting(*key) or setting(*key[:2], "name")
    if "--oss" in command.arguments or not is_known:
        command.leave("Codex uses a built-in provider other than OpenAI")
        return
    if address := command.address_for("openai", setting(*key), f"Codex's {'.'.join(key)}"):
        # The last `-c` wins, and those after a subcommand may replace those before it.
        place = max((n + 1 for n, text in command.options(*_OVERRIDE) if re.match(r"[\w.-]+ *=", text)), default=0)
        command.arguments[place:place] = ["-c", f"{'.'.join(key)}={address}"]


def _layers(command: Command) -> list[object]:
    """Codex's settings, those that win first. A project's own file may not choose a provider."""
    home = Path(command.environment.get("CODEX_HOME") or command.home / ".codex")
    profile = command.last_option("-p", "--profile")
    files = [home / f"{profile}.config.toml"] if profile else []
    files += [] if "--ignore-user-config" in command.arguments else [home / "config.toml"]
    overrides = [_override(text) for _, text in command.options(*_OVERRIDE)]
    written = [read_settings(file, tomllib.loads) for file in (*files, _SYSTEM_CONFIG)]
    # Earlier versions keep their profiles in the main file.
    profile = profile or next((str(name) for layer in (*overrides, *written) if (name := at(layer, "profile"))), "")
    return [*reversed(overrides), *(at(layer, "profiles", profile) for layer in written), *written]


def _override(text: str) -> object:
    """Its value is TOML, or else a plain string."""
    key, _, written = (part.strip() for part in text.partition("="))
    value: object = written.strip("\"'")
    with suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"value = {written}")["value"]
    for name in reversed(key.split(".")):
        value = {name: value}
    return value
