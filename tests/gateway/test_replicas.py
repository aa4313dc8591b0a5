import asyncio
import random

import pytest

from tests.rig import SUMMARISER, completion, eventually, once
from tests.stock import pin
from tests.talk import chatter, system, user


@pytest.mark.both_stores
async def test_any_request_can_go_to_any_replica(serve):
    replicas, rng, said = [await serve(budget=800), await serve(budget=800)], random.Random(1), chatter(20)[::2]
    for session, choices in (("one", replicas[:1]), ("any", replicas)):
        await replicas[0].chat([system(), user("My name is Zebediah.")], session=session)
        await pin(choices[-1], "Pays by invoice.", session=session)
    for message in said:
        alone = await replicas[0].chat([message], session="one")
        assert (await rng.choice(replicas).chat([message], session="any")).messages == alone.messages
    assert len(alone.messages) < 2 * len(said) and "Zebediah" in alone.text and "invoice" in alone.text


@pytest.mark.both_stores
async def test_each_piece_is_summarised_once_however_many_replicas_see_it_due(serve, upstream):
    answered = asyncio.Event()
    upstream.summarise = lambda _: once(answered, lambda _: completion('{"add": []}'))
    replicas = [await serve(budget=1200, summary={"method": "model", "model": SUMMARISER}) for _ in range(3)]
    history = chatter(24)
    for length in range(1, len(history), 2):
        upstream.reply = history[length]["content"]
        answered.clear()
        await asyncio.gather(*(replica.chat(history[:length]) for replica in replicas))
        answered.set()
    await asyncio.gather(*(replica.runtime.summaries.finish() for replica in replicas))
    given = [sum(message["content"] in call.text for call in upstream.summaries) for message in history]
    assert len(upstream.summaries) > 1 and max(given) == given[0] == 1


@pytest.mark.both_stores
async def test_a_job_that_starts_late_does_not_repeat_what_a_later_turn_had_summarised(serve, upstream, monkeypatch):
    upstream.summarise = lambda _: completion('{"add": []}')
    late, prompt = [await serve(budget=1200, summary={"method": "model", "model": SUMMARISER}) for _ in range(2)]
    released, history = asyncio.Event(), chatter(40)
    monkeypatch.setattr(late.runtime.upstreams.slots, "pause", lambda _: released.wait())
    upstream.reply = history[29]["content"]
    await late.chat(history[:29])
    await prompt.chat(history[:-1])
    await prompt.runtime.summaries.finish()
    released.set()
    await late.runtime.summaries.finish()
    assert sum(history[0]["content"] in call.text for call in upstream.summaries) == 1


@pytest.mark.both_stores
async def test_a_late_job_is_not_dropped_for_a_longer_summary_of_another_branch(serve, upstream, monkeypatch):
    upstream.summarise = lambda _: completion('{"add": []}')
    late, prompt = [await serve(budget=1200, summary={"method": "model", "model": SUMMARISER}) for _ in range(2)]
    released, history = asyncio.Event(), chatter(40)
    await prompt.chat([*history[:4], *chatter(60, seed=1)[:-1]])
    await prompt.runtime.summaries.finish()
    for replica, gate in ((late, released), (prompt, asyncio.Event())):
        monkeypatch.setattr(replica.runtime.upstreams.slots, "pause", lambda _, gate=gate: gate.wait())
    upstream.reply = history[29]["content"]
    await late.chat(history[:29])
    await prompt.chat(history[:31])
    released.set()
    await late.runtime.summaries.finish()
    assert sum(history[4]["content"] in call.text for call in upstream.summaries) == 1


async def test_workers_share_a_sqlite_store_and_stop_when_their_supervisor_is_killed(unstarted, upstream):
    async with unstarted().as_process("--workers", "2") as gateway:
        headers = {"connection": "close", "x-context-history": "gateway"}

        async def talk(session):
            for n in range(8):
                await gateway.chat([user(f"{session} {n}")], session=session, headers=headers)

        await asyncio.gather(*(talk(f"s{n}") for n in range(20)))
        for received in upstream.chats:
            session, n = received.messages[-1]["content"].split()
            assert [m["content"] for m in received.messages[::2]] == [f"{session} {k}" for k in range(int(n) + 1)]

        gateway.process.kill()
        await eventually(gateway.refuses_connections)
