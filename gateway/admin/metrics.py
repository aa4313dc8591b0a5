"""`GET /admin/stats` and `GET /metrics`. The second is open on a gateway that serves nobody but its own machine."""

from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.api.admin_guard import admin_route, admin_token
from gateway.config.live import is_loopback
from gateway.core.api_errors import APIError, bad_request, json_response
from gateway.core.credentials import credentials_in, same_secret
from gateway.core.tasks import computed
from gateway.inspector.link import metrics_token
from gateway.pipeline.runtime import Runtime
from gateway.stats.exposition import Exposition
from gateway.stats.report import Selection, report
from gateway.stats.tally import Tally

_OF_A_PROXY = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def routes() -> list[Route]:
    return [Route("/metrics", _metrics), admin_route("/admin/stats", _stats)]


async def _stats(runtime: Runtime, request: Request) -> Response:
    """A misspelt parameter, if it were ignored, would pass everyone's totals off as one tenant's."""
    given = {"since": "24h", **request.query_params}
    is_repeated = len(request.query_params.multi_items()) > len(request.query_params)
    if is_repeated or not given.keys() <= {"by", *Selection.__struct_fields__}:
        raise bad_request("The parameters are since, day, tenant, policy and by, each at most once.")
    by = given.pop("by").split(",") if "by" in given else []
    settings = runtime.config.current.settings
    return json_response(await report(runtime.store.database, settings, Selection(**given), by, series=True))


async def _metrics(request: Request) -> Response:
    runtime: Runtime = request.state.runtime
    config, offered = runtime.config.current, credentials_in(request.headers)[:1]
    proxied = config.settings.server.allowed_hosts or any(name in request.headers for name in _OF_A_PROXY)
    if proxied or config.settings.keys or not is_loopback(runtime.config.host):
        admin = admin_token(config, runtime.store)
        if not (same_secret(offered, metrics_token(admin)) or same_secret(offered, admin)):
            raise APIError(401, "invalid_token", "This needs a token. `ctxmode inspector --metrics-token` prints it.")
    totals = await runtime.metrics.totals()
    if totals is not None:
        # A counter that appears with its first count has no increase to alert on.
        totals = {name: Tally() for name in {config.router.default, *config.settings.policies}} | totals
    text = await computed(Exposition(totals, runtime.config.error is None).text, long=True)
    return Response(text, headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4, "cache-control": "no-store"})
