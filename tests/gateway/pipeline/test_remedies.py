"""What the gateway adds to a request, or supplies from the store, never leaves a session stuck."""

import json

import pytest

from tests.gateway.pipeline.test_withholding import png, refusing
from tests.gateway.upstreams.anthropic import sse, text
from tests.providers import Call, require
from tests.rig import DONE, completion, error, event, stream
from tests.talk import chatter, tool_step, turn, user

LONG = [*chatter(60), user("And now?")]
LATER = [*LONG[:-1], *turn("And now?"), user("And then?")]
MARK = "prompt_cache_breakpoint"


def refuses(api, word, message="Invalid request.", status=400):
    """Makes a stand-in refuse any body that holds this word."""
    api.admit = lambda body, headers, counts: require(word not in json.dumps(body), message, status=status)


def holding(api, word):
    return [word in received.raw.decode() for received in api.requests]


@pytest.mark.parametrize("message", [f"Unknown parameter: {MARK}", "Invalid request."])
async def test_refused_cache_marks_cost_a_session_one_retry_at_that_upstream(serve, responses, message):
    refuses(responses, MARK, message)
    gateway = await serve(budget=4000)
    answer = await responses.chat(gateway, LONG, model="gpt-5.6")
    snapshot = await gateway.snapshot(answer)
    assert ("plain" in snapshot["flags"], snapshot["sent"]) == (True, responses.last.body)
    await responses.chat(gateway, LATER, model="another")
    await responses.chat(await serve(budget=4000), LATER, model="gpt-5.6")
    await responses.chat(gateway, LONG, model="gpt-5.6", session="t")
    assert holding(responses, MARK) == [True, False, False, False, True, False]


async def test_a_mark_that_was_stored_with_an_earlier_message_is_left_out_too(serve, responses):
    gateway = await serve(history="gateway")
    await responses.chat(gateway, [user([{"type": "input_text", "text": "I am Ada.", MARK: {"mode": "explicit"}}])])
    refuses(responses, MARK, f"Unknown parameter: {MARK}")
    answer = await responses.chat(gateway, "Who am I?")
    assert ("I am Ada." in responses.text, holding(responses, "sealed0")[-1]) == (True, True)
    assert (await gateway.snapshot(answer))["sent"] == responses.last.body


async def test_a_recall_tool_that_is_refused_is_no_longer_offered(serve, responses):
    refuses(responses, "context_recall", "This model does not support tools.")
    gateway = await serve(budget=3000, recall_tool=True)
    for history in (LONG, LATER):
        await responses.chat(gateway, history)
    assert holding(responses, "context_recall") == [True, False, False]


async def test_where_the_provider_cannot_be_asked_to_drop_thinking_the_gateway_takes_it_out(serve, messages):
    refuses(messages, "block_binding", "thinking.block_binding: Extra inputs are not permitted")
    gateway, history = await serve(budget=1500), []
    for question in chatter(25, words=80)[::2]:
        await messages.chat(gateway, [*history, question])
        history += [question, *messages.said()]
    assert (len(messages.refusals), holding(messages, "cache_control")[-1]) == (1, True)


@pytest.mark.parametrize("status", [400, 404])
async def test_stored_reasoning_that_is_refused_costs_one_retry_and_not_the_cache_marks(serve, responses, status):
    gateway = await serve(history="gateway")
    await responses.chat(gateway, [*chatter(10), user("I am Ada.")], model="gpt-5.6")
    refuses(responses, "sealed", status=status)
    for question in ("I need a lamp.", "A red one.", "Who am I?"):
        answer = await responses.chat(gateway, question, model="gpt-5.6")
    assert (len(responses.refusals), "I am Ada." in responses.text, holding(responses, MARK)[-1]) == (1, True, True)
    assert "would not take its reasoning" in str(await gateway.snapshot(answer))


async def test_after_reasoning_has_expired_that_of_the_turn_in_progress_is_still_sent(serve, responses):
    gateway = await serve(history="gateway")
    await responses.chat(gateway, "I am Ada.")
    responses.expired.add("sealed0")
    responses.script.append([Call()])
    await responses.chat(gateway, "Look up my order.")
    await responses.chat(gateway, responses.results("A2001"))
    assert [item["id"] for item in responses.last.body["input"] if item.get("type") == "reasoning"] == ["rs_1"]


async def test_marks_that_are_refused_in_vague_words_are_found_out_in_a_tool_loop(serve, responses):
    gateway, responses.model = await serve(history="gateway"), lambda prompt: [Call()]
    refuses(responses, MARK)
    await responses.chat(gateway, [*chatter(10), user("Look up my orders.")], model="gpt-5.6")
    for _ in range(6):
        await responses.chat(gateway, responses.results("A2001"), model="gpt-5.6")
    assert len(responses.refusals) == 2


