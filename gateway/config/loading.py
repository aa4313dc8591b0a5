"""Reads a config whole, or not at all."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import platformdirs

from gateway.config.document import ConfigError, Document, parse
from gateway.config.extending import resolve_policies
from gateway.config.mistakes import unknown, validated
from gateway.config.schema import ConfigFile, ModelSettings
from policies.jsontext import digest
from policies.routing import Router
from policies.schema.routes import Condition, Rule

DEFAULT_FILE = Path("config.yaml")
_LARGEST = 2**20


@dataclass(frozen=True)
class Config:
    settings: ConfigFile
    router: Router
    store: str
    """The store's URL, with any path made absolute."""
    version: str
    document: Document
    folder: Path
    """What relative paths are relative to."""

    def model(self, name: str) -> ModelSettings | None:
        models = self.settings.models
        return models.get(name) or next((entry for glob, entry in models.items() if fnmatchcase(name, glob)), None)


@dataclass(frozen=True)
class Source:
    """A config file, if there is one, and what the command line lays over it."""

    path: Path | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """By dotted path, such as `upstream.base_url`."""

    def read(self) -> bytes | None:
        if self.path is None:
            return None
        try:
            with self.path.open("rb") as file:
                return file.read(_LARGEST + 1)
        except OSError as error:
            remedy = " Write one with `ctxmode init`." if isinstance(error, FileNotFoundError) else ""
            raise ConfigError(f"{self.path}: {error.strerror}.{remedy}") from None

    def load(self) -> Config:
        return self.build(self.read())

    def store_url(self) -> str:
        """Reads nothing else of the file, so that a mistake or an unset key elsewhere does not shut the log."""
        data, written = self.read(), self.overrides.get("store")
        document = Document("command line") if data is None or written else _parsed(str(self.path), data, only="store")
        written = written or document.values.get("store")
        return _store_url(None if written is None else str(written), self._folder(), document)

    def build(self, data: bytes | None) -> Config:
        document = Document("command line") if data is None else _parsed(str(self.path), data)
        for dotted, value in self.overrides.items():
            section, _, key = dotted.rpartition(".")
            holder = document.values.setdefault(section, {}) if section else document.values
            if isinstance(holder, dict):
                holder[key] = value
        return _checked(document, self._folder(), digest(data)[:8] if data else "built-in")

    def _folder(self) -> Path:
        return self.path.absolute().parent if self.path else Path.cwd()


def find_file(named: Path | None) -> Path | None:
    """The file that was named, else that in `CTXMODE_CONFIG`, else `config.yaml` here, if there is one."""
    if named is None and (variable := os.environ.get("CTXMODE_CONFIG")):
        return Path(variable)
    return named or (DEFAULT_FILE if DEFAULT_FILE.is_file() else None)


def data_folder() -> Path:
    return platformdirs.user_data_path("ctxmode", appauthor=False)


def _parsed(name: str, data: bytes, only: str | None = None) -> Document:
    if len(data) > _LARGEST:
        raise ConfigError(f"{name}: is larger than 1 MB, which no config is")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{name}:{line}: is not UTF-8. Save the file as UTF-8.") from None
    return parse(name, text, os.environ, only)


def _checked(document: Document, folder: Path, version: str) -> Config:
    settings = validated(ConfigFile, {**document.values, "policies": {}}, document)
    policies = resolve_policies(document)
    named: dict[tuple[str | int, ...], str | None] = {
        ("default_policy",): settings.default_policy,
        **{("routes", n, "use"): rule.use for n, rule in enumerate(settings.routes)},
        **{("policies", name, "fallback", "policy"): p.fallback.policy for name, p in policies.items() if p.fallback},
    }
    for place, name in named.items():
        if name is not None and name not in policies:
            raise document.error(place, unknown("policy", name, policies))
    owners: dict[str, str] = {}
    for tenant, keys in settings.keys.items():
        for key in keys:
            if owners.setdefault(key, tenant) != tenant:
                raise document.error(("keys", tenant), f'has the same key as "{owners[key]}". Give each its own.')

    rules = settings.routes
    if settings.default_policy is None:
        rules = (*rules, Rule(name="declares tools", when=Condition(tools=True), use="agent"))
    router = Router(policies, rules, settings.default_policy or "hybrid", settings.routing.cooldown)
    return Config(settings, router, _store_url(settings.store, folder, document), version, document, folder)


def _store_url(written: str | None, folder: Path, document: Document) -> str:
    if written is None:
        return f"sqlite:///{data_folder() / 'ctxmode.db'}"
    if written.startswith(("postgresql://", "postgres://")):
        return "postgresql://" + written.partition("://")[2]
    path = written.removeprefix("sqlite:///")
    if path in (written, "", ":memory:"):
        raise document.error(("store",), "must be a URL, such as sqlite:///ctxmode.db or postgresql://user@host/name")
    return f"sqlite:///{folder / Path(path).expanduser()}"
