"""Wiring only."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.admin import data, explain, knowledge, metrics
from gateway.api.access import BrowserGuard
from gateway.api.endpoint import Endpoint
from gateway.api.memories import memories_endpoint
from gateway.api.pins import pins_endpoint
from gateway.api.probes import healthz, readyz
from gateway.api.v1 import v1
from gateway.config.live import LiveConfig
from gateway.core.api_errors import APIError
from gateway.core.tasks import Tasks
from gateway.data.janitor import Janitor
from gateway.inspector import routes as inspector
from gateway.pipeline.runtime import Runtime, open_runtime
from gateway.server.entrances import EntranceRouter, Entrances
from gateway.upstreams.catalogue import table


def create_app(config: LiveConfig, entrances: Entrances | None = None) -> Starlette:
    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Runtime]]:
        async with open_runtime(config) as runtime:
            table()
            await runtime.store.pinned.follow()
            # What has been loaded by now stays, and going through it would make every full collection a pause.
            gc.freeze()
            # Parsing a history makes thousands of dicts at once, none of them garbage.
            gc.set_threshold(50_000, 20, 100)
            loops = Tasks()
            loops.start(config.watch())
            loops.start(runtime.keep_house())
            loops.start(runtime.searcher.run(config))
            loops.start(runtime.metrics.run())
            loops.start(Janitor(config, runtime.store, runtime.cache).run())
            try:
                yield {"runtime": runtime}
            finally:
                await loops.cancel()

    routes = [
        Route("/v1/{path:path}", Endpoint(v1)),
        Route("/context/pins", Endpoint(pins_endpoint), methods=["GET", "POST"]),
        Route("/context/pins/{id}", Endpoint(pins_endpoint), methods=["DELETE"]),
        Route("/context/memories", Endpoint(memories_endpoint), methods=["GET"]),
        Route("/context/memories/{id}", Endpoint(memories_endpoint), methods=["DELETE"]),
        Route("/healthz", healthz),
        Route("/readyz", readyz),
        *(route for part in (knowledge, explain, data, metrics, inspector) for route in part.routes()),
    ]
    middleware = [Middleware(BrowserGuard, config)]
    if entrances:
        middleware.append(Middleware(EntranceRouter, config, entrances))
    return Starlette(
        routes=routes,
        middleware=middleware,
        exception_handlers={HTTPException: _refuse, APIError: _refuse, Exception: _refuse},
        lifespan=lifespan,
    )


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        hint = (
            " The APIs are under /v1, which Anthropic's clients add by themselves and OpenAI's do not."
            if error.status_code == 404
            else ""
        )
        error = APIError(error.status_code, "no_such_endpoint", f"{error.detail}.{hint}")
    if not isinstance(error, APIError):
        error = APIError(500, "gateway_error", "The gateway failed on this request. Its log says where.")
    return error.response(request.scope)
