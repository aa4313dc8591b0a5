"""Where a config comes from. Reading a part of it needs no schema, so commands that only read the log start quickly."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import platformdirs
from msgspec import Struct

from gateway.config.document import ConfigError, YamlFile, parse

DEFAULT_FILE = Path("config.yaml")
_LARGEST = 2**20


class Source(Struct, frozen=True):
    """A config file, if there is one, and what the command line lays over it."""

    path: Path | None = None
    overrides: Mapping[str, Any] = {}
    """By dotted path, such as `upstream.base_url`."""
    keyless: bool = False
    """For commands that call no model: variables that hold keys may be unset, as in CI or at a desk."""
    budget: str | None = None
    """Instead of each policy's own."""

    @property
    def folder(self) -> Path:
        """What relative paths are relative to."""
        return self.path.absolute().parent if self.path else Path.cwd()

    def read(self) -> bytes | None:
        if self.path is None:
            return None
        try:
            with self.path.open("rb") as file:
                return file.read(_LARGEST + 1)
        except OSError as error:
            remedy = " Write one with `ctxmode init`." if isinstance(error, FileNotFoundError) else ""
            raise ConfigError(f"{self.path}: {error.strerror}.{remedy}") from None

    def document(self, data: bytes | None, only: Collection[str] | None = None) -> YamlFile:
        """With `only`, a mistake or an unset variable under any other top-level key does no harm."""
        document = YamlFile("command line") if data is None else self._parsed(data, only)
        for dotted, value in self.overrides.items():
            section, _, key = dotted.rpartition(".")
            if only is None or (section or key) in only:
                holder = document.values.setdefault(section, {}) if section else document.values
                if isinstance(holder, dict):
                    holder[key] = value
        return document

    def store_url(self, document: YamlFile | None = None) -> str:
        """With any path made absolute."""
        if document is None:
            data = self.read()
            document = self.document(None if self.overrides.get("store") else data, only=["store"])
        if (value := document.values.get("store")) is None:
            return f"sqlite:///{platformdirs.user_data_path('ctxmode', appauthor=False) / 'ctxmode.db'}"
        if (written := str(value)).startswith(("postgresql://", "postgres://")):
            return "postgresql://" + written.partition("://")[2]
        path = written.removeprefix("sqlite:///")
        if path in (written, "", ":memory:"):
            problem = "must be a URL, such as sqlite:///ctxmode.db or postgresql://user@host/name"
            raise document.error(("store",), problem)
        return f"sqlite:///{self.folder / Path(path).expanduser()}"

    def _parsed(self, data: bytes, only: Collection[str] | None) -> YamlFile:
        if len(data) > _LARGEST:
            raise ConfigError(f"{self.path}: is larger than 1 MB, which no config is")
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise ConfigError(f"{self.path}:{line}: is not UTF-8. Save the file as UTF-8.") from None
        return parse(str(self.path), text, os.environ, only, keyless=self.keyless)


def find_file(named: Path | None, *, here: bool = True) -> Path | None:
    """The file that was named, else that in `CTXMODE_CONFIG`, else (with `here`) any `config.yaml` in this folder."""
    if named is None and (variable := os.environ.get("CTXMODE_CONFIG")):
        return Path(variable)
    return named or (DEFAULT_FILE if here and DEFAULT_FILE.is_file() else None)
