"""Every other `/v1/*` is relayed unchanged. With a held key, only what cannot show one tenant another's data."""

import re
from fnmatch import fnmatchcase

from starlette.requests import Request
from starlette.types import Send

from gateway.api.access import tenant_of
from gateway.api.chat import chat
from gateway.api.endpoint import end_of_body, while_connected
from gateway.api.models import model_list, model_row
from gateway.config.loader import Config
from gateway.core.api_errors import APIError, bad_request, json_response
from gateway.core.bodies import decoded_body, json_object, read_body
from gateway.pipeline.forward import send_chunk
from gateway.pipeline.runtime import Runtime
from gateway.sessions.request import headers_of
from gateway.upstreams.reply import Outgoing
from gateway.upstreams.target import Target, target_for
from policies.text.jsontext import Json, dumps

_STATELESS = {
    "GET": ("models", "models/*"),
    "POST": (
        *("completions", "embeddings", "moderations", "rerank"),
        *("audio/speech", "audio/transcriptions", "audio/translations"),
        *("images/generations", "images/edits", "images/variations"),
    ),
}
_CHAT = r"(?is)((?:.*/)?)chat/completions/?"
_USUAL_PREFIX = r"(?:v1/)*(?:openai/(?:v1/|deployments/[^/]+/)?)?"
_MODEL_IN_FORM = rb'; name="model"\r\n(?:[^\r\n]{1,200}\r\n){0,3}\r\n([^\r\n]{1,256})\r\n'


async def passthrough(runtime: Runtime, request: Request, send: Send) -> None:
    config, headers = runtime.config.current, headers_of(request)
    tenant_of(headers, config, runtime.store.tenant_secret)
    path = request.path_params["path"]
    # The upstream may resolve these after the path has been judged by its start.
    if {".", ".."} & set(path.replace("\\", "/").replace(";", "/").split("/")) or "%" in path:
        raise bad_request('The path must not hold "." or ".." segments, or be encoded twice.')
    if request.method == "POST" and (found := re.fullmatch(_CHAT, re.sub("/+", "/", path).lstrip("/"))):
        # A chat is never relayed unmanaged, under whatever path it comes.
        if not re.fullmatch(_USUAL_PREFIX, found[1]):
            _check_relayed(config, target_for(config.settings, None), "POST", path)
        await chat(runtime, request, send, found[1])
        return
    if request.method == "GET" and (listed := await _models(runtime, config, path, headers)):
        await json_response(listed)(request.scope, request.receive, send)
        return
    server = config.settings.server
    target, body = await _destination(config, await read_body(request, server.max_body, server.upload_timeout), headers)
    _check_relayed(config, target, request.method, path)

    written = request.scope["raw_path"].decode("latin-1").partition("/")[2].partition("/")[2]
    query = "" if target.own_address else request.scope["query_string"].decode("latin-1")
    outgoing = Outgoing(f"{written}?{query}" if query else written, body, headers, request.method)
    started = False
    try:
        async with while_connected(request.receive), runtime.upstreams.open(target, outgoing) as reply:
            started = True
            await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers})
            async for chunk in reply.chunks:
                await send_chunk(send, chunk)
    except APIError:
        if started:
            # Left unfinished, the response makes the server drop the connection: the only way left to say so.
            return
        raise
    await send(end_of_body())


def _check_relayed(config: Config, target: Target, method: str, path: str) -> None:
    allowed = (*_STATELESS.get(method, ()), *config.settings.upstream.relay)
    if not target.callers_key and not any(fnmatchcase(path, glob.removeprefix("/v1").lstrip("/")) for glob in allowed):
        problem = f"{method} /v1/{path[:100]} could show one tenant another's data under the gateway's key"
        raise APIError(403, "endpoint_not_relayed", f"{problem}. To allow it, list it in upstream.relay.")


async def _models(runtime: Runtime, config: Config, path: str, headers: dict[str, str]) -> Json | None:
    """None for what `upstream` alone can answer."""
    collection, _, name = path.partition("/")
    if collection != "models" or not config.settings.models:
        return None
    if not name:
        return await model_list(config, runtime.upstreams, headers)
    return model_row(name) if name in config.settings.models or target_for(config.settings, name).own_address else None


async def _destination(config: Config, body: bytes, headers: dict[str, str]) -> tuple[Target, bytes]:
    """What is meant for a model with its own address must not go to `upstream`, however it is packed."""
    if not config.settings.models or not body:
        return target_for(config.settings, None), body
    body = await decoded_body(body, headers, config.settings.server.max_body)
    if headers.get("content-type", "").lower().startswith("multipart/"):
        if found := re.search(_MODEL_IN_FORM, body):
            target = target_for(config.settings, found[1].decode(errors="replace"))
            return target, body[: found.start(1)] + target.name.encode() + body[found.end(1) :]
        return target_for(config.settings, None), body
    try:
        fields = json_object(body)
    except APIError as refusal:
        if refusal.status == 413:
            raise
        return target_for(config.settings, None), body
    target = target_for(config.settings, model if isinstance(model := fields.get("model"), str) else None)
    return target, body if target.name == target.model else dumps({**fields, "model": target.name})
