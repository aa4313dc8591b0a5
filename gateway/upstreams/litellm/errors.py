"""Gives LiteLLM's exceptions the provider's own status and words back, in the shape of the API that was called."""

import re
from typing import Any

from msgspec import Struct

from gateway.core.api_errors import APIError
from gateway.upstreams.target import Target
from policies.dialects.dialect import Dialect
from policies.dialects.known import MESSAGES
from policies.dialects.overflow import overflow_in
from policies.text.jsontext import Json, dumps, loads
from policies.text.reasons import because

_LONGEST = 2000
_RETRY_HEADERS = ("retry-after", "retry-after-ms")
# By name, since they come from httpx, its fork in OpenAI's client, and aiohttp.
_UNREACHABLE = {"ConnectError", "ConnectTimeout", "ClientConnectorError", "ConnectionTimeoutError"}
_SILENT = {"TimeoutError", "TimeoutException", "APITimeoutError"}
_CATCH_ALLS = ("APIConnectionError", "MidStreamFallbackError")
_BROKEN = {"TransportError", "ClientConnectionError", "ClientPayloadError", "StopAsyncIteration"}


class Rejection(Struct, frozen=True):
    status: int
    body: bytes
    headers: tuple[tuple[bytes, bytes], ...] = ()


def rejection_for(error: Exception, target: Target, dialect: Dialect) -> Rejection:
    """Raises a 502 or 504 `APIError` if the provider gave no answer, as the relay does."""
    causes = _causes(error)
    kinds = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    answered: Any = next((cause for cause in causes if type(cause).__name__.endswith("HTTPStatusError")), None)
    if answered is None:
        _raise_if_unanswered(kinds, target)
    # LiteLLM maps statuses to a few of its own, so the innermost is the provider's.
    stated = [getattr(cause, "status_code", None) for cause in causes if type(cause).__name__ not in _CATCH_ALLS]
    stated.append(answered.response.status_code if answered else None)
    status = next((code for code in reversed(stated) if isinstance(code, int) and 400 <= code < 600), 502)

    said = [str(cause.message) for cause in causes if getattr(cause, "message", None)] or [type(error).__name__]
    detail = next(filter(None, map(_detail, reversed(said))), {})
    message = str(detail.get("message") or re.split(r"\n(?:Traceback|Received Messages)", said[-1])[0])
    too_long = "ContextWindowExceededError" in kinds or overflow_in(status, dumps(detail or message))
    code = "context_length_exceeded" if too_long else detail.get("code") or detail.get("type")
    ours = loads(APIError(status, code if isinstance(code, str) else "upstream_error", "").body(dialect))
    # The provider's other fields stay, since some hold the size of the window.
    fields = detail | ours["error"] | {"message": message[:_LONGEST]}
    if dialect is not MESSAGES:
        fields["param"] = detail.get("param")
    elif str(detail.get("type")).endswith("_error"):
        fields["type"] = detail["type"]
    body = dumps(ours | {"error": fields})
    return Rejection(status, _without_secrets(body, target), _retry_headers(causes))


def _raise_if_unanswered(kinds: set[str], target: Target) -> None:
    provider = f"The provider of {target.model}"
    if kinds & _UNREACHABLE:
        raise APIError(502, "upstream_unreachable", because("failure.provider_unreachable", provider)) from None
    if kinds & _SILENT:
        raise APIError(504, "upstream_timeout", because("failure.timeout", target.timeout)) from None
    if kinds & _BROKEN:
        raise APIError(502, "upstream_broke", because("failure.provider_broke", provider)) from None


def _causes(error: BaseException) -> list[Any]:
    """Outermost first."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    return causes


def _detail(text: str) -> Json:
    """The provider's error object, which LiteLLM quotes after words of its own."""
    try:
        body = loads(text[text.index("{") : text.rindex("}") + 1])
    except (ValueError, RecursionError):
        return {}
    detail: Json = body["error"] if isinstance(body.get("error"), dict) else body
    return detail if "message" in detail else {}


def _retry_headers(causes: list[Any]) -> tuple[tuple[bytes, bytes], ...]:
    found: dict[str, str] = {}
    for cause in causes:
        headers = getattr(cause, "litellm_response_headers", None) or getattr(cause, "headers", None) or {}
        found |= {name: str(headers[name]) for name in _RETRY_HEADERS if name in headers}
    return tuple((name.encode(), value.encode()) for name, value in found.items())


def _without_secrets(body: bytes, target: Target) -> bytes:
    named = (value for name, value in target.settings.params.items() if re.search("key|secret|token|cred", name))
    for secret in (target.key, *named):
        if isinstance(secret, str) and len(secret) >= 8:
            body = body.replace(dumps(secret)[1:-1], b"(key)")
    return body
