"""Every other `/v1/*` is relayed unchanged. With a held key, only what cannot show one tenant another's data."""

import re

from starlette.requests import Request
from starlette.types import Send

from gateway.api.access import check_relayed, config_for, tenant_of
from gateway.api.endpoint import end_of_body, while_connected
from gateway.api.models import model_list, model_row
from gateway.config.loader import Config
from gateway.core.api_errors import APIError, json_response, store_down
from gateway.core.bodies import decoded_body, json_object, read_body
from gateway.core.session_ids import identity_of
from gateway.pipeline.exchange import NOT_MANAGED
from gateway.pipeline.forward import send_chunk
from gateway.pipeline.runtime import Runtime
from gateway.sessions.request import headers_of
from gateway.store.database import StoreError
from gateway.store.provider_ids import OwnedReply, forget_reply, meant_by, replies_named
from gateway.upstreams.reply import Outgoing
from gateway.upstreams.target import Target, target_for
from policies.text.jsontext import Json, dumps

_OF_A_RESPONSE = r"responses/([^/]+)(?:/cancel)?"
"""Not `input_items`, which would show the operator's instructions and documents to the caller."""
_GONE = (200, 204, 404, 405)
"""The provider has deleted a response, or keeps none."""
_MODEL_IN_FORM = rb'; name="model"\r\n(?:[^\r\n]{1,200}\r\n){0,3}\r\n([^\r\n]{1,256})\r\n'


async def passthrough(runtime: Runtime, request: Request, send: Send) -> None:
    config, headers = config_for(request, runtime.config), headers_of(request)
    tenant, path = tenant_of(headers, config, runtime.store.tenant_secret), request.path_params["path"]
    if request.method == "GET" and (listed := await _models(runtime, config, path, headers)):
        await json_response(listed)(request.scope, request.receive, send)
        return
    server = config.settings.server
    target, body = await _destination(config, await read_body(request, server.max_body, server.upload_timeout), headers)
    own = None
    if named := re.fullmatch(_OF_A_RESPONSE, path):
        own = await _own_reply(runtime, config, tenant, headers, named[1])
        target = target_for(config.settings, own.reply.model if own else None)
    else:
        check_relayed(config, target, request.method, path)
    runtime.metrics.note_relayed(path)

    written = request.scope["raw_path"].decode("latin-1").partition("/")[2].partition("/")[2]
    query = "" if target.own_address else request.scope["query_string"].decode("latin-1")
    outgoing = Outgoing(f"{written}?{query}" if query else written, body, headers, request.method)
    started = False
    try:
        async with while_connected(request.receive), runtime.upstreams.open(target, outgoing) as reply:
            if named and own and request.method == "DELETE" and reply.status in _GONE:
                await _forget(runtime, named[1], own)
            started = True
            await send(
                {"type": "http.response.start", "status": reply.status, "headers": [*reply.headers, NOT_MANAGED]}
            )
            async for chunk in reply.chunks:
                await send_chunk(send, chunk)
    except APIError:
        if started:
            # Left unfinished, the response makes the server drop the connection: the only way left to say so.
            return
        raise
    await send(end_of_body())


async def _own_reply(
    runtime: Runtime, config: Config, tenant: str, headers: dict[str, str], id: str
) -> OwnedReply | None:
    """With a held key, a stored response must be the caller's own."""
    settings, who = config.settings, identity_of(tenant, headers)[0]
    try:
        candidates = (await replies_named(runtime.store.database, [id])).get(id, [])
    except StoreError as error:
        raise store_down(error) from None
    if len(meant := meant_by(who, candidates)) > 1:
        raise APIError(404, "not_found", f"More than one response has the id {id[:100]!r}. Send X-Session-Id.")
    may_pass = target_for(settings, None).callers_key or (
        not candidates and settings.upstream.relays(f"responses/{id}")
    )
    if (found := next(iter(meant), None)) is None and not may_pass:
        raise APIError(404, "not_found", f"The gateway has no response with the id {id[:100]!r} for this key and user.")
    return found


async def _forget(runtime: Runtime, id: str, found: OwnedReply) -> None:
    try:
        await forget_reply(runtime.store.database, id, found)
    except StoreError as error:
        raise store_down(error) from None
    runtime.cache.forget(found.owner.key)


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
