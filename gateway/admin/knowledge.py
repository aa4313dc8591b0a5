"""The admin API of the knowledge base."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from gateway.api.admin_guard import admin_route
from gateway.core.api_errors import APIError, bad_request, json_response
from gateway.core.bodies import read_body
from gateway.knowledge import operator_search
from gateway.knowledge.catalogue import Catalogue, checked_collection, is_name
from gateway.knowledge.formats import encoding_named
from gateway.knowledge.ingest import LARGEST_FILE, Ingest
from gateway.knowledge.reading import Unreadable
from gateway.pipeline.runtime import Runtime


def routes() -> list[BaseRoute]:
    collection = "/admin/kb/collections/{collection}"
    return [
        admin_route("/admin/kb/search", _search),
        admin_route("/admin/kb/collections", _collections),
        admin_route(collection, _documents),
        admin_route(collection, _drop, ["DELETE"]),
        admin_route(collection + "/documents/{name:path}", _put, ["PUT"]),
        admin_route(collection + "/documents/{name:path}", _remove, ["DELETE"]),
    ]


async def _search(runtime: Runtime, request: Request) -> Response:
    given, searcher = request.query_params, runtime.searcher
    if not (text := given.get("q", "").strip()):
        raise bad_request("Give the question as q.", "q")
    if not ((limit := given.get("limit", "10")).isdecimal() and len(limit) <= 3):
        raise bad_request("limit must be a number below 1000.", "limit")
    config, collections = runtime.config.current, given.getlist("collection")
    return json_response(
        await operator_search.search(
            searcher.lookup, searcher.models, config, text, collections, given.get("policy"), int(limit)
        )
    )


async def _collections(runtime: Runtime, request: Request) -> Response:
    return json_response({"collections": await Catalogue(runtime.store.database).collections()})


async def _documents(runtime: Runtime, request: Request) -> Response:
    catalogue, collection = Catalogue(runtime.store.database), request.path_params["collection"]
    await catalogue.require(collection)
    return json_response({"documents": list((await catalogue.entries(collection)).values())})


async def _put(runtime: Runtime, request: Request) -> Response:
    """The body is the file itself."""
    collection, name = checked_collection(request.path_params["collection"]), request.path_params["name"]
    if not is_name(name):
        raise bad_request("The document's name is empty, too long, or not printable.")
    encoding, server = encoding_named(request.query_params.get("encoding")), runtime.config.current.settings.server
    data, catalogue = (
        await read_body(request, server.max_body, server.upload_timeout),
        Catalogue(runtime.store.database),
    )
    known = await catalogue.entries(collection, name)
    adding = Ingest(catalogue, collection, known, runtime.count, encoding, max(server.max_body, LARGEST_FILE))
    try:
        await adding.add(name, data)
    except Unreadable as error:
        problem = str(error).replace("--encoding", "?encoding=").replace("--max-size", "server.max_body")
        raise APIError(422, "unreadable_document", f"{name} {problem}.") from None
    await adding.finish()
    return json_response(adding.report, 201 if adding.report.added else 200)


async def _remove(runtime: Runtime, request: Request) -> Response:
    collection, name = request.path_params["collection"], request.path_params["name"]
    return json_response({"removed": await Catalogue(runtime.store.database).remove_named(collection, [name])})


async def _drop(runtime: Runtime, request: Request) -> Response:
    return json_response({"removed": await Catalogue(runtime.store.database).drop(request.path_params["collection"])})
