"""`GET /admin/why`."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.admin.guard import admin_route
from gateway.debugging.why import USUAL_LIMIT, Why
from gateway.failure import Failure
from gateway.refusals import json_response
from gateway.runtime import Runtime
from gateway.snapshots.listing import Which

_HIGHEST_LIMIT = 50


def routes() -> list[Route]:
    return [admin_route("/admin/why", _why)]


async def _why(runtime: Runtime, request: Request) -> Response:
    given = {name: value for name, value in request.query_params.items() if value}
    names = [given.get(name) for name in ("session", "tenant", "user", "snapshot")]
    if not all(name.isprintable() for name in names if name):
        raise Failure("A session, tenant, user or snapshot is named by printable text.")
    limit = given.get("limit", str(USUAL_LIMIT))
    if limit not in map(str, range(1, _HIGHEST_LIMIT + 1)):
        raise Failure(f"limit must be a number from 1 to {_HIGHEST_LIMIT}.")
    why = Why(runtime.store, runtime.config.current, runtime.count)
    return json_response(await why.explain(given.get("text", ""), Which(*names[:3]), names[3], int(limit)))
