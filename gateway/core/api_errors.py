"""Errors that the gateway itself answers with, in OpenAI's shape."""

from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from policies.dialects.known import CHAT
from policies.text.jsontext import dumps


class APIError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.param = status, code, message, param

    @property
    def body(self) -> bytes:
        return CHAT.replies.error_body(self.status, self.code, self.message, self.param)

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return Response(self.body, self.status, headers, "application/json")


def bad_request(message: str, param: str | None = None) -> APIError:
    return APIError(400, "invalid_request", message, param)


def store_down(error: Exception) -> APIError:
    return APIError(503, "store_unavailable", f"The gateway's store is not working ({error}).")


def json_response(value: Any, status: int = 200) -> Response:
    """Unlike Starlette's, it can carry any text that a client has sent, and our own values."""
    return Response(dumps(value), status, media_type="application/json")
