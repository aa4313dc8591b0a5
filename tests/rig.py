"""A real gateway in front of a recording upstream, both on loopback."""

import asyncio
import json
import multiprocessing
import os
import socket
import sys
import tempfile
import uuid
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path

import aiohttp
import openai
import uvicorn
import yaml
from aiohttp import web

from gateway.config.live import LiveConfig
from gateway.config.source import Source
from gateway.server.app import create_app
from gateway.server.workers import KEEP_ALIVE
from gateway.snapshots.queries import NotFound, find_snapshot
from gateway.snapshots.snapshot import load_snapshot
from gateway.store.store import open_store
from tests import forked

ROOT = Path(__file__).parent.parent
CTXMODE = (sys.executable, "-m", "gateway")
POSTGRES = os.environ.get("CTXMODE_TEST_POSTGRES")
SUMMARISER = "summariser"

_FIRST_PORT = 20_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = iter(range(_FIRST_PORT, _FIRST_PORT + 500))


def completion(content="OK.", finish="stop", usage=None, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    body = {"id": "c1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    return body | ({"usage": usage} if usage else {})


def event(delta=None, finish=None, index=0, **fields):
    choices = [] if fields else [{"index": index, "delta": delta or {}, "finish_reason": finish}]
    chunk = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices, **fields}
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()


DONE = b"data: [DONE]\n\n"


async def stream(request, *chunks):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for chunk in chunks:
        await response.write(chunk)
    return response


def error(status, message="no", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


def once(released, reply=lambda _: completion()):
    """A handler that answers only once the event is set."""

    async def handler(request):
        await released.wait()
        return reply(request)

    return handler


def stopping(text):
    async def handler(request):
        await stream(request, event({"content": text}))
        await asyncio.Event().wait()

    return handler


async def stop(gateway, body, *, session="s", headers=(), path="/v1/chat/completions", until=b"\n\n"):
    """Reads the start of a streamed reply, and closes the connection."""
    headers = {"authorization": "Bearer key-a", **({"x-session-id": session} if session else {}), **dict(headers)}
    async with gateway.http.post(
        gateway.url + path, data=json.dumps(body | {"stream": True}), headers=headers
    ) as reply:
        await reply.content.readuntil(until)
        reply.close()


async def eventually(check, seconds=15):
    """Waits for something that happens in the background. `check` may be a coroutine function."""
    async with asyncio.timeout(seconds):
        while True:
            found = check()
            if found := (await found if asyncio.iscoroutine(found) else found):
                return found
            await asyncio.sleep(0.02)


def free_port():
    """Below the range that the system hands out, and this worker's own, so no other test takes it meanwhile."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        return json.dumps(self.messages, ensure_ascii=False)


class Upstream:
    """Answers a chat with `reply`, or with the next of `script`: a response, a body, or a handler of the request.

    Chats for the model `SUMMARISER` go to `summarise`, and other paths to the handlers in `paths`.
    """

    def __init__(self):
        self.reply, self.script, self.paths = "OK.", [], {}
        self.chats, self.summaries, self.others = [], [], []
        self.summarise = lambda received: error(500)

    @property
    def last(self):
        return self.chats[-1]

    async def _handle(self, request):
        received = Received(request.method, request.raw_path, request.headers, await request.read())
        if request.method != "POST" or not request.path.endswith("/chat/completions"):
            self.others.append(received)
            answer = self.paths.get(request.path, web.json_response({"object": "list", "data": []}))
        elif received.body.get("model") == SUMMARISER:
            self.summaries.append(received)
            answer = self.summarise(received)
        else:
            self.chats.append(received)
            answer = self.script.pop(0) if self.script else self._usual(request, received)
        answer = answer(request) if callable(answer) and not isinstance(answer, web.StreamResponse) else answer
        answer = await answer if asyncio.iscoroutine(answer) else answer
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)

    def _usual(self, request, received):
        if received.body.get("stream"):
            return stream(request, event({"role": "assistant", "content": self.reply}), event(finish="stop"), DONE)
        return completion(self.reply)

    @asynccontextmanager
    async def running(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        try:
            yield self
        finally:
            await runner.cleanup()


@dataclass
class Answer:
    status: int
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def problem(self):
        return self.body["error"]["message"]


@dataclass
class Ran:
    status: int
    out: str
    err: str


async def run_cli(*words, cwd, env=None):
    environment = {**os.environ, "XDG_DATA_HOME": str(Path(cwd) / "data"), **(env or {})}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.forked"])
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "out"), Path(folder, "err")
        process = context.Process(target=forked.command, args=(list(map(str, words)), cwd, environment, *outputs))
        process.start()
        # Starting a process polls all the others, and whichever of two threads reads a status second finds none.
        await asyncio.to_thread(wait, [process.sentinel])
        process.join()
        return Ran(process.exitcode, *(path.read_bytes().decode() for path in outputs))


class Gateway:
    """Its default policy, `test`, is `hybrid` with no summariser."""

    def __init__(self, folder, upstream, store, http):
        self.folder, self.upstream, self.store, self.http = folder, upstream, store, http
        self.config = folder / "config.yaml"

    def configure(self, top=None, **policy):
        policies = {"test": {"extends": "hybrid", "summary": {"method": "rules"}, **policy}}
        config = {"upstream": {"base_url": self.upstream.url}, "store": self.store, "default_policy": "test"}
        config |= {**(top or {}), "policies": policies | (top or {}).get("policies", {})}
        written = {key: value for key, value in config.items() if value is not None}
        self.config.write_text(yaml.safe_dump(written, allow_unicode=True, sort_keys=False), encoding="utf-8")

    @asynccontextmanager
    async def in_process(self):
        app = create_app(LiveConfig(Source(self.config)))
        settings = uvicorn.Config(app, log_config=None, ws="none", timeout_keep_alive=KEEP_ALIVE)
        server, listener = uvicorn.Server(settings), socket.create_server(("127.0.0.1", 0))
        # asyncio does not set this on such a socket's connections, and each reply would then wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        settings.load()
        server.lifespan = settings.lifespan_class(settings)
        await server.startup([listener])
        assert server.started
        self.runtime = server.lifespan.state["runtime"]
        try:
            yield self
        finally:
            await server.shutdown([listener])

    @asynccontextmanager
    async def as_process(self, *words):
        """For tests that kill it. What it prints is in `log`."""
        port = free_port()
        self.url, self.log = f"http://127.0.0.1:{port}", self.folder / f"serve-{port}.log"
        with self.log.open("wb") as log:
            command = (*CTXMODE, "serve", "--config", str(self.config), "--port", str(port), *words)
            process = self.process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=log, stderr=log)

        async def answers():
            assert process.returncode is None, self.log.read_text()
            with suppress(aiohttp.ClientError):
                return (await self.request("GET", "/healthz")).status == 200

        try:
            await eventually(answers, 60)
            yield self
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()

    async def request(self, method, path, *, key="key-a", headers=None, **options):
        headers = {**({"authorization": f"Bearer {key}"} if key else {}), **(headers or {})}
        async with self.http.request(method, self.url + path, headers=headers, **options) as response:
            return Answer(response.status, response.headers, await response.read())

    async def refuses_connections(self):
        try:
            await self.request("GET", "/healthz")
        except aiohttp.ClientError as failure:
            return isinstance(failure, aiohttp.ClientConnectorError)

    async def send(self, messages, *, session="s", user=None, key="key-a", headers=None, **fields):
        named = {"x-session-id": session, "x-user-id": user, **(headers or {})}
        named = {name: value for name, value in named.items() if value is not None}
        body = {"model": "gpt-4o", "messages": messages, **fields}
        return await self.request("POST", "/v1/chat/completions", key=key, headers=named, json=body)

    async def chat(self, messages, **options):
        """A request that must succeed. Returns what the upstream last received, with the `answer`."""
        answer = await self.send(messages, **options)
        assert answer.status == 200, answer.raw
        self.upstream.last.answer = answer
        return self.upstream.last

    async def play(self, history, **options):
        """Sends each request that a client would have made to arrive at `history`."""
        for n, message in enumerate(history):
            if message["role"] == "assistant":
                self.upstream.script.append(completion(**{k: v for k, v in message.items() if k != "role"}))
                await self.chat(history[:n], **options)

    def client(self, **options):
        """The official client. Use it with `async with`."""
        options = {"max_retries": 0, "default_headers": {"X-Session-Id": "s"}, **options}
        return openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key="key-a", **options)

    async def snapshot(self, answer=None):
        """Of an answer or an id, as `ctxmode show --json` gives it. Default: the newest."""
        answer = getattr(answer, "answer", answer)
        id = answer.headers["x-context-snapshot"] if hasattr(answer, "headers") else answer
        async with open_store(self.store) as store:

            async def written():
                """A failed attempt is recorded after its client has heard of it."""
                with suppress(NotFound):
                    return await find_snapshot(store.database, id)

            snapshot = await load_snapshot(store, await eventually(written))
        return json.loads(json.dumps(snapshot.as_json()))

    async def sql(self, query):
        async with open_store(self.store) as store, store.database.reading() as connection:
            return [tuple(row) for row in await connection.exec_driver_sql(query)]

    async def cli(self, *words, status=0):
        ran = await run_cli(*words, "--config", self.config, cwd=self.folder)
        assert ran.status == status, ran.out + ran.err
        return ran.out + (ran.err if status else "")


@asynccontextmanager
async def new_postgres_database(options=""):
    import asyncpg

    name, connection = f"test_{uuid.uuid4().hex}", await asyncpg.connect(POSTGRES)
    await connection.execute(f"CREATE DATABASE {name} {options}")
    try:
        yield f"{POSTGRES.rpartition('/')[0]}/{name}"
    finally:
        await connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
        await connection.close()
