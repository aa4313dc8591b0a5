"""Lets only the holder of the admin token in, and turns an operator's mistakes into answers."""

from collections.abc import Awaitable, Callable, Sequence

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.config.loader import Config
from gateway.core.api_errors import APIError, store_down
from gateway.core.credentials import credentials_in, same_secret
from gateway.core.errors import OperatorError
from gateway.pipeline.runtime import Runtime
from gateway.snapshots.queries import NotFound
from gateway.store.database import StoreError
from gateway.store.store import Store

Handler = Callable[[Runtime, Request], Awaitable[Response]]


def admin_token(config: Config, store: Store) -> str:
    return config.settings.admin_token or store.admin_token


def admin_route(path: str, handler: Handler, methods: Sequence[str] = ("GET",)) -> Route:
    async def guarded(request: Request) -> Response:
        runtime: Runtime = request.state.runtime
        if not same_secret(credentials_in(request.headers)[:1], admin_token(runtime.config.current, runtime.store)):
            raise APIError(401, "invalid_admin_token", "This needs the admin token. `ctxmode inspector` prints it.")

        def without_path(error: Exception) -> str:
            return str(error).replace(runtime.store.database.name, "the store")

        try:
            response = await handler(runtime, request)
        except StoreError as error:
            raise store_down(StoreError(without_path(error))) from None
        except OperatorError as failure:
            status, code = (404, "not_found") if isinstance(failure, NotFound) else (400, "invalid_request")
            raise APIError(status, code, without_path(failure)) from None
        response.headers.setdefault("cache-control", "no-store")
        return response

    return Route(path, guarded, methods=list(methods))
