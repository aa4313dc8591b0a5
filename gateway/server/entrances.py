"""Serves the APIs only under the entrances of `ctxmode run`, whose paths no other program can guess."""

import secrets
from dataclasses import dataclass, field

from cachetools import LRUCache
from msgspec.structs import replace
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.config.live import LiveConfig
from gateway.config.loader import Config
from gateway.core.api_errors import APIError
from gateway.upstreams.entrances import Entrance
from gateway.upstreams.paths import managed_path

TENANT = "local"
_FOR_CLIENTS = ("/v1/", "/context/")


@dataclass(slots=True)
class Entrances:
    address: str
    """The gateway's."""
    by_name: dict[str, Entrance] = field(default_factory=dict)
    snapshots: set[str] = field(default_factory=set)
    """The ids of those that were answered through them. Other gateways may be writing to the same store."""

    def open(self, entrance: Entrance) -> str:
        """Returns its URL, without `/v1`."""
        self.by_name[name := secrets.token_hex(12)] = entrance
        return f"{self.address}/{name}"


class EntranceRouter:
    """Takes the entrance off a request's path, and gives the request the config for its destination."""

    def __init__(self, app: ASGIApp, config: LiveConfig, entrances: Entrances) -> None:
        self._app, self._config, self._entrances = app, config, entrances
        self._configs: LRUCache[tuple[str, str], Config] = LRUCache(64)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        name = scope["raw_path"].decode("latin-1").removeprefix("/").partition("/")[0]
        if entrance := self._entrances.by_name.get(name):
            scope = _inside(scope, name) | {"config": self._config_at(entrance, Headers(scope=scope))}
        elif scope["path"].startswith(_FOR_CLIENTS):
            problem = (
                "This gateway serves only the command that `ctxmode run` started. For others, use `ctxmode serve`."
            )
            return await APIError(403, "not_this_command", problem).response(scope)(scope, receive, send)

        async def send_noted(message: Message) -> None:
            if message["type"] == "http.response.start" and (id := Headers(scope=message).get("x-context-snapshot")):
                self._entrances.snapshots.add(id)
            await send(message)

        return await self._app(scope, receive, send_noted)

    def _config_at(self, entrance: Entrance, headers: Headers) -> Config:
        config = self._config.current
        key = (config.version, base_url := entrance.destination(headers, config.settings))
        if key not in self._configs:
            self._configs[key] = replace(config, settings=config.settings.for_one_user(base_url), tenant=TENANT)
        return self._configs[key]


def _inside(scope: Scope, name: str) -> dict[str, object]:
    path, raw_path = (scope[key][len(name) + 1 :] for key in ("path", "raw_path"))
    # Anthropic's clients add `/v1` to ANTHROPIC_BASE_URL, and Vercel's do not.
    if not path.startswith(_FOR_CLIENTS) and managed_path(path):
        path, raw_path = f"/v1{path}", b"/v1" + raw_path
    return {**scope, "path": path, "raw_path": raw_path}
