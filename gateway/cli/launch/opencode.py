"""opencode. An address in its config wins over the environment, and OPENCODE_CONFIG_CONTENT wins over its files."""

import json
import os
import shutil
import subprocess
import tempfile
from typing import Any

from gateway.cli.launch.command import VARIABLES, Command, at, point_by_variables
from gateway.upstreams.entrances import Vendor

_INLINE = "OPENCODE_CONFIG_CONTENT"
_VENDORS: dict[str, Vendor] = {"openai": "openai", "openai-compatible": "openai", "anthropic": "anthropic"}
"""By the provider's package, for those whose API the gateway manages."""
_PATIENCE = 30


def point_opencode(command: Command) -> None:
    addresses = _new_addresses(command)
    for vendor, names in VARIABLES.items():
        point_by_variables(command, vendor, names[:1])
    if not addresses:
        return
    try:
        inline = json.loads(command.environment.get(_INLINE) or "{}")
    except ValueError:
        command.leave(f"opencode's config has addresses, and {_INLINE} is not plain JSON")
        return
    for name, address in addresses.items():
        inline.setdefault("provider", {}).setdefault(name, {}).setdefault("options", {})["baseURL"] = address
    command.environment[_INLINE] = json.dumps(inline)


def _new_addresses(command: Command) -> dict[str, str]:
    """For the providers that have an address in the config, by their names."""
    providers, found = at(_resolved_config(command), "provider"), {}
    for name, provider in providers.items() if isinstance(providers, dict) else ():
        vendor = _VENDORS.get(str(at(provider, "npm") or name).removeprefix("@ai-sdk/"))
        written = at(provider, "options", "baseURL")
        if vendor and written and (address := command.address_for(vendor, written, f"opencode's {name}.baseURL")):
            found[name] = address
    return found


def _resolved_config(command: Command) -> Any:
    """opencode merges many files, so it is asked for the result, in the project that it is about to open."""
    first = command.arguments[0] if command.arguments else "."
    folder = command.folder / (command.last_option("--dir") or (first if _is_folder(command, first) else "."))
    if any(_is_folder(command, word) and command.folder / word != folder for word in command.arguments):
        command.leave("opencode's config may have addresses, and it is not clear which project it will open")
        return None
    program = shutil.which(command.program[0], path=command.environment.get("PATH")) or command.program[0]
    words = [program, *command.program[1:], "debug", "config", *["--pure"] * ("--pure" in command.arguments)]
    # It may exit before a pipe has taken all of a long config.
    with tempfile.TemporaryFile() as output:
        try:
            subprocess.run(
                [os.path.abspath(words[0]), *words[1:]],
                cwd=folder,
                env=command.environment | {"PWD": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                timeout=_PATIENCE,
                check=True,
            )
            output.seek(0)
            return json.load(output)
        except (OSError, ValueError, subprocess.SubprocessError):
            command.leave("opencode's config may have addresses, and `opencode debug config` failed")
            return None


def _is_folder(command: Command, word: str) -> bool:
    return word not in ("", "run") and os.path.isdir(command.folder / word)
