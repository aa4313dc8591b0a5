"""Starts each server in a process of its own, on loopback, so that its CPU time and memory are its alone."""

import asyncio
import io
import json
import os
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from gateway.upstreams.litellm.library import OFFLINE
from policies.text.jsontext import Json

KEY = "sk-benchmark"


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    http: aiohttp.ClientSession
    process: psutil.Process
    start_seconds: float
    config: Path

    @property
    def store(self) -> Path:
        return self.config.with_name("store.db")

    @property
    def cpu_seconds(self) -> float:
        return sum(sum(p.cpu_times()[:2]) for p in (self.process, *self.process.children(recursive=True)))

    @property
    def megabytes(self) -> float:
        return self.process.memory_info().rss / 2**20

    async def chat(self, body: Json | bytes, session: str, path: str = "chat/completions") -> bytes:
        data = body if isinstance(body, bytes) else json.dumps({"model": "gpt-4o", **body}).encode()
        headers = {"x-session-id": session, "authorization": f"Bearer {KEY}", "content-type": "application/json"}
        async with self.http.post(f"{self.url}/v1/{path}", data=io.BytesIO(data), headers=headers) as response:
            response.raise_for_status()
            return await response.read()


@asynccontextmanager
async def _running(
    command: Sequence[str], config: Json | None = None, ready: str = "/healthz"
) -> AsyncIterator[Server]:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port, path, log = str(free.getsockname()[1]), Path(folder, "config.yaml"), Path(folder, "log")
        free.close()
        path.write_text(json.dumps(config))
        words = [{"PORT": port, "CONFIG": str(path)}.get(word, word) for word in command]
        environment = os.environ | OFFLINE
        started, url = time.perf_counter(), f"http://127.0.0.1:{port}"
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(*words, stdout=output, stderr=output, env=environment)
        try:
            # uvicorn closes a connection that has been idle for 5 s, and one that is reused just then fails.
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2)) as http:
                while not await _answers(http, url + ready):
                    if process.returncode is not None or time.perf_counter() - started > 120:
                        raise RuntimeError(f"{words[0]} did not start: {log.read_text()[-2000:]}")
                    await asyncio.sleep(0.02)
                yield Server(url, http, psutil.Process(process.pid), time.perf_counter() - started, path)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _answers(http: aiohttp.ClientSession, url: str) -> bool:
    with suppress(aiohttp.ClientError):
        async with http.get(url) as response:
            return response.ok
    return False


def upstream() -> AbstractAsyncContextManager[Server]:
    return _running([sys.executable, "-m", "benchmarks.peers", "upstream", "PORT"])


def relay(base_url: str) -> AbstractAsyncContextManager[Server]:
    return _running([sys.executable, "-m", "benchmarks.peers", "relay", "PORT", base_url])


def gateway(base_url: str, **settings: Any) -> AbstractAsyncContextManager[Server]:
    """`hybrid` at 8,000 tokens with no summariser, on SQLite, logging each request."""
    policies = {"hybrid": {"budget": 8000, "summary": {"method": "rules"}}}
    config = {"upstream": {"base_url": base_url}, "store": "sqlite:///store.db", "policies": policies} | settings
    return _running([sys.executable, "-m", "gateway", "serve", "--config", "CONFIG", "--port", "PORT"], config)


def litellm(program: str, base_url: str) -> AbstractAsyncContextManager[Server]:
    model = {"model_name": "gpt-4o", "litellm_params": {"model": "openai/gpt-4o", "api_base": base_url, "api_key": KEY}}
    config = {"model_list": [model], "general_settings": {"master_key": KEY}, "litellm_settings": {"telemetry": False}}
    return _running(
        [program, "--config", "CONFIG", "--host", "127.0.0.1", "--port", "PORT"], config, "/health/liveliness"
    )
