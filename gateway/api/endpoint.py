"""What every client endpoint does: limit the load, refuse in its API's shape, and stop when the client goes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from gateway.core.api_errors import APIError, as_api_error, dialect_of
from gateway.pipeline.runtime import Runtime
from policies.dialects.base import InvalidRequest

Handler = Callable[[Runtime, Request, Send], Awaitable[None]]


class Endpoint:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        runtime: Runtime = scope["state"]["runtime"]
        runtime.open_requests += 1
        begun: list[Message] = []

        def send_noted(message: Message) -> Awaitable[None]:
            if not begun:
                begun.append(message)
            return send(message)

        try:
            most = runtime.config.current.settings.server.max_requests
            if runtime.open_requests > most:
                busy = APIError(503, "gateway_busy", f"The gateway is serving {most:,} requests (server.max_requests).")
                await busy.response(scope, {"retry-after": "1"})(scope, receive, send)
            else:
                await self._handler(runtime, Request(scope, receive), send_noted)
        except (APIError, InvalidRequest) as error:
            await as_api_error(error).response(scope)(scope, receive, send)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            # The server cancels a request only when the time to drain has run out.
            ended = APIError(503, "shutting_down", "The gateway is shutting down, and this took too long. Try again.")
            if not begun:
                await ended.response(scope)(scope, receive, send)
            elif any(value.startswith(b"text/event-stream") for _, value in begun[0]["headers"]):
                dialect = dialect_of(scope)
                await send({"type": "http.response.body", "body": dialect.replies.error_event(ended.body(dialect))})
            else:
                raise
        finally:
            runtime.open_requests -= 1


@asynccontextmanager
async def while_connected(receive: Receive) -> AsyncIterator[Callable[[], bool]]:
    """Cancels the block, and raises `ClientDisconnect`, if the client goes. The body must have been read.

    It yields a function that says whether the client has gone.
    """
    try:
        async with asyncio.timeout(None) as deadline:

            async def watch() -> None:
                while (await receive())["type"] != "http.disconnect":
                    pass
                deadline.reschedule(0)

            watcher = asyncio.create_task(watch())
            try:
                yield lambda: watcher.done() and not watcher.cancelled()
            finally:
                watcher.cancel()
    except TimeoutError:
        if deadline.expired():
            raise ClientDisconnect from None
        raise


async def send_whole(send: Send, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
    await send(
        {"type": "http.response.start", "status": status, "headers": [*headers, (b"content-length", b"%d" % len(body))]}
    )
    await send({"type": "http.response.body", "body": body})


def end_of_body() -> Message:
    return {"type": "http.response.body", "body": b""}
