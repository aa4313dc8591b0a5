"""The two servers that the gateway is measured with: an upstream that answers at once, and a bare relay."""

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import msgspec
import uvicorn
from aiohttp import web
from aiohttp.typedefs import Handler
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from policies.dialects.events import named_event
from policies.text.jsontext import Json

REPLY = "That is on its way."
ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]}
CALL = {"id": "call", "type": "function", "function": {"name": "read", "arguments": '{"path": "src/next.py"}'}}


class _Asked(msgspec.Struct):
    user: str = ""
    """With `agent`, the reply is a tool call."""
    stream: bool = False
    max_tokens: int = 1
    """Taken as the number of chunks."""
    seed: int = 0
    """Taken as the milliseconds between them."""


def _answer(kind: str, part: str, content: str, finish: str | None) -> bytes:
    choice = {"index": 0, part: {"role": "assistant", "content": content}, "finish_reason": finish}
    return msgspec.json.encode({"id": "c", "object": kind, "created": 1, "model": "gpt-4o", "choices": [choice]})


def upstream(port: int) -> None:
    async def chat(request: web.Request) -> web.StreamResponse:
        asked = msgspec.json.decode(await request.read(), type=_Asked)
        if asked.user == "agent":
            message = {"role": "assistant", "content": None, "tool_calls": [CALL]}
            return web.json_response({"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]})
        if not asked.stream:
            return web.Response(
                body=_answer("chat.completion", "message", REPLY, "stop"), content_type="application/json"
            )
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for n in range(asked.max_tokens):
            finish = "stop" if n == asked.max_tokens - 1 else None
            await response.write(b"data: %s\n\n" % _answer("chat.completion.chunk", "delta", " word", finish))
            await asyncio.sleep(asked.seed / 1000)
        await response.write(b"data: [DONE]\n\n")
        return response

    def in_events(whole: Json, opening: list[Json], delta: Json, ending: list[Json]) -> Handler:
        async def answer(request: web.Request) -> web.StreamResponse:
            asked, id = msgspec.json.decode(await request.read(), type=_Asked), {"id": secrets.token_hex(8)}
            if not asked.stream:
                return web.json_response(whole | id)
            response = web.StreamResponse(headers={"content-type": "text/event-stream"})
            await response.prepare(request)
            for event in (*opening, *[delta] * asked.max_tokens, *ending):
                await response.write(named_event(event))
                await asyncio.sleep(asked.seed / 1000)
            return response

        return answer

    finished = {"status": "completed", "output": [ITEM]}
    responses = in_events(
        finished,
        [{"type": "response.created"}],
        {"type": "response.output_text.delta", "item_id": "m", "output_index": 0, "content_index": 0, "delta": " word"},
        [{"type": "response.completed", "response": finished}],
    )
    messages = in_events(
        {"role": "assistant", "content": [{"type": "text", "text": REPLY}], "stop_reason": "end_turn"},
        [{"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}],
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": " word"}},
        [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}],
    )

    async def anything(request: web.Request) -> web.Response:
        return web.json_response({"data": []})

    app = web.Application(client_max_size=2**27)
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/{path:.*}", anything)])
    app.add_routes([web.post("/v1/responses", responses), web.post("/v1/messages", messages)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None, backlog=4096)


def relay(port: int, base_url: str) -> None:
    """The least that any proxy which looks at a request must do, on the gateway's own stack."""

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, aiohttp.ClientSession]]:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
            yield {"http": http}

    async def chat(request: Request) -> Response:
        body = msgspec.json.decode(await request.body())
        reply = await request.state.http.post(f"{base_url}/chat/completions", data=msgspec.json.encode(body))
        if body.get("stream"):
            return StreamingResponse(reply.content.iter_any(), media_type="text/event-stream")
        return Response(await reply.read(), media_type="application/json")

    routes = [Route("/v1/chat/completions", chat, methods=["POST"]), Route("/healthz", Response())]
    app = Starlette(routes=routes, lifespan=lifespan)
    # It sits idle while the others are measured, and must not close a connection just as it is used again.
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error", timeout_keep_alive=600)


if __name__ == "__main__":
    if sys.argv[1] == "upstream":
        upstream(int(sys.argv[2]))
    else:
        relay(int(sys.argv[2]), sys.argv[3])
