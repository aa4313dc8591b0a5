import asyncio
import json

import openai
import pytest

from tests.rig import DONE, completion, event, eventually, once, stop, stream
from tests.talk import assistant, turn, user


async def remembered(gateway):
    return (await gateway.chat([user("next")])).messages[:-1]


async def outcomes(gateway):
    return [outcome for (outcome,) in await gateway.sql("SELECT outcome FROM snapshots ORDER BY seq")]


async def test_a_stream_split_anywhere_is_remembered_whole(serve, upstream):
    gateway = await serve()
    data = event({"content": "你好\u2028"}).replace(b"data: ", b"data:").replace(b"\n", b"\r\n") + event(
        {"content": "!"}, "stop"
    )

    async def byte_by_byte(request):
        response = await stream(request)
        for byte in data:
            await response.write(bytes([byte]))
            await asyncio.sleep(0)
        return response

    upstream.script.append(byte_by_byte)
    assert (await gateway.send([user("hi")], stream=True)).raw == data
    assert await remembered(gateway) == turn("hi", "你好\u2028!")


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0)])
async def test_streamed_tool_calls_are_put_together_with_their_vendor_fields(serve, upstream, indexes):
    gateway = await serve()
    calls = [
        {
            "id": f"c{n}",
            "type": "function",
            "function": {"name": "f", "arguments": f'{{"n":{n}}}'},
            "extra": {"sig": "s"},
        }
        for n in (0, 1)
    ]
    chunks = [event({"role": "assistant", "content": None, "reasoning_content": piece}) for piece in ("Let me", " see")]
    for index, call in zip(indexes, calls, strict=True):
        chunks.append(event({"tool_calls": [{**call, "index": index, "function": {"name": "f", "arguments": ""}}]}))
        chunks += [
            event({"tool_calls": [{"index": index, "function": {"arguments": c}}]})
            for c in call["function"]["arguments"]
        ]
    upstream.script.append(lambda request: stream(request, *chunks, event(finish="tool_calls"), DONE))
    await gateway.send([user("go")], stream=True)
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "done"} for call in calls]
    reply = {**assistant(None), "reasoning_content": "Let me see", "tool_calls": calls}
    assert (await gateway.chat(results)).messages == [user("go"), reply, *results]


async def test_of_several_choices_the_first_is_kept_and_all_are_logged(serve, upstream):
    gateway = await serve()
    pieces = [event({"content": text}, index=n) for n, text in [(1, "B"), (0, "a"), (1, "b"), (0, "A")]]
    upstream.script.append(lambda r: stream(r, *pieces, event(finish="stop", index=1), event(finish="stop"), DONE))
    snapshot = await gateway.snapshot(await gateway.send([user("hi")], stream=True, n=2))
    assert [choice["content"] for choice in (snapshot["reply"], *snapshot["other_choices"])] == ["aA", "Bb"]
    assert await remembered(gateway) == turn("hi", "aA")


async def test_a_server_that_ignores_n_still_has_its_reply_remembered(serve):
    gateway = await serve()
    await gateway.send([user("hi")], stream=True, n=3)
    assert await remembered(gateway) == turn("hi")


async def test_the_turn_is_stored_before_the_client_sees_it_finish_and_the_usage_after(serve, upstream):
    gateway, go_on = await serve(), asyncio.Event()
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}

    async def slow_to_end(request):
        response = await stream(request, event({"content": "Yes."}), event(finish="stop"))
        await go_on.wait()
        await response.write(event(usage=usage) + DONE)
        return response

    upstream.script.append(slow_to_end)
    async with gateway.client() as client:
        async for chunk in await client.chat.completions.create(model="gpt-4o", messages=[user("hi")], stream=True):
            if chunk.choices and chunk.choices[0].finish_reason:
                assert await gateway.sql("SELECT reply FROM request_log") == [("Yes.",)]
                go_on.set()
    query = "SELECT prompt_tokens, cached_tokens, completion_tokens FROM request_log WHERE first_token_ms IS NOT NULL"

    async def usage_logged():
        return await gateway.sql(query) == [(9, 4, 2)]

    await eventually(usage_logged)


@pytest.mark.parametrize(
    "broken",
    [
        lambda request, response: asyncio.sleep(0, request.transport.abort()),
        lambda request, response: response.write_eof(),
        lambda request, response: response.write(event(error={"message": "overloaded"})),
    ],
    ids=["reset", "stops", "error event"],
)
async def test_a_broken_stream_raises_in_the_client_and_joins_no_thread(serve, upstream, broken):
    gateway, heard = await serve(), asyncio.Event()

    async def half(request):
        response = await stream(request, event({"content": "half"}))
        await heard.wait()
        await broken(request, response)
        return response

    upstream.script.append(half)
    async with gateway.client() as client:
        with pytest.raises(openai.APIError):
            async for _ in await client.chat.completions.create(model="gpt-4o", messages=[user("hi")], stream=True):
                heard.set()
    snapshot = await gateway.snapshot()
    assert (snapshot["outcome"] != "ok", snapshot["reply"]["content"]) == (True, "half")
    assert await remembered(gateway) == []


