"""The model asks for its past. The client sees one reply, whatever happens in between."""

import asyncio
import json
import re

import anthropic
import pytest

from tests.documents import MANUAL
from tests.providers import Call
from tests.rig import DONE, completion, error, event, eventually, stream
from tests.talk import assistant, chatter, noise, tool_step, turn, user

KEY = "The innkeeper hid the key under the third barrel."
PAST = [*turn("Go on.", f"{noise('a', 90)} {KEY} {noise('b', 90)}"), *chatter(40), user("How do we get in?")]
POLICY = {"budget": 3000, "recall_tool": {}, "retrieval": False}
ASK = Call("context_recall", {"query": "innkeeper key"})
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]
USAGE = {"prompt_tokens": 2000, "completion_tokens": 10, "total_tokens": 2010}


def call(name="context_recall", id="r1", **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def calling(*calls):
    return completion(None, "tool_calls", USAGE, tool_calls=list(calls))


def streaming(*deltas, finish):
    events = (event({"role": "assistant"}), *map(event, deltas), event(finish=finish), event(usage=USAGE), DONE)
    return lambda request: stream(request, *events)


def in_pieces(index, whole):
    opening = whole | {"index": index, "function": whole["function"] | {"arguments": ""}}
    rest = {"index": index, "function": {"arguments": whole["function"]["arguments"]}}
    return [{"tool_calls": [opening]}, {"tool_calls": [rest]}]


async def by_sdk(api, gateway, history, **fields):
    """The reply as the official client puts it together from the stream."""
    request = api.request(history, **fields)
    if api.name == "responses":
        async with gateway.client() as client, client.responses.stream(**request) as events:
            reply = await events.get_final_response()
        return [item.model_dump(exclude_none=True) for item in reply.output], reply
    options = {"api_key": "key-a", "max_retries": 0, "default_headers": {"X-Session-Id": "s"}}
    client = anthropic.AsyncAnthropic(base_url=gateway.url, **options)
    async with client, client.messages.stream(**request) as events:
        reply = await events.get_final_message()
    return [assistant([block.model_dump(exclude_none=True) for block in reply.content])], reply


@pytest.mark.parametrize("streamed", [False, True])
async def test_the_client_sees_nothing_of_the_step_and_pays_for_it(serve, api, streamed):
    gateway, api.script = await serve(**POLICY), [[ASK], ["Under the barrel."]]
    answer = await api.chat(gateway, PAST, stream=streamed)

    assert KEY not in "".join(api.words(api.prompts[0])) and KEY in api.text and api.refusals == []
    assert api.size <= 3000 and b"context_recall" not in answer.raw
    assert re.findall(rb'"output_tokens": ?(\d+)', answer.raw)[-1] == b"10"
    snapshot = await gateway.snapshot(answer)
    assert snapshot["sent"] == api.requests[0].body and "recalled" in snapshot["flags"]
    assert KEY in snapshot["rounds"][0]["calls"][0]["answer"] and "Under the barrel." in str(snapshot["reply"])


@pytest.mark.parametrize("first", [[ASK], ["Let me see.", ASK], [ASK, Call()]])
async def test_a_stream_makes_one_reply_that_can_be_sent_back(serve, api, first):
    gateway, api.script = await serve(**POLICY), [first, ["Here.", Call()]]
    said, reply = await by_sdk(api, gateway, PAST, tools=api.tools)
    assert str(said).count("'lookup'") == 1 and ("Let me see." in str(said)) == ("Let me see." in first)
    assert reply.usage.output_tokens == 10 and "context_recall" not in str(reply)

    await api.chat(gateway, [*PAST, *said, *api.results("Done.")], tools=api.tools)
    assert api.refusals == []


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("own_tools", [False, True])
async def test_a_model_that_never_stops_asking_gets_a_few_rounds_within_the_budget(serve, api, streamed, own_tools):
    gateway, api.model = await serve(**POLICY), lambda prompt: [Call("context_recall", {"message": 2}), ASK]
    answer = await api.chat(gateway, PAST, stream=streamed, **({"tools": api.tools} if own_tools else {}))
    assert 2 <= len(api.prompts) <= 5 and max(map(api.size_of, api.prompts)) <= 3000 and api.refusals == []
    last = api.last.body
    assert last["tools"] == list(api.tools) if own_tools else "none" in str(last["tool_choice"])
    assert b"context_recall" not in answer.raw and b'"tool_use"' not in answer.raw


async def test_a_chain_goes_on_from_a_reply_that_took_two_rounds(serve, responses):
    gateway, responses.script = await serve(**POLICY), [["Let me see.", ASK], ["Under the barrel."]]
    _, reply = await by_sdk(responses, gateway, PAST)
    await responses.chat(gateway, "Thanks.", previous_response_id=reply.id)
    assert "Under the barrel." in responses.text and "innkeeper key" not in responses.text and not responses.refusals


@pytest.mark.parametrize("order", ["ours first", "theirs first"])
async def test_in_a_chat_stream_the_first_call_decides(serve, upstream, order):
    gateway, ours, theirs = await serve(**POLICY), call(query="innkeeper key"), call("lookup", "c1", x=1)
    both = (ours, theirs) if order == "ours first" else (theirs, ours)
    upstream.script = [
        streaming({"content": "One moment."}, *in_pieces(0, both[0]), *in_pieces(1, both[1]), finish="tool_calls"),
        streaming({"content": "Found."}, *in_pieces(0, theirs), finish="tool_calls"),
    ]
    async with gateway.client() as client, client.chat.completions.stream(model="m", messages=PAST, tools=[]) as events:
        reply = await events.get_final_completion()

    rounds, message = len(upstream.chats), reply.choices[0].message
    assert (rounds, message.content) == ((2, "One moment.\n\nFound.") if both[0] is ours else (1, "One moment."))
    assert [(c.id, c.function.name, c.function.arguments) for c in message.tool_calls] == [("c1", "lookup", '{"x": 1}')]
    assert (message.role, reply.usage.completion_tokens) == ("assistant", 10 * rounds)


async def test_text_reaches_the_client_while_the_last_round_is_still_going(serve, upstream):
    gateway, seen = await serve(**POLICY), asyncio.Event()

    async def slow(request):
        response = await stream(request, event({"content": "Under"}))
        await seen.wait()
        await response.write(event(finish="stop") + DONE)
        return response

    upstream.script = [streaming(*in_pieces(0, call(query="key")), finish="tool_calls"), slow]
    async with gateway.client() as client, asyncio.timeout(15):
        async for chunk in await client.chat.completions.create(model="m", messages=PAST, stream=True):
            if chunk.choices[0].delta.content:
                seen.set()
    assert chunk.choices[0].finish_reason == "stop"


async def test_a_failure_in_a_later_round_ends_the_stream_with_an_error(serve, upstream):
    gateway = await serve(**POLICY)
    upstream.script = [streaming(*in_pieces(0, call(query="key")), finish="tool_calls"), error(429, "Slow down.")]
    answer = await gateway.send(PAST, stream=True)
    assert b"Slow down." in answer.raw and b"[DONE]" not in answer.raw
    assert (await gateway.snapshot(answer))["outcome"] == "error"


async def test_a_stub_names_a_result_that_can_be_read_page_by_page(serve, upstream):
    gateway = await serve(extends="agent", budget=4000, recall_tool={"rounds": 2, "max_tokens": 1500, "share": 0.4})
    lines = "\n".join(f"line {n}: {noise(n, 8)}" for n in range(75))
    history = [user("Look."), *tool_step(lines), *(m for n in range(12) for m in tool_step(noise(n, 300)))]

    def read_on(_):
        return calling(call(message=3, start=int(re.search(r"start: (\d+)", upstream.last.text)[1])))

    upstream.script = [calling(call(message="3", query="")), read_on]
    await gateway.chat(history, tools=TOOLS)
    assert "[Old result removed (message 3)" in upstream.chats[0].text
    assert all(line in upstream.last.text for line in lines.splitlines())


async def test_it_reads_only_its_own_thread_and_its_tenants_collections(unstarted, upstream):
    top = {"keys": {"a": "key-a", "b": "key-b"}, "collections": {"manual": {"tenants": ["a"]}}}
    gateway = unstarted(top, **POLICY | {"budget": 5000}, knowledge={"collections": ["manual"], "max_tokens": 40})
    (gateway.folder / "printer.md").write_text(MANUAL)
    await gateway.cli("kb", "add", "printer.md", "--collection", "manual")
    asked = calling(call(query="innkeeper toner"), call(id="r2", document="printer.md > Printer > Paper jams"))
    other = [*chatter(70), user("Hello.")]
    async with gateway.in_process():
        upstream.script = [asked, completion(), asked]
        own = (await gateway.chat([*PAST[:2], *other])).text
        foreign = (await gateway.chat(other, key="key-b")).text
    assert [(text in own, text in foreign) for text in (KEY, "TN-2420", "rear door")] == [(True, False)] * 3


@pytest.mark.parametrize("arguments", ["", "{", "[1]", '{"message": -3}', '{"message": 9999}', '{"query": "zzz"}'])
async def test_a_bad_call_is_told_so_and_the_reply_goes_on(serve, upstream, arguments):
    gateway = await serve(**POLICY)
    upstream.script = [calling(call() | {"function": {"name": "context_recall", "arguments": arguments}})]
    sent = await gateway.chat(PAST)
    assert (
        sent.answer.body["choices"][0]["message"]["content"] == "OK." and 20 < len(sent.messages[-1]["content"]) < 200
    )


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"n": 2}, "several choices"),
        ({"tools": TOOLS, "tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"tools": [{"type": "function", "function": {"name": "context_recall"}}]}, "has a tool named"),
    ],
)
async def test_it_stands_aside_and_says_why(serve, fields, why):
    gateway = await serve(**POLICY)
    sent = await gateway.chat(PAST, **fields)
    assert sent.body.get("tools") == fields.get("tools") and why in str((await gateway.snapshot(sent))["notes"])


