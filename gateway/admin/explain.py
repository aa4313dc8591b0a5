"""`GET /admin/why` and `POST /context/preview`."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Send

from gateway.api.admin_guard import admin_route, admin_token
from gateway.api.chat import received_by
from gateway.api.endpoint import Endpoint
from gateway.core.api_errors import APIError, bad_request, json_response
from gateway.core.credentials import same_secret
from gateway.core.errors import OperatorError
from gateway.core.tasks import computed
from gateway.explain.preview import for_caller, preview
from gateway.explain.why import USUAL_LIMIT, Why
from gateway.inspector.chinese import language_for
from gateway.pipeline.runtime import Runtime
from gateway.sessions.unnamed import UnnamedChats
from gateway.snapshots.queries import SessionFilter
from gateway.upstreams.paths import APIPath
from policies.dialects.base import InvalidRequest
from policies.dialects.known import CHAT, DIALECTS

_HIGHEST_LIMIT = 50


def routes() -> list[Route]:
    return [admin_route("/admin/why", _why), Route("/context/preview", Endpoint(_preview), methods=["POST"])]


async def _why(runtime: Runtime, request: Request) -> Response:
    given = {name: value for name, value in request.query_params.items() if value}
    names = [given.get(name) for name in ("session", "tenant", "user", "snapshot")]
    if not all(name.isprintable() for name in names if name):
        raise OperatorError("A session, tenant, user or snapshot is named by printable text.")
    limit = given.get("limit", str(USUAL_LIMIT))
    if limit not in map(str, range(1, _HIGHEST_LIMIT + 1)):
        raise OperatorError(f"limit must be a number from 1 to {_HIGHEST_LIMIT}.")
    why = Why(runtime.store, runtime.config.current, runtime.count, language_for(given.get("language")))
    return json_response(await why.explain(given.get("text", ""), SessionFilter(*names[:3]), names[3], int(limit)))


async def _preview(runtime: Runtime, request: Request, send: Send) -> None:
    token, api = request.headers.get("x-context-admin-token"), request.query_params.get("api", CHAT.name)
    if api not in DIALECTS:
        raise bad_request(f"api must be one of {', '.join(DIALECTS)}.")
    try:
        received = await received_by(runtime, request, APIPath.of(DIALECTS[api]))
    except InvalidRequest as error:
        raise bad_request(f"{error} The body was read as api={api}; ?api= may be {', '.join(DIALECTS)}.") from None
    if token is not None and not same_secret([token], admin_token(runtime.config.current, runtime.store)):
        raise APIError(401, "invalid_admin_token", "X-Context-Admin-Token is not the admin token. Leave it out.")
    # It must not keep a real request from the chat that it previews.
    async with UnnamedChats(runtime.store).named(received) as call:
        snapshot = await preview(runtime.store, runtime.limits, runtime.searcher, runtime.count, call)
    response = await computed(
        lambda: json_response(for_caller(snapshot, call) if token is None else snapshot.as_json()), long=True
    )
    response.headers["cache-control"] = "no-store"
    await response(request.scope, request.receive, send)