@pytest.mark.parametrize("body", [completion("", finish=None), {"choices": []}, {"choices": [7]}, [1]])
async def test_a_reply_that_is_not_finished_is_passed_on_and_not_remembered(serve, upstream, body):
    gateway = await serve()
    upstream.script.append(body)
    assert (await gateway.send([user("hi")])).body == body
    assert await remembered(gateway) == []


@pytest.mark.parametrize("phase", ["not streamed", "before the first token", "mid-stream"])
async def test_a_client_that_leaves_cancels_the_upstream_and_is_logged(serve, upstream, phase):
    gateway, started, cancelled = await serve(), asyncio.Event(), asyncio.Event()
    await gateway.chat([user("first")])

    async def endless(request):
        if phase == "mid-stream":
            await stream(request, event({"content": "a"}))
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    upstream.script.append(endless)
    if phase == "mid-stream":
        await stop(gateway, {"model": "gpt-4o", "messages": [user("second")]})
    else:
        request = asyncio.create_task(gateway.send([user("second")], stream=phase != "not streamed"))
        await started.wait()
        request.cancel()
    await eventually(cancelled.is_set)

    async def logged():
        return await outcomes(gateway) == ["ok", "cancelled"]

    await eventually(logged)
    following = await gateway.chat([user("third")])
    stopped = {"mid-stream": [*turn("second", "a"), user("third")], "not streamed": [user("third")]}
    assert following.messages == turn("first") + stopped.get(phase, [user("second\n\nthird")])


async def test_more_streams_than_a_default_pool_holds_run_at_once(serve, upstream):
    gateway, together = await serve(), asyncio.Barrier(150)

    async def when_all_are_here(request):
        await together.wait()
        return await stream(request, event({"content": "x"}, "stop"), DONE)

    upstream.script += [when_all_are_here] * 150
    async with asyncio.timeout(30):
        answers = await asyncio.gather(*(gateway.send([user("hi")], session=f"s{n}", stream=True) for n in range(150)))
    assert all(answer.raw.endswith(DONE) for answer in answers)


async def test_past_max_requests_the_gateway_says_that_it_is_busy(serve, upstream):
    gateway, go_on = await serve({"server": {"max_requests": 1}}), asyncio.Event()
    upstream.script.append(once(go_on))
    first = asyncio.create_task(gateway.send([user("hi")]))
    await eventually(lambda: upstream.chats)
    second = await gateway.send([user("hi")])
    go_on.set()
    assert ((await first).status, second.status, second.headers["retry-after"]) == (200, 503, "1")
    assert "server.max_requests" in json.loads(second.raw)["error"]["message"]


async def test_the_timeout_is_on_silence_and_not_on_the_length_of_a_stream(serve, upstream):
    async def steady_then_silent(request):
        response = await stream(request)
        for _ in range(15):
            await response.write(event({"content": "a"}))
            await asyncio.sleep(0.1)
        await asyncio.sleep(60)

    gateway = await serve(request={"timeout": 1})
    upstream.script.append(steady_then_silent)
    answer = await gateway.send([user("hi")], stream=True)
    snapshot = await gateway.snapshot(answer)
    assert (b"upstream_timeout" in answer.raw, snapshot["outcome"]) == (True, "timeout")
    assert snapshot["reply"]["content"] == "a" * 15


def part(kind, **fields):
    return {"type": kind, **fields}


@pytest.mark.parametrize(
    ("deltas", "reply"),
    [
        ([{"content": "a"}, {"content": "b"}], {"content": "ab"}),
        (
            [
                {"content": [part("thinking", thinking="h")]},
                {"content": [part("thinking", thinking="m")]},
                {"content": "a"},
                {"content": "b"},
            ],
            {"content": [part("thinking", thinking="hm"), part("text", text="ab")]},
        ),
        (
            [{"content": "a"}, {"content": [part("text", text="b")]}, {"content": None}],
            {"content": [part("text", text="ab")]},
        ),
        ([{"audio": {"id": "1", "transcript": "a"}}, {"audio": {"transcript": "b", "data": "AA"}}], {"content": "ab"}),
        (
            [
                *(
                    {"thinking_blocks": [part("thinking", **piece)]}
                    for piece in ({"thinking": "h"}, {"thinking": "m"}, {"signature": "s"}, {"thinking": "x"})
                ),
                {"content": "a"},
            ],
            {
                "content": "a",
                "thinking_blocks": [part("thinking", thinking="hm", signature="s"), part("thinking", thinking="x")],
            },
        ),
        (
            [
                *(
                    {"reasoning_details": [part("reasoning.text", **piece)]}
                    for piece in ({"text": "hm"}, {"signature": "s"})
                ),
                {"content": "a"},
            ],
            {"content": "a", "reasoning_details": [part("reasoning.text", text="hm", signature="s")]},
        ),
    ],
)
async def test_a_stream_that_ends_in_done_alone_is_stored_as_one_valid_reply(serve, upstream, deltas, reply):
    gateway = await serve()
    upstream.script.append(lambda request: stream(request, *map(event, deltas), DONE))
    await gateway.send([user("hi")], stream=True)
    assert (await gateway.chat([user("And now?")])).messages[1] == {"role": "assistant", **reply}
