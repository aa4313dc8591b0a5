"""Two replicas serve 200 sessions whose history they hold, and are killed in turn at random moments."""

import asyncio
import json
import random
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import aiohttp
import pytest

from gateway.store.store import open_store
from tests.rig import DONE, POSTGRES, Upstream, completion, event, stream
from tests.talk import user

SESSIONS, KILLS, MOST_RETRIES = 200, 4, 10


class Numbering(Upstream):
    """Gives each reply a number of its own, so that the stored one can be told from another attempt's."""

    def __init__(self):
        super().__init__()
        self.attempts = set()

    def _usual(self, request, received):
        self.chats.clear()
        self.attempts.add(received.headers["x-attempt"])
        text = f"Reply {len(self.attempts)}"
        if received.body["stream"]:
            return stream(request, event({"role": "assistant", "content": text}), event(finish="stop"), DONE)
        return completion(text)


@dataclass
class Turn:
    name: str
    text: str
    streamed: bool
    keyed: bool
    retries: int = 0
    reply: str | None = None

    async def attempt(self, replica, session):
        """As the official clients do: the same body again, with a count. `reply` is set once it is seen to finish."""
        headers = {
            "x-context-history": "gateway",
            "x-stainless-retry-count": str(self.retries),
            "x-attempt": f"{self.name}.{self.retries}",
            "idempotency-key": self.name if self.keyed else None,
        }
        with suppress(aiohttp.ClientError):
            answer = await replica.send([user(self.text)], session=session, headers=headers, stream=self.streamed)
            assert answer.status == 200 and b"error" not in answer.raw, answer.raw
            choice = json.loads(answer.raw.splitlines()[0].removeprefix(b"data: "))["choices"][0]
            self.reply = choice["delta" if self.streamed else "message"]["content"]

    def passes_for_a_retry_of(self, earlier, attempts):
        """The same bytes, no key, and a first attempt that no replica noted: nothing tells the two apart."""
        same = (self.text, self.streamed) == (earlier.text, earlier.streamed)
        return same and not self.keyed and f"{self.name}.0" not in attempts


@pytest.mark.parametrize("store_url", ["postgresql" if POSTGRES else "sqlite"], indirect=True)
async def test_no_acknowledged_turn_is_lost_doubled_or_in_the_wrong_session(unstarted, store_url):
    rng, heard, killing = random.Random(7), {f"s{n}": [] for n in range(SESSIONS)}, True
    replicas, lives, up = [unstarted(), unstarted()], [AsyncExitStack(), AsyncExitStack()], set()

    async def start(n):
        await lives[n].enter_async_context(replicas[n].as_process("--log-level", "warning"))
        up.add(n)

    async def talk(session, turns, keyed):
        own = random.Random(session)
        while killing:
            name = f"{session}.{len(turns)}"
            text = turns[-1].text if turns and own.random() < 0.4 else f"This is {name}"
            turns.append(turn := Turn(name, text, own.random() < 0.5, keyed))
            await turn.attempt(replicas[own.choice(sorted(up))], session)
            while turn.reply is None:
                turn.retries += 1
                assert turn.retries < MOST_RETRIES
                await turn.attempt(replicas[own.choice(sorted(up))], session)
            await asyncio.sleep(own.uniform(0, 0.4))

    async with Numbering().running() as upstream, lives[0], lives[1], asyncio.TaskGroup() as talking:
        for replica in replicas:
            replica.upstream = upstream
            replica.configure()
        await asyncio.gather(start(0), start(1))
        for n, (session, turns) in enumerate(heard.items()):
            talking.create_task(talk(session, turns, keyed=n % 2 == 0))
        for _ in range(KILLS):
            await asyncio.sleep(rng.uniform(0.5, 1.5))
            up.remove(victim := rng.randrange(2))
            replicas[victim].process.kill()
            await lives[victim].aclose()
            await start(victim)
        killing = False

    heads = await replicas[0].sql("SELECT session_id, key, head FROM sessions")
    assert sorted(session for session, _, _ in heads) == sorted(heard)
    async with open_store(store_url) as store:
        for session, key, head in heads:
            stored, turns = [node.raw["content"] for node in await store.reader.thread(key, head)], heard[session]
            expected = [
                text
                for turn, following in zip(turns, [*turns[1:], None], strict=True)
                if turn.reply in stored or not (following and following.passes_for_a_retry_of(turn, upstream.attempts))
                for text in (turn.text, turn.reply)
            ]
            assert stored == expected
    assert sum(turn.retries for turns in heard.values() for turn in turns) >= KILLS
