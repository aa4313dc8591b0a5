"""A loopback server that speaks Anthropic's Messages API, and caches prompts by the rules that Anthropic publishes."""

import asyncio
import json

from aiohttp import web

from tests.rig import Received, stream

LOOK_BACK, MOST_MARKS = 20, 4


def text(words):
    return {"type": "text", "text": words}


def sse(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def refusal(status, kind, message, headers=None):
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return web.json_response(body, status=status, headers=headers)


def events(content, usage=None):
    usage = usage or {"input_tokens": 9, "output_tokens": 5}
    yield sse("message_start", message=_message([], usage | {"output_tokens": 1}) | {"stop_reason": None})
    for index, block in enumerate(content):
        start, deltas = _in_pieces(block)
        yield sse("content_block_start", index=index, content_block=start)
        yield from (sse("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield sse("content_block_stop", index=index)
    yield sse("message_delta", delta={"stop_reason": _message(content, usage)["stop_reason"]}, usage=usage)
    yield sse("message_stop")


def blocks_of(body):
    """The prompt as the cache sees it: each block without its mark, and the mark."""
    blocks = [("tool", tool) for tool in body.get("tools") or ()]
    for message in [{"role": "system", "content": body.get("system") or []}, *body["messages"]]:
        content = message["content"]
        blocks += [(message["role"], block) for block in ([text(content)] if isinstance(content, str) else content)]
    return [
        (json.dumps([role, {**block, "cache_control": None}], sort_keys=True), block.get("cache_control"))
        for role, block in blocks
    ]


class Anthropic:
    """Answers with the next of `script`: a list of blocks, a response, or a handler. A token is four characters."""

    def __init__(self, upstream):
        self.script, self.requests, self.usages, self._cache = [], [], [], set()
        self.url = upstream.url.removesuffix("/v1")
        upstream.paths["/v1/messages"] = self._answer

    @property
    def last(self):
        return self.requests[-1]

    def entry(self, name="anthropic/claude-sonnet-4-5", **settings):
        return {"litellm": name, "base_url": self.url, "api_key": "sk-held-secret", **settings}

    async def _answer(self, request):
        self.requests.append(Received(request.method, request.raw_path, request.headers, await request.read()))
        body, answer = self.last.body, self.script.pop(0) if self.script else [text("OK.")]
        if isinstance(answer, web.StreamResponse):
            return answer
        if callable(answer):
            answer = answer(request)
            return await answer if asyncio.iscoroutine(answer) else answer
        blocks = blocks_of(body)
        lives = [mark.get("ttl", "5m") for _, mark in blocks if mark]
        if len(lives) > MOST_MARKS or lives != sorted(lives) or any('cache_control": {' in b for b, _ in blocks):
            return refusal(400, "invalid_request_error", f"cache_control is misused: {lives}")
        self.usages.append(usage := self._usage(blocks))
        return await stream(request, *events(answer, usage)) if body.get("stream") else _message(answer, usage)

    def _usage(self, blocks):
        texts, ends = [block for block, _ in blocks], [n + 1 for n, (_, mark) in enumerate(blocks) if mark]
        tried = ("".join(texts[:n]) for end in ends for n in range(max(end - LOOK_BACK + 1, 1), end + 1))
        read = max((len(prefix) // 4 for prefix in tried if prefix in self._cache), default=0)
        self._cache.update("".join(texts[:end]) for end in ends)
        held = len("".join(texts[: max(ends, default=0)])) // 4
        return {
            "input_tokens": len("".join(texts)) // 4 - held,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": held - read,
            "output_tokens": 5,
        }


def _message(content, usage):
    reason = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
    fields = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    return fields | {"content": content, "stop_reason": reason, "stop_sequence": None, "usage": usage}


def _in_pieces(block):
    def halves(kind, name, whole):
        return [{"type": kind, name: half} for half in (whole[: len(whole) // 2], whole[len(whole) // 2 :])]

    if block["type"] == "tool_use":
        return block | {"input": {}}, halves("input_json_delta", "partial_json", json.dumps(block["input"]))
    if block["type"] == "thinking":
        signature = {"type": "signature_delta", "signature": block["signature"]}
        empty = block | {"thinking": "", "signature": ""}
        return empty, [*halves("thinking_delta", "thinking", block["thinking"]), signature]
    if block["type"] == "text":
        return text(""), halves("text_delta", "text", block["text"])
    return block, []
