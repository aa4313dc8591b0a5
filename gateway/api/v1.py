"""Every request under `/v1`: a conversation is managed, in whichever API it comes, and anything else is relayed."""

from msgspec.structs import replace
from starlette.requests import Request
from starlette.types import Send

from gateway.api.chat import chat
from gateway.api.counting import count
from gateway.api.passthrough import passthrough
from gateway.core.api_errors import APIError, bad_request
from gateway.pipeline.runtime import Runtime
from gateway.upstreams.paths import managed_path


async def v1(runtime: Runtime, request: Request, send: Send) -> None:
    written = request.path_params["path"]
    # The upstream may resolve these after the path has been judged by its start.
    if {".", ".."} & set(written.replace("\\", "/").replace(";", "/").split("/")) or "%" in written:
        raise bad_request('The path must not hold "." or ".." segments, or be encoded twice.')
    if request.method == "POST" and (path := managed_path(written)):
        if query := request.scope["query_string"]:
            path = replace(path, query=query.decode("latin-1"))
        return await (count if path.action == "count" else chat)(runtime, request, send, path)
    if request.headers.get("upgrade", "").lower() == "websocket":
        # This status, and no other, makes Codex fall back at once.
        raise APIError(426, "websocket_not_served", "The gateway does not serve WebSockets. Send the request by HTTP.")
    return await passthrough(runtime, request, send)