async def test_a_request_that_fits_is_not_changed_to_make_room_for_it(serve):
    gateway, history = await serve(**POLICY), [*chatter(25), user("Hello.")]
    sent = await gateway.chat(history)
    assert sent.body == {"model": "gpt-4o", "messages": history}
    assert (await gateway.snapshot(sent))["tokens_sent"] > 2400


async def test_the_rounds_are_in_why_and_in_stats_and_not_in_the_thread(serve, upstream):
    gateway = await serve(**POLICY)
    upstream.script = [calling(call(query="innkeeper key")), completion("There.", usage=USAGE)]
    await gateway.chat(PAST, headers={"x-context-history": "gateway"})
    assert "through the recall tool" in await gateway.cli("why", "third barrel")
    assert "innkeeper key" in await gateway.cli("show")
    await eventually(lambda: gateway.sql("SELECT 1 FROM model_calls"))
    figures = json.loads(await gateway.cli("stats", "--json"))["policies"][0]
    assert figures["recall"] == {"requests": 1, "rounds": 1, "tokens": 2010} and figures["money"]["summariser"] > 0
    assert await gateway.sql("SELECT kind FROM sent_log WHERE text LIKE '%third barrel%'") == [("recall",)]

    following = await gateway.chat([user("Thanks.")], headers={"x-context-history": "gateway"})
    assert following.messages[-2] == assistant("There.") and "innkeeper key" not in following.text


