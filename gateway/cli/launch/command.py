"""A command that is about to be started, and the variables that point most programs at a gateway."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dotenv import dotenv_values

from gateway.config.providers import checked_base_url
from gateway.upstreams.entrances import Entrance, Vendor

VARIABLES: dict[Vendor, tuple[str, ...]] = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
}
"""The official SDK's comes first. LiteLLM and LangChain read the others."""


@dataclass(slots=True)
class Command:
    program: list[str]
    """Such as `codex`, or `npx @openai/codex`."""
    arguments: list[str]
    environment: dict[str, str]
    folder: Path
    open_entrance: Callable[[Entrance], str]
    warnings: list[str] = field(default_factory=list)

    @property
    def home(self) -> Path:
        return Path(self.environment.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())

    @property
    def folders(self) -> list[Path]:
        """Where a project's files are looked for, nearest first."""
        return [self.folder, *self.folder.parents]

    def options(self, *names: str) -> Iterator[tuple[int, str]]:
        """Each use of an option, as the place of the argument that ends with its value, and that value."""
        words = self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments
        for n, word in enumerate(words):
            if word in names and n + 1 < len(words):
                yield n + 1, words[n + 1]
            elif word.partition("=")[0] in names:
                yield n, word.partition("=")[2]
            elif word[:2] in names:
                yield n, word[2:]

    def last_option(self, *names: str) -> str | None:
        return next((value for _, value in reversed(list(self.options(*names)))), None)

    def address_for(self, vendor: Vendor, written: object, source: str, *, adds_v1: bool = False) -> str | None:
        """What to use in place of the address that `source` has. `adds_v1`: the client adds that to it."""
        try:
            base_url = checked_base_url(str(written)) if written else None
        except ValueError:
            self.leave(f"{source} is not a plain http or https base URL")
            return None
        if not adds_v1 or (base_url or "").endswith("/v1"):
            return f"{self.open_entrance(Entrance(vendor, base_url))}/v1"
        return self.open_entrance(Entrance(vendor, base_url and f"{base_url}/v1"))

    def redirect(self, vendor: Vendor, variable: str) -> None:
        written = self.environment.get(variable)
        if address := self.address_for(vendor, written, variable, adds_v1=vendor == "anthropic"):
            self.environment[variable] = address

    def leave(self, reason: str, remedy: str = "") -> None:
        self.warnings.append(f"{reason}, so those requests do not pass through the gateway. {remedy}".strip())


def point_by_variables(command: Command, vendor: Vendor, names: Sequence[str] = ()) -> None:
    """Programs differ in which variable they prefer. So if any is set, no other is added."""
    names = names or VARIABLES[vendor]
    given = [name for name in names if command.environment.get(name)]
    if not given and (found := _set_in_dotenv(command, names)):
        # The program may or may not load that file, and a variable of ours would hide it.
        command.leave(f"{found[0]} sets {found[1]}", "Export it to have them managed.")
        return
    for name in given or names[:1]:
        command.redirect(vendor, name)


def _set_in_dotenv(command: Command, names: Sequence[str]) -> tuple[Path, str] | None:
    """Programs look for such files from the working folder upwards, or from their script's."""
    paths = (command.folder / word for word in [*command.program, *command.arguments])
    scripts = [path for path in paths if os.path.isfile(path)]
    files = [command.folder / value for _, value in command.options("--env-file")]
    for folder in dict.fromkeys([*command.folders, *(parent for script in scripts for parent in script.parents)]):
        files += [folder / name for name in (".env", ".env.local", ".env.development", ".env.production")]
    for file in files:
        if os.path.isfile(file) and os.access(file, os.R_OK):
            values = dotenv_values(file, interpolate=False, encoding="latin-1")
            if name := next((name for name in names if values.get(name)), None):
                return file, name
    return None


def read_settings(path: Path, parse: Callable[[str], object]) -> object:
    """None if the file cannot be read. The client itself reports what is wrong with it."""
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None


def at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
