"""Who may call, and as which tenant."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.config.live import LiveConfig, is_loopback
from gateway.config.loader import Config
from gateway.core.api_errors import APIError
from gateway.core.credentials import credentials_in, same_secret, tenant_for_credential
from gateway.upstreams.target import Target

_PROBES = ("/healthz", "/readyz")
_STATELESS = {
    "GET": ("models", "models/*"),
    "POST": (
        *("completions", "embeddings", "moderations", "rerank"),
        *("audio/speech", "audio/transcriptions", "audio/translations"),
        *("images/generations", "images/edits", "images/variations"),
    ),
}


def config_for(request: Request, live: LiveConfig) -> Config:
    """Under `ctxmode run`, the entrance that a request came by has given it a config of its own."""
    config: Config = request.scope.get("config") or live.current
    return config


def tenant_of(headers: Mapping[str, str], config: Config, secret: bytes) -> str:
    if config.tenant:
        return config.tenant
    offered = credentials_in(headers)
    if not config.settings.keys:
        return tenant_for_credential("\n".join(dict.fromkeys(offered)), secret)
    # Every key is compared, so that the time taken does not tell which one came close.
    tenants = [name for name, keys in config.settings.keys.items() for key in keys if same_secret(offered[:1], key)]
    if not tenants:
        problem = "That is not one of this gateway's keys." if offered else "This gateway needs a key."
        raise APIError(401, "invalid_api_key", f"{problem} Send one as `Authorization: Bearer KEY` or as `x-api-key`.")
    return tenants[0]


def check_relayed(config: Config, target: Target, method: str, path: str) -> None:
    """With a held key, only what cannot show one tenant another's data is relayed."""
    is_stateless = any(fnmatchcase(path, glob) for glob in _STATELESS.get(method, ()))
    if not (target.callers_key or is_stateless or config.settings.upstream.relays(path)):
        problem = f"{method} /v1/{path[:100]} could show one tenant another's data under the gateway's key"
        raise APIError(403, "endpoint_not_relayed", f"{problem}. To allow it, list it in upstream.relay.")


class BrowserGuard:
    """Keeps web pages from using the gateway, whether from their own origin or by rebinding a name to loopback."""

    def __init__(self, app: ASGIApp, config: LiveConfig) -> None:
        self._app, self._config = app, config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PROBES:
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            self._check_host(headers.get("host", "localhost"))
            origin = self._foreign_origin(headers, scope["path"])
        except APIError as refusal:
            return await refusal.response(scope)(scope, receive, send)
        if origin is None:
            return await self._app(scope, receive, send)

        allowed = {"access-control-allow-origin": origin, "access-control-expose-headers": "*", "vary": "origin"}
        if scope["method"] == "OPTIONS" and "access-control-request-method" in headers:
            allowed["access-control-allow-methods"] = headers["access-control-request-method"]
            allowed["access-control-allow-headers"] = headers.get("access-control-request-headers", "")
            return await Response(status_code=204, headers=allowed)(scope, receive, send)

        async def send_allowed(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(allowed)
            await send(message)

        return await self._app(scope, receive, send_allowed)

    def _check_host(self, host: str) -> None:
        name = (host if host.endswith("]") else host.rpartition(":")[0] or host).lower()
        if name in ("127.0.0.1", "localhost") or not is_loopback(self._config.host) or is_loopback(name):
            return
        if not {name, host.lower(), "*"} & set(map(str.lower, self._config.current.settings.server.allowed_hosts)):
            raise APIError(403, "host_not_allowed", f"Host {name[:100]!r} is not in server.allowed_hosts.")

    def _foreign_origin(self, headers: Headers, path: str) -> str | None:
        origin = headers.get("origin")
        # The inspector's own calls. They need the admin token, so a rebound name gains nothing by this.
        if origin is None or (
            path.startswith(("/admin/", "/inspector")) and origin.endswith(f"//{headers.get('host')}")
        ):
            return None
        allowed = {written.lower().rstrip("/") for written in self._config.current.settings.server.allowed_origins}
        if origin.lower() not in allowed and "*" not in allowed:
            raise APIError(403, "origin_not_allowed", f"Origin {origin[:100]!r} is not in server.allowed_origins.")
        return origin
