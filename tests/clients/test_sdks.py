"""The two official SDKs run a tool loop through the gateway, on their own APIs, before a strict provider."""

import anthropic
import openai
import pytest

from tests.providers import Call
from tests.talk import noise, user

STEPS, BUDGET, TASK = 100, 4000, "Read every module. My ticket is TCK-4471."
STREAMED_EVERY = 3


@pytest.fixture
async def gateway(serve):
    return await serve(extends="agent", budget=BUDGET)


def script(provider):
    provider.script += [*([Call(arguments={"path": f"src/m{n}.py"})] for n in range(STEPS)), ["Done."]]


def check(provider):
    assert provider.refusals == [] and len(provider.prompts) == STEPS + 1 and TASK in provider.text
    assert max(map(provider.size_of, provider.prompts)) <= BUDGET


@pytest.mark.parametrize("chained", [False, True])
async def test_openais_sdk_on_responses(gateway, responses, chained):
    script(responses)
    async with gateway.client(default_headers={}) as client:
        history, previous = [user(TASK)], openai.omit
        for n in range(STEPS + 1):
            request = {"model": "gpt-5.6", "input": history, "tools": responses.tools, "previous_response_id": previous}
            if n % STREAMED_EVERY:
                reply = await client.responses.create(**request)
            else:
                *_, last = [event async for event in await client.responses.create(**request, stream=True)]
                reply = last.response
            calls = [item for item in reply.output if item.type == "function_call"]
            results = [
                {"type": "function_call_output", "call_id": call.call_id, "output": noise(n, 150)} for call in calls
            ]
            history, previous = (results, reply.id) if chained else ([*history, *reply.output, *results], previous)
    assert reply.output_text == "Done."
    check(responses)


@pytest.mark.parametrize("streamed", [False, True])
async def test_anthropics_tool_runner_on_messages(gateway, messages, streamed):
    @anthropic.beta_async_tool
    async def lookup(path: str) -> str:
        """Reads a file."""
        return noise(path, 150)

    script(messages)
    async with anthropic.AsyncAnthropic(base_url=gateway.url, api_key="key-a", max_retries=0) as client:
        request = {
            "model": "claude-opus-5-5",
            "max_tokens": 1024,
            "system": "You review code.",
            "messages": [user(TASK)],
        }
        reply = await client.beta.messages.tool_runner(**request, tools=[lookup], stream=streamed).until_done()
    assert reply.content[-1].text == "Done."
    check(messages)


async def test_each_sdk_raises_its_own_error_for_the_gateways(serve):
    gateway = await serve({"keys": {"a": "another-key"}})
    async with gateway.client() as client:
        with pytest.raises(openai.AuthenticationError, match="gateway's keys"):
            await client.responses.create(model="gpt-5", input="Hello.")
    async with anthropic.AsyncAnthropic(base_url=gateway.url, api_key="key-a") as client:
        with pytest.raises(anthropic.AuthenticationError) as raised:
            await client.messages.create(model="claude-opus-5-5", max_tokens=9, messages=[user("Hello.")])
    assert raised.value.body["error"]["type"] == "authentication_error"
