"""`/context/pins`: text that an application keeps in front of the model, for one session or for all of a user's."""

import time
from typing import Any

from sqlalchemy import func, select
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from gateway.api.access import config_for, tenant_of
from gateway.core.api_errors import APIError, bad_request, json_response, store_down
from gateway.core.bodies import json_object, read_body
from gateway.core.identity import Identity, pin_id
from gateway.core.session_ids import identity_of
from gateway.pipeline.runtime import Runtime
from gateway.sessions.request import headers_of
from gateway.store.database import StoreError
from gateway.store.tables import pins
from gateway.upstreams.pool import CallFailed
from gateway.upstreams.target import target_for

MOST_PINS, LONGEST_PIN = 50, 2000


async def pins_endpoint(runtime: Runtime, request: Request, send: Send) -> None:
    config, headers = config_for(request, runtime.config), headers_of(request)
    tenant = tenant_of(headers, config, runtime.store.tenant_secret)
    who, _ = identity_of(tenant, headers, config.settings.server.session_headers)
    if not who.pin_scopes:
        raise bad_request("Say whose pins these are, with X-Session-Id, X-User-Id or both.")
    try:
        if request.method == "POST":
            data = await read_body(request, 64 * 2**10, config.settings.server.upload_timeout)
            text = _text(json_object(data).get("text"))
            if not config.tenant:
                await _check_known(runtime, who, headers)
            response = await _add(runtime, who, text)
        elif request.method == "DELETE":
            response = await _remove(runtime, who, request.path_params["id"])
        else:
            found = await runtime.store.pinned.stored(who)
            response = json_response({"object": "list", "data": list(map(_shown, found))})
    except StoreError as error:
        raise store_down(error) from None
    await response(request.scope, request.receive, send)


def _text(value: Any) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= LONGEST_PIN:
        raise bad_request(f'"text" must be a string of 1 to {LONGEST_PIN:,} characters.', "text")
    return value.strip()


async def _add(runtime: Runtime, who: Identity, text: str) -> Response:
    database, scope = runtime.store.database, who.pin_scopes[-1]
    owner = {"scope": scope, "tenant": who.tenant, "user_id": who.user, "session_id": who.session}
    row = owner | {"id": pin_id(scope, text), "text": text, "created_at": time.time()}
    async with database.writing() as connection:
        await connection.execute(database.insert(pins).on_conflict_do_nothing(), row)
        if (await connection.scalar(select(func.count()).where(pins.c.scope == scope)) or 0) > MOST_PINS:
            raise bad_request(f"A session or a user may have at most {MOST_PINS} pins. Remove one first.")
    runtime.store.pinned.add(scope, pin_id(scope, text))
    return json_response(_shown(row), 201)


async def _remove(runtime: Runtime, who: Identity, id: str) -> Response:
    if not await runtime.store.pinned.remove(who, id):
        raise APIError(404, "pin_not_found", "This session and user have no pin with that id.")
    return json_response({"id": id, "deleted": True})


async def _check_known(runtime: Runtime, who: Identity, headers: dict[str, str]) -> None:
    """A made-up key must not be able to fill the store. One that has never been used is tried on the upstream."""
    target, admission = target_for(runtime.config.current.settings, None), runtime.recorder.admission
    if not target.callers_key or await admission.was_accepted(runtime.store, who.tenant):
        return
    try:
        await runtime.upstreams.call(target, "models", None, headers, 10)
        admission.note(who.tenant, 200)
    except CallFailed as failure:
        if failure.status == 401:
            raise APIError(401, "invalid_api_key", "The upstream refused this key.") from None
        if not admission.allow_unproven():
            raise APIError(429, "key_not_proven", "Make one chat request with this key first.") from None


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    return {"id": row["id"], "text": row["text"], "scope": "session" if row["session_id"] else "user"}
