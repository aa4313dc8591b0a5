"""The page, its files, and the JSON behind it. The page holds no data, so only the JSON needs the token."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Route

from gateway.api.admin_guard import admin_route
from gateway.core.api_errors import bad_request, json_response
from gateway.inspector import lists, memories, parts, sessions, threads
from gateway.inspector.chinese import language_for
from gateway.inspector.comparison import compared
from gateway.inspector.parts import open_request
from gateway.inspector.requests import request_page
from gateway.pipeline.runtime import Runtime
from gateway.snapshots.queries import SessionFilter, find_snapshot
from gateway.stats.report import Selection

_STATIC = Path(__file__).with_name("static")
# Named here, since the system's own table may call a module plain text, which browsers refuse to run.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}

Number = Annotated[int, Field(ge=0, lt=2**53)]
Words = Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]


class Asked(BaseModel, defer_build=True):
    """The parameters of a path and its query."""

    id: Words = ""
    q: Words = ""
    other: Words = ""
    user: Words | None = None
    tenant: Words | None = None
    since: Words = "24h"
    day: Words | None = None
    policy: Words = ""
    only: lists.Kind = "all"
    before: Number | None = None
    page: Number = 0
    at: Annotated[list[Number], BeforeValidator(lambda text: text.split(",")), Field(max_length=100)] = []
    part: Words = ""
    language: Words = ""
    offset: Number = 0


def routes() -> list[BaseRoute]:
    files = {path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*") if path.suffix in _TYPES}

    async def file(request: Request) -> Response:
        if (path := files.get(request.path_params.get("name", "index.html"))) is None:
            raise HTTPException(404)
        return FileResponse(path, headers=_HEADERS, media_type=_TYPES[path.suffix])

    return [
        Route("/inspector", file),
        Route("/inspector/static/{name:path}", file),
        _json("/admin/inspector/token", _accepted),
        _json("/admin/inspector/snapshots/{id}", _whole_id),
        _json("/admin/inspector/sessions", _sessions),
        _json("/admin/inspector/memories", _memories),
        _json("/admin/inspector/memories", _remove_memory, "DELETE"),
        _json("/admin/inspector/requests", _requests),
        _json(
            "/admin/inspector/sessions/{id}",
            lambda r, asked: sessions.session_page(r.store.database, asked.id, asked.before),
        ),
        _json(
            "/admin/inspector/requests/{id}",
            lambda r, asked: request_page(r.store, asked.id, language_for(asked.language)),
        ),
        _json("/admin/inspector/requests/{id}/messages", _messages),
        _json("/admin/inspector/requests/{id}/text", _text),
        _json("/admin/inspector/requests/{id}/find", _find),
        _json("/admin/inspector/requests/{id}/compare", lambda r, a: compared(r.store, (a.id, a.other), a.page)),
    ]


def _json(path: str, answer: Callable[[Runtime, Asked], Awaitable[object]], method: str = "GET") -> Route:
    async def handler(runtime: Runtime, request: Request) -> Response:
        try:
            asked = Asked.model_validate({**request.query_params, **request.path_params})
        except ValidationError as error:
            name, problem = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"]
            raise bad_request(f"{name}: {problem}.", name) from None
        return json_response(await answer(runtime, asked))

    return admin_route(path, handler, [method])


async def _accepted(runtime: Runtime, asked: Asked) -> object:
    return {}


async def _whole_id(runtime: Runtime, asked: Asked) -> object:
    """A cheap way to learn whether a snapshot exists."""
    return {"id": (await find_snapshot(runtime.store.database, asked.id))["id"]}


async def _sessions(runtime: Runtime, asked: Asked) -> object:
    owner = SessionFilter(tenant=asked.tenant, user=asked.user)
    return await sessions.search(runtime.store.database, asked.q, owner, asked.page)


async def _memories(runtime: Runtime, asked: Asked) -> object:
    return await memories.memories_page(runtime.store, asked.tenant, asked.user or "", asked.q, asked.before)


async def _remove_memory(runtime: Runtime, asked: Asked) -> object:
    return await memories.remove_memory(runtime.store, asked.tenant, asked.user or "", asked.id)


async def _requests(runtime: Runtime, asked: Asked) -> object:
    which = Selection(asked.since, asked.day, asked.tenant, asked.policy or None)
    return await lists.requests_of_period(runtime.store.database, which, asked.only, asked.before)


async def _messages(runtime: Runtime, asked: Asked) -> object:
    return await threads.messages_at(runtime.store, await open_request(runtime.store, asked.id), asked.at)


async def _text(runtime: Runtime, asked: Asked) -> object:
    return await parts.more_text(runtime.store, await open_request(runtime.store, asked.id), asked.part, asked.offset)


async def _find(runtime: Runtime, asked: Asked) -> object:
    return await parts.find(runtime.store, await open_request(runtime.store, asked.id), asked.q)
