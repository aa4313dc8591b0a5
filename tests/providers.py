"""Strict stand-ins for OpenAI's Responses API and Anthropic's Messages API, written from their published rules.

`ChatGPT` and `ClaudeSubscription` add the rules that hold for a login.
"""

import asyncio
import base64
import io
import json
import re
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import pairwise

import imagesize
from aiohttp import web

from tests.gateway.upstreams import anthropic
from tests.rig import SUMMARISER, Received, stream
from tests.talk import count

_NOT_READ = {"type", "role", "id", "call_id", "tool_use_id", "status", "signature", "encrypted_content", "data"}
_NOT_READ |= {"cache_control", "prompt_cache_breakpoint", "image_url", "internal_chat_message_metadata_passthrough"}


@dataclass
class Call:
    name: str = "lookup"
    arguments: dict | str = field(default_factory=dict)
    fields: dict = field(default_factory=dict)


class Refused(Exception):
    def __init__(self, message, status=400, code=None):
        self.message, self.status, self.code = message, status, code


def words_in(value):
    """The strings that a model would read."""
    if isinstance(value, dict):
        return [text for name, inner in value.items() if name not in _NOT_READ for text in words_in(inner)]
    if isinstance(value, list):
        return [text for inner in value for text in words_in(inner)]
    return [value] if isinstance(value, str) else []


def require(holds, message, **how):
    if not holds:
        raise Refused(message, **how)


class Provider:
    """Replies with the next of `script`, or with what `model` makes of the prompt: a list of texts and calls.

    An entry of `script` may also be a response, or a handler of the request.
    """

    root = "/v1"

    def __init__(self, upstream):
        self.upstream = upstream
        self.script, self.model, self.window = [], lambda prompt: ["OK."], 10**9
        self.requests, self.prompts, self.refusals, self.summaries, self.replies = [], [], [], [], []
        for path in (self.path, self.counting_path):
            upstream.paths[self.root + path.removeprefix("/v1")] = self._answer

    @property
    def url(self):
        return self.upstream.url.removesuffix("/v1") + self.root

    @property
    def last(self):
        return self.requests[-1]

    @property
    def text(self):
        """Of the last prompt, with whatever the provider had stored."""
        return "\n".join(self.words(self.prompts[-1]))

    @property
    def size(self):
        return self.size_of(self.prompts[-1])

    def size_of(self, prompt):
        return sum(map(count, self.words(prompt)))

    def words(self, prompt):
        return words_in([prompt.get(name) for name in ("tools", "instructions", "system", self.history)])

    async def send(self, gateway, history, *, session="s", key="key-a", user=None, headers=None, path=None, **fields):
        named = {"x-session-id": session, "x-user-id": user, **(headers or {})}
        named = {name: value for name, value in named.items() if value is not None}
        body = self.request(history, **fields)
        return await gateway.request("POST", path or self.path, key=key, headers=named, json=body)

    async def chat(self, gateway, history, **options):
        answer = await self.send(gateway, history, **options)
        assert answer.status == 200, answer.raw
        return answer

    async def _answer(self, request):
        received = Received(request.method, request.raw_path, request.headers, await request.read())
        body = received.body
        is_own, counts = body["model"] == SUMMARISER, request.path.endswith(self.counting_path.removeprefix("/v1"))
        (self.summaries if is_own else self.requests).append(received)
        try:
            self.admit(body, request.headers, counts=counts)
            if is_own:
                return await self.deliver(request, body, self.reply(body, ['{"add": []}'], "own"))
            prompt = self.prompt(body, request.headers)
            if counts:
                return {"input_tokens": self.size_of(prompt)}
            self.prompts.append(prompt)
            if (size := self.size_of(prompt)) > self.window:
                return await self.overflow(request, body, size)
        except Refused as refusal:
            self.refusals.append(refusal.message)
            return self.refusal(refusal)
        said = self.script.pop(0) if self.script else self.model(prompt)
        if not isinstance(said, list):
            said = said if isinstance(said, web.StreamResponse) else said(request)
            return await said if asyncio.iscoroutine(said) else said
        self.replies.append(reply := self.reply(prompt, said, len(self.replies)))
        return await self.deliver(request, body, reply)

    def admit(self, body, headers, *, counts):
        """Checks the credential, and what may be asked with it."""
        require("chatgpt-account-id" not in headers, "a ChatGPT login does not work here", status=401)

    async def deliver(self, request, body, reply):
        return await stream(request, *self.events(reply)) if body.get("stream") else reply


