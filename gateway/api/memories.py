"""`/context/memories`: what a user's later chats may be told, for that user to see and to take back."""

from starlette.requests import Request
from starlette.types import Send

from gateway.api.access import config_for, tenant_of
from gateway.core.api_errors import APIError, bad_request, json_response, store_down
from gateway.core.session_ids import identity_of, scope_of
from gateway.memory.listing import Memories, memories_of
from gateway.pipeline.runtime import Runtime
from gateway.sessions.request import headers_of
from gateway.store.database import StoreError
from policies.text.jsontext import Json

_USUAL_PAGE, _LARGEST_PAGE, _LONGEST_QUERY = 100, 500, 500


async def memories_endpoint(runtime: Runtime, request: Request, send: Send) -> None:
    config, headers = config_for(request, runtime.config), headers_of(request)
    tenant = tenant_of(headers, config, runtime.store.tenant_secret)
    who, _ = identity_of(tenant, headers, config.settings.server.session_headers)
    layers = (layer for policy in config.router.policies.values() for layer in (policy.past_chats, policy.profile))
    try:
        memories = await memories_of(runtime.store, who, [scope_of(x.scope, who, headers) for x in layers if x])
        if not memories.scopes:
            raise bad_request("Say whose memories these are, with X-User-Id or the header that `scope` names.")
        response = json_response(await answer(memories, request))
    except StoreError as error:
        raise store_down(error) from None
    await response(request.scope, request.receive, send)


async def answer(memories: Memories, request: Request) -> Json:
    if request.method == "DELETE":
        if not await memories.remove(id := request.path_params["id"]):
            raise APIError(404, "memory_not_found", "This user has no memory with that id.")
        return {"id": id, "deleted": True}
    if len(query := request.query_params.get("query", "").strip()) > _LONGEST_QUERY:
        raise bad_request(f"A query may have at most {_LONGEST_QUERY} characters.", "query")
    most, before = _number(request, "limit", _USUAL_PAGE, _LARGEST_PAGE), _number(request, "before", 2**62, 2**62)
    return {"object": "list", "data": await memories.listed(query, most, before)}


def _number(request: Request, name: str, usual: int, most: int) -> int:
    given = request.query_params.get(name) or str(usual)
    if not (given.isascii() and given.isdigit() and len(given) < 20 and 0 < int(given) <= most):
        raise bad_request(f"`{name}` must be a whole number from 1 to {most:,}.", name)
    return int(given)