async def test_calls_that_have_no_room_are_said_not_to_have_run(serve, upstream):
    gateway = await serve(**POLICY)
    upstream.script = [calling(call(query=f"innkeeper key {noise(0, 3000)}"), call("lookup", "c", x=noise(1, 3000)))]
    sent = await gateway.chat(PAST, tools=TOOLS)
    assert (
        "other calls were not run" in sent.text and (await gateway.snapshot(sent))["rounds"][0]["tokens_sent"] <= 3000
    )


def guide(n):
    sections = (f"## Stage {n}{letter}\n{noise((n, letter), 40)}" for letter in "abc")
    return "\n".join([f"Guide {n} begins.", *sections, f"Guide {n} ends."])


GUIDES = [*(m for n in range(30) for m in turn(f"Write guide {n}.", guide(n))), user("Go on.")]


async def answer_to(serve, upstream, **arguments):
    upstream.script = [calling(call(**arguments))]
    sent = await (await serve(budget=4000, recall_tool={"rounds": 1, "max_tokens": 1200}, retrieval=False)).chat(GUIDES)
    return sent.messages[-1]["content"]


@pytest.mark.parametrize("asked", [{"messages": [2, 8]}, {"message": "2, #8"}, {"messages": ["8", 2.0, 0, 999]}])
async def test_a_few_messages_are_read_whole_in_one_call(serve, upstream, asked):
    answer = await answer_to(serve, upstream, **asked)
    assert 0 < answer.index(guide(0)) < answer.index(guide(3)) and answer.count("Guide") == 4


