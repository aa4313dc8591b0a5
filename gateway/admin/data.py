"""`/admin/data`: GET exports, POST imports, DELETE deletes."""

import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute

from gateway.api.admin_guard import admin_route
from gateway.core.api_errors import APIError, bad_request, json_response
from gateway.core.bodies import chunks_of
from gateway.data.archive_export import export
from gateway.data.archive_import import import_archive
from gateway.data.deletion import delete
from gateway.data.scope import Scope, find_scope
from gateway.pipeline.runtime import Runtime

_NAMES = ("tenant", "user", "session")
_CHUNK = 2**18


def routes() -> list[BaseRoute]:
    handlers = {"GET": _export, "POST": _import, "DELETE": _delete}
    return [admin_route("/admin/data", handler, [method]) for method, handler in handlers.items()]


async def _export(runtime: Runtime, request: Request) -> Response:
    """It is written out first, so that a slow reader keeps no transaction open and a failure has a status."""
    scope = Scope() if request.url.query == "all=true" else await _scope(runtime, request)
    with ExitStack() as stack:
        file = stack.enter_context(_spool())
        await export(runtime.store, scope, file)
        headers = {"content-length": str(file.tell()), "content-disposition": 'attachment; filename="export.jsonl"'}
        file.seek(0)
        return StreamingResponse(_chunks(file, stack.pop_all()), headers=headers, media_type="application/x-ndjson")


async def _import(runtime: Runtime, request: Request) -> Response:
    if request.url.query not in ("", "replace=true", "replace=false"):
        raise bad_request("The only parameter is replace=true.")
    with _spool() as file:
        async for chunk in chunks_of(request, runtime.config.current.settings.server.upload_timeout):
            file.write(chunk)
        return json_response(await import_archive(runtime.store, file, replacing=request.url.query == "replace=true"))


async def _delete(runtime: Runtime, request: Request) -> Response:
    scope = await _scope(runtime, request)
    return json_response(await delete(runtime.store.database, scope, runtime.config.current.settings))


async def _scope(runtime: Runtime, request: Request) -> Scope:
    """A misspelt parameter, if it were ignored, would widen a deletion."""
    given = request.query_params
    if not given.keys() <= set(_NAMES) or len(given.multi_items()) > len(given):
        raise bad_request("The parameters are session, user and tenant, each at most once.")
    return await find_scope(runtime.store.database, **{name: given.get(name) for name in _NAMES})


@contextmanager
def _spool() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise APIError(507, "no_room", f"The gateway cannot write a temporary file: {error.strerror}.") from None


async def _chunks(file: IO[bytes], closing: ExitStack) -> AsyncIterator[bytes]:
    with closing:
        while chunk := file.read(_CHUNK):
            yield chunk
