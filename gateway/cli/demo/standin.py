"""Not a language model. It can only quote what it was sent, which makes it an honest witness to what that was."""

import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from gateway.cli.demo.story import turns
from policies.dialects.chat.messages import text_of
from policies.text.jsontext import Json, dumps, loads
from policies.text.terms import terms

MODEL = "stand-in"
LABEL = "[stand-in model]"

_ASKS = r"[?？]\W*$"
_BLOCK_END = r"</\w+>\n\n"


def answer(messages: list[Json]) -> str:
    *blocks, question = re.split(_BLOCK_END, text_of(messages[-1]))
    if scripted := dict(turns()).get(question):
        return scripted
    if not re.search(_ASKS, question):
        return f"{LABEL} Noted."
    earlier = [text_of(message) for message in messages[:-1] if message["role"] == "user"]
    lines = [line for text in (*earlier, *blocks) for line in text.splitlines() if line and line[0] != "<"]
    wanted = set(terms(question))
    told = [re.sub(r"^(- |(\d+ )?user: ?)", "", line) for line in reversed(lines) if not re.search(_ASKS, line)]
    best = max(told, key=lambda line: len(wanted.intersection(terms(line))), default="")
    if 2 * len(wanted.intersection(terms(best))) < max(len(wanted), 1):
        return f"{LABEL} I was sent nothing about that."
    return f'{LABEL} I was sent: "{best}"'


@asynccontextmanager
async def serving_stand_in() -> AsyncIterator[str]:
    """Gives its base URL, on loopback."""
    app = web.Application(client_max_size=2**26)
    app.add_routes([web.post("/v1/chat/completions", _chat), web.get("/v1/models", _models)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


async def _models(request: web.Request) -> web.Response:
    return web.json_response({"object": "list", "data": [{"id": MODEL, "object": "model", "max_model_len": 128_000}]})


async def _chat(request: web.Request) -> web.Response:
    body = loads(await request.read())
    message = {"role": "assistant", "content": answer(body["messages"])}
    head = {"id": "chatcmpl-stand-in", "created": int(time.time()), "model": MODEL}
    kind, part = ("chat.completion.chunk", "delta") if body.get("stream") else ("chat.completion", "message")
    reply = dumps(head | {"object": kind, "choices": [{"index": 0, part: message, "finish_reason": "stop"}]})
    if body.get("stream"):
        return web.Response(body=b"data: %s\n\ndata: [DONE]\n\n" % reply, content_type="text/event-stream")
    return web.Response(body=reply, content_type="application/json")
