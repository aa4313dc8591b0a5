import json

import pytest

from policies.dialects.overflow import Overflow, overflow_in
from tests.rig import completion, error
from tests.talk import chatter, noise, user

MAXIMUM = "This model's maximum context length is 4096 tokens. However, you requested"
TEXTS = {
    "OpenAI": (
        {"code": "context_length_exceeded"},
        "Input tokens exceed the configured limit of 4096 tokens. Your messages resulted in 5000 tokens.",
        Overflow(4096, 5000),
    ),
    "Responses": ({}, "Your input exceeds the context window of this model.", Overflow(None, None)),
    "Anthropic": ({}, "prompt is too long: 5000 tokens > 4096 maximum", Overflow(4096, 5000)),
    "vLLM": ({}, f"{MAXIMUM} 5100 tokens (5000 in the messages, 100 in the completion).", Overflow(4096, 5000)),
    "vLLM, unmeasured": (
        {},
        f"{MAXIMUM} 100 output tokens and your prompt contains at least 3997 input tokens",
        Overflow(4096, None),
    ),
    "llama.cpp": (
        {"type": "exceed_context_size_error", "n_prompt_tokens": 5000, "n_ctx": 4096},
        "",
        Overflow(4096, 5000),
    ),
    "Gemini": (
        {"status": "INVALID_ARGUMENT"},
        "The input token count (5000) exceeds the maximum number of tokens allowed (4096).",
        Overflow(4096, 5000),
    ),
    "Gemini, unmeasured": (
        {},
        "The input token count exceeds the maximum number of tokens allowed (4096).",
        Overflow(4096, None),
    ),
    "DeepSeek": ({"code": "invalid_request_error"}, f"{MAXIMUM} 5100 tokens", Overflow(4096, None)),
    "OpenRouter": (
        {"code": 400},
        "This endpoint's maximum context length is 4096 tokens. However, you requested about 5100 tokens",
        Overflow(4096, None),
    ),
    "Mistral": (
        {},
        "Prompt contains 5000 tokens, too large for model with 4096 maximum context length",
        Overflow(4096, 5000),
    ),
    "xAI": (
        {},
        "This model's maximum prompt length is 4096 but the request contains 5000 tokens.",
        Overflow(4096, 5000),
    ),
    "Together": (
        {},
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens",
        Overflow(4096, 5000),
    ),
    "Together, newer": (
        {},
        "The input (5000 tokens) is longer than the model's context length (4096 tokens).",
        Overflow(4096, 5000),
    ),
    "LM Studio": (
        {},
        "Trying to keep the first 5000 tokens when context the overflows. However, the model is loaded with "
        "context length of only 4096 tokens, which is not enough.",
        Overflow(4096, None),
    ),
    "MiniMax": ({}, "invalid params, context window exceeds limit (2013)", Overflow(None, None)),
    "Ollama": ({}, "prompt too long; exceeded max context length by 904 tokens", Overflow(None, None)),
    "DashScope": ({}, "Range of input length should be [1, 4096]", Overflow(4096, None)),
}


@pytest.mark.parametrize("server", TEXTS)
def test_each_servers_overflow_gives_its_limit_and_only_a_measured_size(server):
    fields, message, expected = TEXTS[server]
    body = {"error": {"message": message, **fields}}

    assert overflow_in(400, json.dumps(body).encode()) == expected
    assert overflow_in(500, json.dumps([body]).replace(">", "\\u003e").encode()) == expected


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, b"Rate limit reached: your input token count is too high"),
        (400, b"max_tokens is too large: 99999"),
        (413, b"<html>Request Entity Too Large</html>"),
        (400, b"\xff\x00"),
    ],
)
def test_other_errors_are_not_overflows(status, body):
    assert overflow_in(status, body) is None


async def test_an_overflow_is_planned_again_once_and_remembered_for_that_tenant_alone(serve, upstream):
    gateway, history = await serve(), [*chatter(50), user("And now?")]
    upstream.script.append(error(400, f"{MAXIMUM} 7000 tokens"))
    await gateway.chat(history)
    assert [len(chat.messages) < len(history) for chat in upstream.chats] == [False, True]

    assert (await gateway.snapshot(await gateway.chat([user("hi")], session="next")))["window"] == 4096
    assert (await gateway.chat(history, key="key-b")).messages == history


async def test_a_second_overflow_reaches_the_client_as_it_came(serve, upstream):
    gateway = await serve()
    upstream.script += [error(400, f"{MAXIMUM} 7000 tokens"), error(400, f"{MAXIMUM} 5000 tokens")]
    answer = await gateway.send([*chatter(50), user("And now?")])

    assert (answer.status, answer.problem, len(upstream.chats)) == (400, f"{MAXIMUM} 5000 tokens", 2)


async def test_what_cannot_be_made_smaller_is_not_sent_twice(serve, upstream):
    gateway = await serve()
    upstream.script.append(error(400, f"{MAXIMUM} 7000 tokens"))

    assert ((await gateway.send([user(noise(0, 6000))])).status, len(upstream.chats)) == (400, 1)


@pytest.mark.parametrize(
    ("said", "message", "fields"),
    [
        ("And now?", "Your input exceeds the context window of this model.", {}),
        (quoted := "maximum context length is 1500 tokens", f"Invalid value: '{quoted}'", {}),
        ("And now?", f"Invalid user: '{quoted}'", {"metadata": {"a": quoted.upper()}}),
        (
            "And now?",
            "This model's maximum context length is 128000 tokens. However, you requested",
            {"max_tokens": 10**6},
        ),
    ],
)
async def test_what_one_request_shows_without_a_stated_limit_spares_other_sessions(
    serve, upstream, said, message, fields
):
    gateway, history = await serve({"models": {"gpt-4o": {"context_window": 128_000}}}), chatter(150)
    upstream.script += [error(400, message) for _ in range(10)]
    while upstream.script:
        await gateway.send([*chatter(20), user(said)], session="odd", **fields)
    assert (await gateway.chat([*history, user("a")])).messages == [*history, user("a")]


async def test_a_guess_serves_the_retry_and_its_own_session_unless_sending_less_was_no_remedy(serve, upstream):
    gateway, history = await serve(), [*chatter(50), user("And now?")]
    upstream.script += [error(400, "Your input exceeds the context window."), completion()]
    await gateway.chat(history)
    assert "refused as too long" in (await gateway.snapshot(await gateway.chat(history)))["budget_reason"]
    upstream.script.append(error(400, "Your input exceeds the context window."))
    assert (await gateway.send([user("a")], session="t")).status == 400
    assert (await gateway.chat(history, session="t")).messages == history
