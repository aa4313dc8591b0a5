import asyncio
import json
import signal
import sys

import pytest

from gateway.store.database import StoreError
from tests.relay import Relay
from tests.rig import (
    DONE,
    POSTGRES,
    SUMMARISER,
    completion,
    error,
    event,
    eventually,
    new_postgres_database,
    once,
    stream,
)
from tests.stock import pin
from tests.talk import chatter, count, system, user

BUDGET = 1000
LONG = [*chatter(30), user("And now?")]


@pytest.fixture
async def relay():
    if not POSTGRES:
        pytest.skip("CTXMODE_TEST_POSTGRES names no server")
    async with new_postgres_database() as url, Relay(url).running() as running:
        yield running


async def ready(gateway):
    return await gateway.request("GET", "/readyz", key=None)


async def assert_degraded(gateway, store):
    """The session `held` relies on the stored history."""
    own, held = await asyncio.gather(gateway.send(LONG, session="own"), gateway.send([user("Lost")], session="held"))
    assert (own.status, held.status, held.body["error"]["code"]) == (200, 503, "store_unavailable")
    sent = (await gateway.chat(LONG, session="own")).messages
    assert sent[-1]["content"].endswith("And now?") and sum(count(m["content"]) for m in sent) <= BUDGET
    assert b"[DONE]" in (await gateway.send(LONG, session=None, stream=True)).raw

    report = await ready(gateway)
    assert (report.status, report.body["store"]) == (503, store)
    assert report.body["requests_with_their_own_history"] == "served"
    assert report.body["requests_that_need_stored_history"] == "refused"
    assert (await gateway.request("GET", "/healthz")).status == 200


async def assert_recovers(gateway):
    async def is_ready():
        return (await ready(gateway)).status == 200

    await eventually(is_ready, 30)
    sent = await gateway.chat([user("After")], session="held")
    assert [message["content"] for message in sent.messages] == ["Before", "OK.", "After"]
    assert (await gateway.snapshot(await gateway.chat(LONG, session="own")))["received"]["messages"] == LONG


@pytest.mark.parametrize("fault", [Relay.cut, Relay.silence])
async def test_while_the_store_is_down_only_requests_that_need_it_are_refused(relay, unstarted, fault):
    gateway = unstarted({"store": relay.url}, budget=BUDGET)
    gateway.store = relay.url
    async with gateway.in_process():
        await gateway.chat([user("Before")], session="held")
        fault(relay)
        await assert_degraded(gateway, "unreachable")
        relay.mend()
        await assert_recovers(gateway)


async def test_no_request_fails_for_connections_that_a_restart_of_the_database_has_closed(relay, unstarted):
    async with unstarted({"store": relay.url}).in_process() as gateway:
        await asyncio.gather(*(gateway.chat([user("Before")], session=str(n)) for n in range(10)))
        await eventually(lambda: not gateway.runtime.open_requests)
        relay.cut()
        relay.mend()
        await gateway.runtime.store.probe()
        await eventually(lambda: not gateway.runtime.store.faults)
        for n in range(10):
            assert "Before" in (await gateway.chat([user("After")], session=str(n))).text


async def test_a_stream_whose_turn_cannot_be_stored_ends_in_an_error_and_not_in_a_finish(relay, unstarted, upstream):
    async with unstarted({"store": relay.url}).in_process() as gateway:
        heard = asyncio.Event()

        async def cut_half_way(request):
            response = await stream(request, event({"role": "assistant", "content": "Half"}))
            await heard.wait()
            relay.cut()
            await response.write(event(finish="stop") + DONE)
            return response

        upstream.script.append(cut_half_way)
        body = {"model": "gpt-4o", "messages": [user("Hello")], "stream": True}
        async with gateway.http.post(
            f"{gateway.url}/v1/chat/completions", json=body, headers={"x-session-id": "s"}
        ) as answer:
            heard.set()
            raw = await answer.read()
        assert b"store_unavailable" in raw and b'"stop"' not in raw


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
async def test_while_the_disk_is_full_only_requests_that_need_the_store_are_refused(unstarted):
    import resource

    async with unstarted(budget=BUDGET).as_process() as gateway:
        await gateway.chat([user("Before")], session="held")
        unlimited = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
        full = (gateway.folder / "store.db-wal").stat().st_size
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (full, unlimited[1]))
        await assert_degraded(gateway, "not writable")
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, unlimited)
        await assert_recovers(gateway)
        assert await gateway.sql("PRAGMA integrity_check") == [("ok",)]
    assert "the store has failed" in gateway.log.read_text() and "the store is back" in gateway.log.read_text()