async def test_many_messages_are_read_as_outlines(serve, upstream):
    answer = await answer_to(serve, upstream, messages=list(range(2, 26, 2)))
    assert all(f"## Stage {n}{letter}" in answer for n in range(12) for letter in "abc")
    assert "outlines" in answer and guide(0) not in answer and "[…]" in answer


async def test_the_model_is_told_which_messages_had_no_room(serve, upstream):
    answer = await answer_to(serve, upstream, messages="1-999999999")
    assert "Guide 0 begins." in answer and "There was no room for message" in answer


async def test_the_model_is_told_of_a_number_past_the_end(serve, upstream):
    answer = await answer_to(serve, upstream, messages=[2, 999])
    assert "Guide 0 begins." in answer and "There are only" in answer


async def test_the_number_of_a_question_that_is_shown_gives_its_reply(serve, upstream):
    assert guide(3) in await answer_to(serve, upstream, messages=[7])


async def test_the_number_after_a_question_gives_the_reply_and_not_its_reasoning(serve, responses):
    gateway, responses.script = await serve(**POLICY), [[KEY], [Call("context_recall", {"messages": [2]})]]
    await responses.chat(gateway, [user("Go on.")])
    await responses.chat(gateway, [user("Go on."), *responses.said(), *PAST[2:]])
    assert KEY in responses.last.body["input"][-1]["output"]


async def test_the_tool_is_not_handed_down_a_thread(serve, messages):
    gateway = await serve(**POLICY)
    first = await messages.chat(gateway, PAST, thread={"type": "create"}, session=None)
    messages.script = [[ASK], ["Under the barrel."]]
    thread = {"type": "continue", "previous_message_id": first.body["id"]}
    answer = await messages.chat(gateway, [user("Where is it?")], thread=thread, session=None)
    assert KEY in messages.text and b"context_recall" not in answer.raw and len(messages.last.body["tools"]) == 1


async def test_a_stream_that_breaks_off_after_the_call_ends_with_an_error(serve, api):
    def broken(request):
        events = api.events(api.reply(api.prompts[-1], ["Let me see.", ASK], 0))
        return stream(request, *events[: -1 if api.name == "responses" else -2])

    gateway, api.script = await serve(**POLICY), [broken]
    answer = await api.send(gateway, PAST, stream=True)
    assert b"event: error" in answer.raw and len(api.prompts) == 1
    assert (await gateway.snapshot(answer))["outcome"] == "incomplete"


@pytest.mark.parametrize("last", [[DONE], [event({"content": "Under"})]])
async def test_a_later_round_that_breaks_off_is_not_taken_for_the_end_of_the_reply(serve, upstream, last):
    gateway, asks = await serve(**POLICY), in_pieces(0, call(query="key"))
    upstream.script = [streaming({"content": "Wait."}, *asks, finish="tool_calls"), lambda r: stream(r, *last)]
    answer = await gateway.send(PAST, stream=True)
    assert b"upstream_broke" in answer.raw and b"[DONE]" not in answer.raw


