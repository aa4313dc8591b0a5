"""Starts the gateway, plays the story under each policy, and prints what was measured."""

import asyncio
import shlex
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import aiohttp
import uvicorn
from msgspec import Struct

from gateway.cli.demo import story
from gateway.cli.demo.standin import MODEL, serving_stand_in
from gateway.cli.terminal import say, say_table
from gateway.config.loader import load
from gateway.config.source import Source
from gateway.core.errors import OperatorError
from gateway.inspector.link import link, note_address
from gateway.server.listener import address_of, listen
from gateway.server.workers import Worker, uvicorn_settings
from gateway.store.store import open_store

_CONFIG = f"""\
# The demo's config. Save an edit, and the next request follows it.
upstream: {{base_url: "UPSTREAM"}}
store: sqlite:///demo.db
default_policy: hybrid
policies:
  window: {{budget: {story.BUDGET}}}
  hybrid: {{budget: {story.BUDGET}, summary: {{method: rules}}}}    # the stand-in cannot summarise
  remembering: {{extends: hybrid, past_chats: {{}}}}
"""


class Played(Struct, frozen=True):
    policy: str
    received: list[int]
    sent: list[int]
    answers: list[str]


def run_demo(port: int, *, stay: bool) -> None:
    # So that the store is deleted however the demo is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="ctxmode-demo-") as folder, suppress(KeyboardInterrupt):
        asyncio.run(_run(Path(folder) / "config.yaml", port, stay))


async def _run(path: Path, port: int, stay: bool) -> None:
    async with serving_stand_in() as upstream:
        await asyncio.to_thread(path.write_text, _CONFIG.replace("UPSTREAM", upstream))
        source = Source(path)
        with _listener(path, port) as listener:
            url = address_of(listener)
            server = uvicorn.Server(uvicorn_settings(Worker(source, "warning"), load(source)))
            serving = asyncio.create_task(server.serve([listener]))
            try:
                say("The real gateway, on SQLite, in front of a stand-in model that can only quote what it is sent.")
                say(f"A customer says four things, chats for {len(story.turns())} turns, then asks about them.")
                say(f"The budget is {story.BUDGET:,} tokens.\n")
                async with aiohttp.ClientSession(url, raise_for_status=True) as http:
                    _report([await _play(http, policy) for policy in ("window", "hybrid")])
                    await _second_chat(http)
                if stay:
                    async with open_store(source.store_url()) as store:
                        await note_address(store.database, url)
                    _invite(url, path, store.admin_token)
                    await asyncio.shield(serving)
            finally:
                server.should_exit = True
                await serving


def _listener(path: Path, port: int) -> socket.socket:
    try:
        return listen(load(Source(path, {"server.port": port})))
    except OperatorError:
        return listen(load(Source(path, {"server.port": 0})))


async def _play(http: aiohttp.ClientSession, policy: str) -> Played:
    played, messages = Played(policy, [], [], []), [{"role": "system", "content": story.SYSTEM}]
    headers = {"X-Session-Id": f"demo-{policy}", "X-Context-Policy": policy}
    for text in [*(asks for asks, _ in story.turns()), *(question.question for question in story.QUESTIONS)]:
        messages.append({"role": "user", "content": text})
        async with http.post("/v1/chat/completions", json={"model": MODEL, "messages": messages}, headers=headers) as r:
            messages.append((await r.json())["choices"][0]["message"])
        played.received.append(int(r.headers["X-Context-Tokens-Received"]))
        played.sent.append(int(r.headers["X-Context-Tokens-Sent"]))
        played.answers.append(messages[-1]["content"])
    del played.answers[: -len(story.QUESTIONS)]
    return played


async def _second_chat(http: aiohttp.ClientSession) -> None:
    say("\nWith past_chats, the customer says something in one chat, and asks about it in another", style="bold")
    for session, text in zip(("demo-first-chat", "demo-second-chat"), story.ACROSS_CHATS, strict=True):
        headers = {"X-Session-Id": session, "X-User-Id": "customer", "X-Context-Policy": "remembering"}
        body = {"model": MODEL, "messages": [{"role": "user", "content": text}]}
        async with http.post("/v1/chat/completions", json=body, headers=headers) as reply:
            say(f"  {text:32}{(await reply.json())['choices'][0]['message']['content']}")


def _report(plays: list[Played]) -> None:
    rows = []
    for play in plays:
        say(f"Under {play.policy}", style="bold")
        remembered = 0
        for question, answer in zip(story.QUESTIONS, play.answers, strict=True):
            remembered += (found := question.evidence in answer)
            say(f"  {question.question:32}{answer}", style="green" if found else "red")
        say()
        totals = (sum(play.received), sum(play.sent), max(play.sent))
        rows.append((play.policy, *totals, f"{remembered} of {len(story.QUESTIONS)}"))
    say_table(("policy", "tokens received", "tokens sent", "largest request", "remembered"), rows)


def _invite(url: str, path: Path, token: str) -> None:
    command, config = shlex.quote(sys.argv[0]), shlex.quote(str(path))
    say("\nIt is still running. In another terminal, tell it something, then ask with no history:", style="bold")
    for text in ("My dog is called Biscuit.", "What is my dog called?"):
        say(f"\n  curl {url}/v1/chat/completions -H 'X-Session-Id: mine' \\")
        say(f"""    -d '{{"model": "{MODEL}", "messages": [{{"role": "user", "content": "{text}"}}]}}'""")
    say("\nThen see what the model saw:", style="bold")
    say(f"\n  {command} logs --config {config}\n  {command} show --config {config}")
    say("\nOr in the inspector:", style="bold")
    say(f"\n  {link(url, token)}")
    say("\nCtrl-C stops the demo and deletes its store.")
