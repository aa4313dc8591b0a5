"""`stats` and replay against stand-ins that bill as providers do, from nothing but the bodies that they receive."""

import json
from dataclasses import dataclass, field

import pytest

from tests.gateway.evaluation.test_replay import replayed
from tests.providers import words_in
from tests.rig import completion, eventually
from tests.talk import assistant, count, noise, user

READ, WRITE, SHORTEST, LOOK_BACK = 0.1, 1.25, 1024, 20
MARKS = ("cache_control", "prompt_cache_breakpoint")
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


def blocks_of(body):
    """Each as its text and whether it is marked."""
    prompt = body.get("system") or body.get("instructions") or []
    blocks = [(json.dumps(body.get("tools", "")), False)]
    for message in [{"content": prompt}, *body.get("messages", body.get("input"))]:
        content = message.get("content") or [message]
        parts = [{"text": content}] if isinstance(content, str) else content
        blocks += [(" ".join(words_in(part)), any(mark in part for mark in MARKS)) for part in parts]
    return blocks


def in_common(text, other):
    return next((n for n, (a, b) in enumerate(zip(text, other, strict=False)) if a != b), min(len(text), len(other)))


def shared_tokens(texts, sizes, old):
    whole = in_common(texts, old)
    part = texts[whole][: in_common(texts[whole], old[whole])] if whole < min(len(texts), len(old)) else ""
    return sum(sizes[:whole]) + count(part)


@dataclass
class Cache:
    kind: str
    """`prefix`, `marks`, or `breakpoints`, which are marks with one more at the end."""
    held: list = field(default_factory=list)
    bill: float = 0

    def charge(self, body):
        """Returns the tokens in all, those read and those written."""
        texts, marked = zip(*blocks_of(body), strict=True)
        sizes = [3 + count(text) for text in texts]
        if self.kind == "prefix":
            read, written = max((shared_tokens(texts, sizes, old) for old in self.held[-4:]), default=0), 0
            read *= read >= SHORTEST
            self.held.append(texts)
        else:
            ends = [n + 1 for n, mark in enumerate(marked) if mark] + [len(texts)] * (self.kind == "breakpoints")
            ends = [end for end in ends if sum(sizes[:end]) >= SHORTEST]
            tried = (n for end in ends for n in range(max(end - LOOK_BACK + 1, 0), end + 1))
            read = sum(sizes[: max((n for n in tried if texts[:n] in self.held), default=0)])
            written = sum(sizes[: max(ends, default=0)]) - read
            self.held += [texts[:end] for end in ends]
        self.bill += READ * read + WRITE * written + sum(sizes) - read - written
        return sum(sizes), read, written


def request(api, model, history):
    prompt = noise("prompt", 300)
    if api == "responses":
        return {"model": model, "instructions": prompt, "input": history}
    if api == "chat":
        return {"model": model, "messages": [{"role": "system", "content": prompt}, *history]}
    system, last = (
        [{"type": "text", "text": text, MARKS[0]: {"type": "ephemeral"}}] for text in (prompt, history[-1]["content"])
    )
    return {"model": model, "max_tokens": 900, "system": system, "messages": [*history[:-1], user(last)]}


def reply(api, text, usage):
    """Without a text, it calls the recall tool."""
    total, read, written = usage
    name, asked = "context_recall", {"message": 4}
    function = {"name": name, "arguments": json.dumps(asked)}
    if api == "messages":
        block = (
            {"type": "text", "text": text} if text else {"type": "tool_use", "id": "t", "name": name, "input": asked}
        )
        usage = {"input_tokens": total - (read or 0) - (written or 0), "output_tokens": 5}
        usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        ending = {"stop_reason": "end_turn" if text else "tool_use", "usage": usage}
        return {"id": "m", "type": "message", "role": "assistant", "content": [block]} | ending
    details = {"cached_tokens": read, "cache_write_tokens": written}
    if api == "responses":
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        output = [said if text else {"type": "function_call", "call_id": "t", **function}]
        usage = {"input_tokens": total, "output_tokens": 5, "input_tokens_details": details}
        return {"id": f"resp_{total}", "object": "response", "status": "completed", "output": output, "usage": usage}
    usage = {"prompt_tokens": total, "completion_tokens": 5, "prompt_tokens_details": details}
    calls = {} if text else {"tool_calls": [{"id": "t", "type": "function", "function": function}]}
    return completion(text, "stop" if text else "tool_calls", usage, **calls)


@pytest.mark.parametrize(
    ("api", "model", "kind", "policy", "reports"),
    [
        ("chat", "gpt-5", "prefix", {}, True),
        ("chat", "gpt-5", "prefix", {"recall_tool": False}, False),
        ("chat", "gpt-5", "prefix", {"window": {"turns": 6}}, False),
        ("responses", "gpt-5", "prefix", {}, False),
        ("responses", "gpt-5.6", "breakpoints", {}, True),
        ("messages", "claude-sonnet-4-5", "marks", {}, True),
        ("messages", "claude-sonnet-4-5", "marks", {"recall_tool": False}, False),
    ],
)
async def test_stats_and_replay_agree_with_the_providers_bill(serve, upstream, api, model, kind, policy, reports):
    price = {"input": 1, "output": 5, "cache_read": READ} | ({} if kind == "prefix" else {"cache_write": WRITE})
    gateway = await serve({"models": {model: {"price": price}}}, budget=9000, **policy)
    ours, theirs, history, due = Cache(kind), Cache(kind), [], []

    async def answer(received):
        body = await received.json()
        usage, text = ours.charge(body), due.pop(0)
        text = text or (None if "context_recall" in str(body.get("tools")) else due.pop(0))
        return reply(api, text, usage if reports else (usage[0], None, None))

    upstream.paths[PATHS[api]] = answer
    for n in range(45):
        history.append(user(f"Tell me of item Q{n % 13}77. {noise(n, 40)}"))
        said = f"Item Q{n % 13}77 {noise(-n, 300)}"
        due += [None, said] if n % 5 == 4 else [said]
        upstream.script[:] = [answer, answer]
        theirs.charge(body := request(api, model, history))
        assert (await gateway.request("POST", PATHS[api], headers={"x-session-id": "s"}, json=body)).status == 200
        history.append(assistant(said))

    async def rounds_are_stored():
        asked = await gateway.sql("select 1 from snapshots where flags like '%recalled%'")
        return len(await gateway.sql("select 1 from model_calls")) == len(asked)

    await eventually(rounds_are_stored)
    billed = 100 * ours.bill / theirs.bill
    money = json.loads(await gateway.cli("stats", "--json"))["policies"][0]["money"]
    results, _ = await replayed(gateway)
    figures = [
        100 * (1 - money["saved"] / money["untouched"]),
        *(results[row]["cost_percent"] for row in ("recorded", "as routed")),
    ]
    assert figures == pytest.approx([billed] * 3, abs=2)
    assert results["recorded"]["cuts"] > 2
    assert bool(results["as routed"]["recall_rounds"]) is ("recall_tool" not in policy)