async def test_the_clients_thinking_goes_if_a_cut_has_made_it_invalid(serve, messages):
    gateway, history = await serve({"models": {"claude-*": {"binds_thinking": False}}}, budget=1500), []
    for question in chatter(20, words=80)[::2]:
        await messages.chat(gateway, [*history, question])
        history += [question, *messages.said()]
    assert set(messages.refusals) == {"the block is bound to a different conversation"}


async def test_a_refusal_inside_a_stream_is_mended_and_an_overload_there_is_not(serve, responses):
    def failing(code):
        return lambda request: stream(request, sse("error", code=code, message="No."))

    gateway = await serve(history="gateway")
    await responses.chat(gateway, "I am Ada.")
    responses.script += [failing("server_is_overloaded"), failing("invalid_encrypted_content")]
    assert b"server_is_overloaded" in (await responses.chat(gateway, "Hello?", stream=True)).raw
    assert b"response.completed" in (await responses.chat(gateway, "Hello?", stream=True)).raw
    assert holding(responses, "sealed0") == [False, True, True, False]


async def test_a_clients_own_mistake_gets_the_first_refusal_and_costs_the_session_nothing(serve, responses):
    gateway = await serve(budget=4000)
    responses.script += [error(400, "bad temperature"), error(422, "something else")]
    answer = await responses.send(gateway, LONG, model="gpt-5.6")
    await responses.chat(gateway, LONG, model="gpt-5.6")
    assert (answer.status, answer.problem, holding(responses, MARK)) == (400, "bad temperature", [True, False, True])


async def test_a_request_that_the_gateway_did_not_change_is_not_tried_again(serve, responses):
    await responses.chat(gateway := await serve(), [user("Hello.")])
    responses.expired.add("sealed0")
    answer = await responses.send(gateway, [user("Hello."), *responses.said(), user("Again.")])
    assert (answer.status, len(responses.refusals)) == (400, 1)


async def test_a_refused_signature_becomes_the_placeholder_and_no_other_provider_gets_either(serve, upstream):
    step, result = tool_step("A2001")
    signature = {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}
    pieces = ({"tool_calls": [call]} for call in (step["tool_calls"][0] | {"index": 0}, signature))
    upstream.script.append(lambda request: stream(request, *map(event, pieces), event(finish="tool_calls"), DONE))
    gateway = await serve(history="gateway")
    await gateway.chat([user("Look up my order.")], model="gemini-3-pro", stream=True)
    refusing(upstream, lambda got: "c2lnbmVk" in got.text, 400)
    await gateway.chat([result], model="gemini-3-pro")
    await gateway.chat([user("Thanks.")], model="gpt-4o")
    placeholder = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
    assert [got.messages[1]["tool_calls"] for got in upstream.chats[1:]] == [
        [step["tool_calls"][0] | fields] for fields in (signature, placeholder, {})
    ]


async def test_refused_thinking_is_also_taken_from_among_the_parts_of_a_chat_reply(serve, upstream):
    upstream.script.append(completion([{"type": "thinking", "thinking": "Hm."}, text("Hello, Ada.")]))
    gateway = await serve(history="gateway")
    await gateway.chat([user("I am Ada.")])
    refusing(upstream, lambda got: "Hm." in got.text, 422)
    assert (await gateway.chat([user("Who am I?")])).messages[1]["content"] == [text("Hello, Ada.")]


async def test_a_stored_blank_text_is_never_sent_back(serve, messages):
    gateway = await serve(history="gateway")
    messages.script.append([text("\n\n"), Call()])
    await messages.chat(gateway, [user("Look up my order.")], stream=True)
    await messages.chat(gateway, messages.results("A2001"))
    assert (messages.refusals, [b["type"] for b in messages.last.messages[1]["content"]]) == (
        [],
        ["thinking", "tool_use"],
    )


@pytest.mark.parametrize(("most", "refusals"), [(20, 1), (1, 29)])
async def test_a_limit_on_the_number_of_images_is_mended_from_the_oldest(serve, upstream, most, refusals):
    gateway, history = await serve(budget=100_000), []
    refusing(upstream, lambda got: got.text.count("base64,") > most, 400)
    for n in range(30):
        shown = user([{"type": "text", "text": f"Screen {n}."}, png(800, 600 + n)])
        assert (await gateway.chat([*history, shown])).messages[-1] == shown
        history += turn(shown["content"])
    assert 1 <= len(upstream.chats) - 30 <= refusals


async def test_an_expired_image_and_expired_reasoning_in_one_request_are_both_mended(serve, upstream):
    gateway = await serve(history="gateway")
    upstream.script.append(completion(reasoning_content="Hm."))
    await gateway.chat([user([{"type": "text", "text": "My lamp."}, png(9, 9)])])
    refusing(upstream, lambda got: "Hm." in got.text or "base64," in got.text, 400)
    assert "My lamp." in (await gateway.chat([user("How much?")])).text