async def test_a_stream_goes_on_without_the_tool_if_its_answers_are_refused(serve, upstream):
    gateway, asks = await serve(**POLICY), streaming(*in_pieces(0, call(query="key")), finish="tool_calls")
    upstream.script = [asks, error(400, "Unknown role."), streaming({"content": "Knock."}, finish="stop")]
    answer = await gateway.send(PAST, stream=True)
    assert b"Knock." in answer.raw and b"error" not in answer.raw and answer.raw.count(b"[DONE]") == 1
    assert "tools" not in upstream.last.body and upstream.last.messages == upstream.chats[0].messages


@pytest.mark.parametrize("status", [400, 404, 500])
async def test_a_provider_that_refuses_tools_loses_only_the_tool(serve, messages, status):
    gateway, messages.script = await serve(**POLICY), [error(status, "This model does not support tools.")]
    for history in (PAST, [*PAST, assistant("OK."), user("Thanks.")]):
        await messages.chat(gateway, history)
    assert ["tools" in request.body for request in messages.requests] == [True, False, False]
    assert "cache_control" in str(messages.last.body)


@pytest.mark.parametrize("words", [300, 3000])
async def test_a_long_step_keeps_its_signed_reasoning(serve, api, words):
    def thinks_at_length(request):
        reply = api.reply(api.prompts[-1], [noise(1, 400), ASK, Call()], 0)
        if api.name == "responses":
            reply["output"][0]["summary"][0]["text"] = noise(0, words)
        else:
            reply["content"][0]["thinking"] = noise(0, words)
        thoughts.append(reply.get("output", reply.get("content"))[0])
        return reply

    thoughts, gateway, api.script = [], await serve(**POLICY), [thinks_at_length]
    await api.chat(gateway, PAST, tools=api.tools)
    assert str(thoughts[0]) in str(api.last.body) and KEY in api.text and api.refusals == []
    assert api.size <= 3000 or words == 3000


async def test_a_long_step_keeps_the_signature_of_its_call(serve, upstream):
    gateway, signature = await serve(**POLICY), {"extra_content": {"google": {"thought_signature": "sealed"}}}
    calls = [call(query="innkeeper key") | signature, *(call(id=f"r{n}", query="key") for n in range(2, 9))]
    upstream.script = [completion(noise(0, 900), "tool_calls", tool_calls=calls, reasoning_content=noise(1, 3000))]
    sent = await gateway.chat(PAST)
    step = next(message for message in sent.messages if message.get("tool_calls"))
    assert step["tool_calls"][0] == calls[0] and step["reasoning_content"] and KEY in sent.text
    assert (await gateway.snapshot(sent))["rounds"][0]["tokens_sent"] <= 3000


@pytest.mark.parametrize("is_automatic", [False, True])
async def test_even_the_last_round_reads_the_cache_and_stores_nothing_more(serve, api, is_automatic):
    gateway, api.script = await serve(**POLICY | {"recall_tool": {"rounds": 1}}), [[ASK]]
    is_automatic = is_automatic and api.name == "messages"
    fields = {"cache_control": {"type": "ephemeral"}} if is_automatic else {}
    await api.chat(gateway, PAST, **({"model": "gpt-5.6"} if api.name == "responses" else fields))
    first, later = (request.body for request in api.requests)
    if is_automatic:
        assert "cache_control" in later["messages"][len(first["messages"]) - 1]["content"][-1]
    else:
        assert api.cached[1] >= 0.9 * api.size_of(api.prompts[0]) and api.refusals == []
    assert (later["tools"], later.get("tool_choice")) == (first["tools"], None)
    assert "cache_control" not in later and "cache" not in str(later[api.history][len(first[api.history]) :])
    assert api.name == "messages" or later["prompt_cache_options"] == {"mode": "explicit"}