@pytest.mark.parametrize("workers", ["1", "2"])
async def test_sigterm_refuses_new_connections_lets_streams_end_and_stores_them(unstarted, upstream, workers):
    release = asyncio.Event()

    async def slowly(request):
        response = await stream(request, event({"role": "assistant", "content": "Half"}))
        await release.wait()
        usage = event(usage={"prompt_tokens": 9, "completion_tokens": 2})
        await response.write(event({"content": " and half"}, finish="stop") + usage + DONE)
        return response

    async with unstarted().as_process("--workers", workers) as gateway:
        upstream.script += [slowly] * 5
        asking = asyncio.gather(*(gateway.send([user("Hello")], session=str(n), stream=True) for n in range(5)))
        await eventually(lambda: len(upstream.chats) == 5)
        gateway.process.send_signal(signal.SIGTERM)
        await eventually(gateway.refuses_connections)
        release.set()
        assert all(answer.raw.endswith(DONE) for answer in await asking)
        assert await gateway.process.wait() == 0
    assert await gateway.sql("SELECT outcome, completion_tokens FROM snapshots") == [("ok", 2)] * 5
    assert len(await gateway.sql("SELECT id FROM texts WHERE text = 'Half and half'")) == 5


async def test_requests_that_outlast_the_drain_get_an_error_and_are_recorded_without_their_turns(unstarted, upstream):
    async def for_ever(request):
        await stream(request, event({"role": "assistant", "content": "Half"}))
        await asyncio.Event().wait()

    async with unstarted({"server": {"drain": 1}}).as_process() as gateway:
        await gateway.chat([user("Hello")], session="earlier")
        upstream.script += [for_ever, once(asyncio.Event())]
        streamed = asyncio.create_task(gateway.send([user("Hello")], stream=True))
        await eventually(lambda: len(upstream.chats) == 2)
        whole = asyncio.create_task(gateway.send([user("Hello")]))
        await eventually(lambda: len(upstream.chats) == 3)
        gateway.process.send_signal(signal.SIGTERM)
        last_event = json.loads((await streamed).raw.split(b"data: ")[-1])
        assert ((await whole).status, (await whole).body) == (503, last_event)
        assert last_event["error"]["code"] == "shutting_down"
        assert await gateway.process.wait() == 0
    query = "SELECT outcome, head FROM snapshots JOIN sessions ON key = session WHERE session_id = 's'"
    assert await gateway.sql(query) == [("cancelled", None)] * 2
    assert "CancelledError" not in gateway.log.read_text()


async def test_a_reply_whose_turn_cannot_be_stored_is_logged_once_as_the_client_saw_it(
    relay, unstarted, upstream, caplog
):
    caplog.set_level("INFO", "gateway.requests")
    async with unstarted({"store": relay.url}).in_process() as gateway:
        upstream.script.append(lambda _: relay.cut() or completion())
        assert (await gateway.send([user("Hello")])).status == 503
    assert [record.status for record in caplog.records if record.name == "gateway.requests"] == [503]


async def test_the_log_is_json_with_each_snapshots_id_and_without_text_or_keys(unstarted, upstream):
    secret, key = "Zebediah", "sk-Zebediah"
    upstream.summarise = lambda received: error(400, received.text)
    upstream.script += [completion(secret), error(401, f"Wrong key {key}"), error(500, secret), {secret: secret}]
    upstream.script.append(lambda request: stream(request, event({"content": secret}), b"data: {Zebediah\n\n"))
    history = [system(secret), user(secret), *LONG[1:]]
    async with unstarted(budget=BUDGET, summary={"method": "model", "model": SUMMARISER}).as_process() as gateway:
        answers = [await gateway.send(history, key=key, user=secret, stream=n == 4) for n in range(5)]
        answers.append(await gateway.send([{"role": secret, "content": {secret: 1}}], key=key))
        answers.append(await gateway.request("POST", f"/v1/chat/completions?key={key}", key=key, data=secret))
        await gateway.request("GET", f"/{secret}?key={key}", key=key)
        _, writer = await asyncio.open_connection("127.0.0.1", int(gateway.url.rpartition(":")[2]))
        writer.write(f"{secret} {key}\r\n\r\n".encode())
        writer.close()
        await eventually(lambda: "the summariser failed" in gateway.log.read_text())

    written = gateway.log.read_text()
    assert secret not in written
    lines = [json.loads(line) for line in written[written.index('{"time"') :].splitlines()]
    logged = {line["snapshot"]: line["status"] for line in lines if line["event"] == "request"}
    assert logged == {answer.headers["x-context-snapshot"]: answer.status for answer in answers}


async def test_while_the_store_is_down_a_session_with_pins_is_never_answered_without_them(serve, monkeypatch):
    async def fail(_):
        raise StoreError("gone")

    other, gateway = await serve(), await serve()
    for session in ("seen", "unseen"):
        await pin(other, "Pays by invoice.", session=session)
    await gateway.chat(LONG, session="seen")
    await gateway.runtime.store.pinned.follow()
    monkeypatch.setattr(gateway.runtime.store._reads, "submit", fail)
    assert "invoice" in (await gateway.chat(LONG, session="seen")).text
    assert [(await gateway.send(LONG, session=session)).status for session in ("unseen", "no pins")] == [503, 200]
