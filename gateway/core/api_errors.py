"""Errors that the gateway itself answers with, in the shape of the API that was called."""

from collections.abc import Mapping
from typing import Any

from starlette.responses import Response
from starlette.types import Scope

from policies.dialects.base import InvalidRequest
from policies.dialects.dialect import Dialect
from policies.dialects.known import CHAT, DIALECTS, MESSAGES
from policies.text.jsontext import dumps
from policies.text.reasons import Explanation


class APIError(Exception):
    def __init__(self, status: int, code: str, reason: Explanation, param: str | None = None) -> None:
        super().__init__(message := str(reason))
        self.status, self.code, self.reason, self.message, self.param = status, code, reason, message, param

    def body(self, dialect: Dialect = CHAT) -> bytes:
        return dialect.replies.error_body(self.status, self.code, self.message, self.param)

    def response(self, scope: Scope, headers: Mapping[str, str] | None = None) -> Response:
        return Response(self.body(dialect_of(scope)), self.status, headers, "application/json")


def dialect_of(scope: Scope) -> Dialect:
    """By the request's path, or else by the header that Anthropic's clients send everywhere."""
    path = scope["path"].rstrip("/") if scope["path"].startswith("/v1/") else ""
    named = (dialect for dialect in DIALECTS.values() if path.endswith((*dialect.requests.ENDPOINTS,)))
    return next(named, MESSAGES if any(name == b"anthropic-version" for name, _ in scope["headers"]) else CHAT)


def as_api_error(error: APIError | InvalidRequest) -> APIError:
    return error if isinstance(error, APIError) else bad_request(str(error), error.param)


def bad_request(message: str, param: str | None = None) -> APIError:
    return APIError(400, "invalid_request", message, param)


def store_down(error: Exception) -> APIError:
    return APIError(503, "store_unavailable", f"The gateway's store is not working ({error}).")


def json_response(value: Any, status: int = 200) -> Response:
    """Unlike Starlette's, it can carry any text that a client has sent, and our own values."""
    return Response(dumps(value), status, media_type="application/json")
