"""The routes that no chat needs. They are imported when one is first asked for, which keeps the start quick."""

import asyncio
from functools import cache

from starlette.routing import Router
from starlette.types import Receive, Scope, Send


async def other_routes(scope: Scope, receive: Receive, send: Send) -> None:
    router = _router() if _router.cache_info().currsize else await asyncio.to_thread(_router)
    await router(scope, receive, send)


@cache
def _router() -> Router:
    from gateway.admin import data, explain, knowledge, metrics
    from gateway.inspector import routes as inspector

    return Router([route for part in (knowledge, explain, data, metrics, inspector) for route in part.routes()])
