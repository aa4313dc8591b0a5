"""One tool loop through the gateway to a real provider. It spends money, so it runs only if it is given an address.

CTXMODE_LIVE_URL      The provider's base URL, with its /v1.
CTXMODE_LIVE_MODEL    A model that can call tools.
CTXMODE_LIVE_KEY      Your key, if the provider needs one.
CTXMODE_LIVE_API      chat (the default), responses or messages.
CTXMODE_LIVE_BUDGET   12000 by default, which is enough for a cache whose minimum is 4,096 tokens.
CTXMODE_LIVE_FIELDS   JSON to add to each request, such as {"tool_choice": "required"} for a very small model.
"""

import json
import os

import pytest

from tests.talk import count, noise, user

LIVE = {name.removeprefix("CTXMODE_LIVE_"): value for name, value in os.environ.items() if "CTXMODE_LIVE_" in name}
REQUESTS, LONGEST_REPLY = 16, 2000
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOL = {"name": "lookup", "description": "Returns the record of an order."}


class Chat:
    path = "/v1/chat/completions"

    def body(self, system, history):
        tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
        return {"messages": [{"role": "system", "content": system}, *history], "tools": tools}

    def said(self, reply):
        message = reply["choices"][0]["message"]
        return [message], [call["id"] for call in message.get("tool_calls") or ()]

    def results(self, ids, text):
        return [{"role": "tool", "tool_call_id": id, "content": text} for id in ids]


class Responses:
    path = "/v1/responses"

    def body(self, system, history):
        tools = [{"type": "function", **TOOL, "parameters": SCHEMA, "strict": False}]
        return {"instructions": system, "input": history, "tools": tools, "store": False}

    def said(self, reply):
        return reply["output"], [item["call_id"] for item in reply["output"] if item["type"] == "function_call"]

    def results(self, ids, text):
        return [{"type": "function_call_output", "call_id": id, "output": text} for id in ids]


class Messages:
    path = "/v1/messages"

    def body(self, system, history):
        tools = [TOOL | {"input_schema": SCHEMA}]
        return {"system": system, "messages": history, "tools": tools, "max_tokens": LONGEST_REPLY}

    def said(self, reply):
        ids = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
        return [{"role": "assistant", "content": reply["content"]}], ids

    def results(self, ids, text):
        return [user([{"type": "tool_result", "tool_use_id": id, "content": text} for id in ids])]


def filler(seed, tokens):
    return noise(seed, tokens * 100 // count(noise(seed, 100)))


@pytest.mark.skipif("URL" not in LIVE, reason="set CTXMODE_LIVE_URL to call a real provider")
async def test_a_real_provider_takes_a_tool_loop_that_is_cut_and_reports_a_cache_hit(serve):
    api = {"chat": Chat, "responses": Responses, "messages": Messages}[LIVE.get("API", "chat")]()
    budget, fields = int(LIVE.get("BUDGET", 12_000)), {"model": LIVE["MODEL"], **json.loads(LIVE.get("FIELDS", "{}"))}
    gateway = await serve({"upstream": {"base_url": LIVE["URL"], "api_key": LIVE.get("KEY")}}, budget=budget)
    system = f"Look up each order with the tool, then say only OK. Our catalogue: {filler('system', budget * 2 // 5)}"

    history, calls, called = [], [], []
    for n in range(REQUESTS):
        history += api.results(calls, filler(n, budget // 8)) if calls else [user(f"Look up order {n + 1}.")]
        body = api.body(system, history) | fields
        answer = await gateway.request("POST", api.path, headers={"x-session-id": "live"}, json=body)
        assert answer.status == 200, answer.raw
        said, calls = api.said(answer.body)
        history += said
        called.append(bool(calls))

    rows = await gateway.sql("SELECT outcome, flags, tokens_sent, cached_tokens FROM snapshots ORDER BY seq")
    outcomes, flags, sent, cached = zip(*rows, strict=True)
    cuts = [n for n, raised in enumerate(flags) if "cut" in raised.split()]
    print(f"{sum(called)} replies called the tool. Cuts at requests {cuts}. Sent {sent}, of which cached {cached}.")
    assert set(outcomes) == {"ok"} and len(rows) == REQUESTS, "the provider refused a request, and it was sent again"
    assert cuts and max(sent) <= budget
    assert any(called[: cuts[0]]) and any(called[cuts[0] :]), "the model did not call the tool before and after a cut"
    assert any(cached[cuts[0] + 1 :]), "the provider reported no cache hit after the cut"