class Responses(Provider):
    name, path, counting_path, history = "responses", "/v1/responses", "/v1/responses/input_tokens", "input"
    tools = ({"type": "function", "name": "lookup", "parameters": {"type": "object", "properties": {}}},)

    def __init__(self, upstream):
        super().__init__(upstream)
        self.remembers, self.chains, self.items = True, {}, {}
        self._reasoning_of, self._cache, self.cached = {}, set(), []
        self.expired = set()
        """Encrypted reasoning that can no longer be read."""

    def request(self, history, **fields):
        return {"model": "gpt-5", "instructions": "You help the customers of a shop.", "input": history, **fields}

    def said(self):
        return self.replies[-1]["output"]

    def results(self, *texts):
        calls = [item for item in self.said() if "call_id" in item]
        pairs = zip(calls, texts, strict=True)
        return [{"type": "function_call_output", "call_id": call["call_id"], "output": text} for call, text in pairs]

    def prompt(self, body, headers):
        given, previous = body.get("input", []), body.get("previous_response_id")
        require(not previous or previous in self.chains, "no such response", code="previous_response_not_found")
        items = [
            *self.chains.get(previous, ()),
            *([{"role": "user", "content": given}] if isinstance(given, str) else given),
        ]
        for n, item in enumerate(items):
            if item.get("type") == "item_reference":
                require(item.keys() == {"type", "id"} and item["id"] in self.items, "no such item", status=404)
                items[n] = self.items[item["id"]]
        ids, waiting = [item["id"] for item in items if "id" in item], set()
        require(len(ids) == len(set(ids)), "duplicate item")
        for item, following in pairwise([*items, {}]):
            kind = item.get("type", "message")
            require(kind not in ("instructions", "removed_reasoning") and "gateway_item" not in item, "unknown item")
            require(kind != "compaction_trigger" or not following, "the trigger is not last")
            require(self._reasoning_of.get(item.get("id")) in (None, *ids), "an item lacks its reasoning")
            require(not kind == following.get("type") == "configuration_update", "two updates are adjacent")
            if kind == "reasoning":
                require(item.get("encrypted_content") not in self.expired, "the content could not be verified")
                goes_on = following.get("role") == "assistant" or following.get("type", "").endswith("_call")
                require(goes_on, "reasoning lacks its following item")
            elif kind.endswith("_output"):
                require(item["call_id"] in waiting, "an output lacks its call")
                waiting.remove(item["call_id"])
            elif "call_id" in item:
                waiting.add(item["call_id"])
            require(item.get("role") != "assistant" or "breakpoint" not in json.dumps(item), "a reply has a breakpoint")
        require(not waiting, "a call lacks its output")
        self._use_cache(items)
        return body | {"input": items}

    def _use_cache(self, items):
        """As from GPT-5.6: a prefix is stored, and found, only at a breakpoint or at the last item."""
        ends = [n + 1 for n, item in enumerate(items) if "prompt_cache_breakpoint" in json.dumps(item)] + [len(items)]
        prefixes = [tuple(words_in(items[:end])) for end in ends]
        self.cached.append(max((sum(map(count, prefix)) for prefix in prefixes if prefix in self._cache), default=0))
        self._cache.update(prefixes[-4:])

    def reply(self, prompt, said, n):
        summary = [{"type": "summary_text", "text": "Thinking."}]
        output = [{"type": "reasoning", "id": f"rs_{n}", "summary": summary, "encrypted_content": f"sealed{n}"}]
        for k, part in enumerate(said):
            output.append(part if isinstance(part, dict) else self._item(part, f"{n}_{k}"))
            self._reasoning_of[output[-1].get("id")] = f"rs_{n}"
        self._reasoning_of.pop(None, None)
        if self.remembers and prompt.get("store") is not False:
            self.chains[f"resp_{n}"] = [*prompt["input"], *output]
            self.items |= {item["id"]: item for item in output if "id" in item}
        size = self.size_of(prompt)
        usage = {"input_tokens": size, "output_tokens": 5, "total_tokens": size + 5}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 2}}
        fields = {"id": f"resp_{n}", "object": "response", "created_at": 1, "status": "completed", "error": None}
        return fields | {"model": prompt["model"], "output": output, "usage": usage}

    def _item(self, part, id):
        if isinstance(part, str):
            content = [{"type": "output_text", "text": part, "annotations": []}]
            return {
                "type": "message",
                "id": f"msg_{id}",
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        call = {"id": f"fc_{id}", "call_id": f"call_{id}", "name": part.name, "status": "completed", **part.fields}
        if isinstance(part.arguments, str):
            return {"type": "custom_tool_call", **call, "input": part.arguments}
        return {"type": "function_call", **call, "arguments": json.dumps(part.arguments)}

    def events(self, reply):
        events = [("created", {"response": reply | {"status": "in_progress", "output": [], "usage": None}})]
        for index, item in enumerate(reply["output"]):
            at = {"output_index": index, "item_id": item.get("id")}
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
            events.append(("output_item.added", {"output_index": index, "item": item | empty}))
            if item["type"] == "message":
                at, part = at | {"content_index": 0}, item["content"][0]
                events.append(("content_part.added", at | {"part": part | {"text": ""}}))
                events.append(("output_text.delta", at | {"delta": part["text"], "logprobs": []}))
            elif item["type"] == "function_call":
                events.append(("function_call_arguments.delta", at | {"delta": item["arguments"]}))
            events.append(("output_item.done", {"output_index": index, "item": item}))
        events.append(("completed", {"response": reply}))
        return [anthropic.sse(f"response.{kind}", sequence_number=n, **rest) for n, (kind, rest) in enumerate(events)]

    async def overflow(self, request, body, size):
        message, code = "Your input exceeds the context window of this model.", "context_length_exceeded"
        require(body.get("stream"), message, code=code)
        self.refusals.append(message)
        response = await stream(request, anthropic.sse("response.created", response={"id": "resp_failed"}))
        await response.write(anthropic.sse("response.in_progress", response={"id": "resp_failed"}))
        failed = {"id": "resp_failed", "status": "failed", "error": {"code": code, "message": message}}
        await response.write(anthropic.sse("response.failed", response=failed))
        return response

    def refusal(self, refusal):
        error = {"message": refusal.message, "type": "invalid_request_error", "param": None, "code": refusal.code}
        return web.json_response({"error": error}, status=refusal.status)


class ChatGPT(Responses):
    """The backend behind a ChatGPT login. Give the gateway its `url`, and send the headers in `login`."""

    root = "/backend-api/codex"

    def __init__(self, upstream):
        super().__init__(upstream)
        self.login = {"authorization": "Bearer chatgpt-token", "chatgpt-account-id": "account-1"}

    def request(self, history, **fields):
        return super().request(history, **{"model": "gpt-5.6", "stream": True, "store": False} | fields)

    def admit(self, body, headers, *, counts):
        is_login = headers.get("authorization", "").startswith("Bearer ") and headers.get("chatgpt-account-id")
        require(is_login, "only a ChatGPT login works here", status=401)
        require(body.get("stream") is True, "Stream must be set to true")
        require("max_output_tokens" not in body, "Unsupported parameter: max_output_tokens")
        is_marked = any("prompt_cache_breakpoint" in part for part in _objects_in(body.get("input")))
        require(not is_marked, "prompt_cache_breakpoint is not supported on this model")

    async def deliver(self, request, body, reply):
        """The stream has no Content-Type. aiohttp would add one, so this writes to the socket itself."""
        request.transport.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n" + b"".join(self.events(reply)))
        request.transport.close()
        return web.Response()

    def refusal(self, refusal):
        return web.json_response({"detail": refusal.message}, status=refusal.status)


class Messages(Provider):
    """A model from version 5 on binds its thinking to the system prompt, the tools and every message before it."""

    name, path, counting_path, history = "messages", "/v1/messages", "/v1/messages/count_tokens", "messages"
    tools = ({"name": "lookup", "input_schema": {"type": "object", "properties": {}}},)

    def __init__(self, upstream):
        super().__init__(upstream)
        self.valid_thinking, self.cached, self._cache = [], [], set()

    def request(self, history, **fields):
        body = {"model": "claude-opus-5-5", "max_tokens": 1024, "system": "You help the customers of a shop."}
        return {name: value for name, value in (body | {"messages": history} | fields).items() if value is not None}

    def said(self):
        return [{"role": "assistant", "content": self.replies[-1]["content"]}]

    def results(self, *texts):
        calls = [block for block in self.replies[-1]["content"] if block["type"] == "tool_use"]
        pairs = zip(calls, texts, strict=True)
        blocks = [{"type": "tool_result", "tool_use_id": call["id"], "content": text} for call, text in pairs]
        return [{"role": "user", "content": blocks}]

    def prompt(self, body, headers):
        messages, waiting = body["messages"], []
        require(body.get("thread", {}).get("type") != "continue", "no such thread", status=404)
        require(headers.get("anthropic-version"), "anthropic-version is required")
        require(messages[0]["role"] == "user" or "compaction" in json.dumps(messages[0]), "the first is not a user's")
        for before, message, after in zip([{}, *messages], messages, [*messages[1:], {}], strict=False):
            blocks = _blocks(message)
            require("type" not in message, "unknown field")
            require(blocks or message.get("output_config"), "empty content")
            require(all(block["text"].strip() for block in blocks if block["type"] == "text"), "blank text")
            if message["role"] == "system":
                is_placed = before.get("role") in ("user", "system") and after.get("role") != "user"
                require(is_placed, "a system message is out of place")
                is_text = all(block["type"] == "text" for block in blocks) and "output_config" not in message
                require(is_text or not message.get("clear_at"), "a message with clear_at may hold only text")
                continue
            answered = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
            results = [block for block in blocks if block["type"] == "tool_result"]
            require(sorted(map(str, answered)) == sorted(waiting) and len(results) == len(waiting), "results are amiss")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        require(not waiting, "a call lacks its result")
        images = [block["source"] for block in _objects_in(messages) if block.get("type") == "image"]
        require(len(images) <= 20 or max(map(_longest_side, images)) <= 2000, "an image is too large for so many")
        self._check_thinking(body, headers)
        self._use_cache(body)
        return body

    def _check_thinking(self, body, headers):
        thinking, valid = body.get("thinking", {}), 0
        drops = thinking.get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block"
        require(not drops or "thinking-binding-controls" in headers.get("anthropic-beta", ""), "a beta lacks its flag")
        require(not drops or thinking["type"] in ("adaptive", "enabled"), "block_binding: not permitted")
        for message, signature in zip(body["messages"], self._signatures(body), strict=False):
            for block in _blocks(message):
                if block["type"] == "thinking" and re.match(r"claude-[a-z]+-5", body["model"]):
                    require(drops or block["signature"] == signature, "the block is bound to a different conversation")
                    valid += block["signature"] == signature
        self.valid_thinking.append(valid)

    def _signatures(self, body):
        """For a reply after each number of messages. A client's own bookkeeping in its first block is not read."""
        system = [text for text in words_in(body.get("system")) if not text.startswith("x-anthropic-")]
        hashed = sha256(json.dumps([system, words_in(body.get("tools"))]).encode())
        for message in body["messages"]:
            yield hashed.hexdigest()
            hashed.update(json.dumps(words_in([b for b in _blocks(message) if b["type"] != "thinking"])).encode())
        yield hashed.hexdigest()

    def _use_cache(self, body):
        blocks = anthropic.blocks_of(body)
        ends = [n + 1 for n, (_, mark) in enumerate(blocks) if mark]
        require(len(ends) <= anthropic.MOST_MARKS, "too many cache marks")
        texts = [block for block, _ in blocks]
        tried = (tuple(texts[:n]) for end in ends for n in range(max(end - anthropic.LOOK_BACK + 1, 1), end + 1))
        found = max((prefix for prefix in tried if prefix in self._cache), key=len, default=())
        self.cached.append(sum(count(text) for block in found for text in words_in(json.loads(block)[1])))
        self._cache.update(tuple(texts[:end]) for end in ends)

    def reply(self, prompt, said, n):
        content = [{"type": "thinking", "thinking": "Thinking.", "signature": list(self._signatures(prompt))[-1]}]
        for k, part in enumerate(said):
            if isinstance(part, Call):
                part = {"type": "tool_use", "id": f"toolu_{n}_{k}", "name": part.name, "input": part.arguments}
            content.append(anthropic.text(part) if isinstance(part, str) else part)
        reason = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
        fields = {"id": f"msg_{n}", "type": "message", "role": "assistant", "model": prompt["model"]}
        usage = {"input_tokens": self.size_of(prompt), "output_tokens": 5}
        return fields | {"content": content, "stop_reason": reason, "stop_sequence": None, "usage": usage}

    def events(self, reply):
        _, *rest = anthropic.events(reply["content"], reply["usage"])
        opening = anthropic.sse("message_start", message=reply | {"content": [], "stop_reason": None})
        return [opening, anthropic.sse("ping"), *rest]

    async def overflow(self, request, body, size):
        raise Refused(f"prompt is too long: {size} tokens > {self.window} maximum")

    def refusal(self, refusal):
        return anthropic.refusal(refusal.status, "invalid_request_error", refusal.message)


class ClaudeSubscription(Messages):
    """Takes only a login, and with it only Claude Code's requests, which it knows by their attribution line."""

    attribution = "x-anthropic-billing-header: cc_version=2.1"

    def __init__(self, upstream):
        super().__init__(upstream)
        self.login = {"authorization": "Bearer sk-ant-oat01-token", "anthropic-beta": "oauth-2025-04-20"}

    def request(self, history, **fields):
        system = [anthropic.text(self.attribution), anthropic.text("You help the customers of a shop.")]
        return super().request(history, **{"system": system} | fields)

    def admit(self, body, headers, *, counts):
        require(headers.get("authorization", "").startswith("Bearer sk-ant-oat"), "only a login works here", status=401)
        require("oauth-2025-04-20" in headers.get("anthropic-beta", ""), "the login lacks its flag", status=401)
        opening = next(iter(words_in(body.get("system"))), "")
        require(counts or opening.startswith("x-anthropic-"), "this credential is only for Claude Code")


def _objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _objects_in(inner)


def _longest_side(source):
    return max(imagesize.get(io.BytesIO(base64.b64decode(source["data"])))) if "data" in source else 0


def _blocks(message):
    content = message["content"]
    return [anthropic.text(content)] if isinstance(content, str) else content
