"""Each kind of client plays a chat with edits, stops and retries, beside other chats that use the same key."""

import random

import pytest

from tests.rig import completion, error, stop, stopping
from tests.talk import assistant, system, user

KINDS = ("sends_new", "sends_turn", "resends", "keeps_last", "no_id", "no_id_keeps_last", "stamps_first")
KEPT = 9


class Client:
    """`history` is the conversation as its user sees it, and is what the model should get."""

    def __init__(self, kind, name, gateway, chance):
        self.kind, self.name, self.gateway, self.chance = kind, name, gateway, chance
        self.history, self.count, self.moves = [], 0, 0

    def words(self):
        self.count += 1
        return f"Please look into matter {self.count} of {self.name}, as we discussed."

    def request(self):
        if self.kind == "sends_new":
            return self.history[-1:]
        if self.kind == "sends_turn":
            return self.history[max(n for n, m in enumerate(self.history) if m["role"] == "user") :]
        if self.kind == "stamps_first":
            return [user(f"[{self.count}] {self.history[0]['content']}"), *self.history[1:]]
        return self.history[-KEPT:] if self.kind.endswith("keeps_last") else self.history

    def options(self):
        # A client that holds a history says so, since an edit of its first message would look like a second turn.
        holds = self.kind not in ("sends_new", "sends_turn") and len(self.history) == 1
        headers = {"x-context-history": "client"} if holds else {}
        return {"session": None if self.kind.startswith("no_id") else self.name, "headers": headers}

    def check(self, prompt, request):
        got = self.gateway.upstream.last.messages
        is_restored = self.kind.startswith("sends") or (self.kind == "keeps_last" and self.moves > 1)
        assert got == [prompt, *(self.history if is_restored else request)], (self.kind, self.name)

    async def turn(self):
        roll, upstream = self.chance.random(), self.gateway.upstream
        is_edit = roll < 0.2 and len(self.history) > 2 and not self.kind.startswith("sends")
        if is_edit:
            del self.history[-2:]
        self.history.append(user(self.words()))
        self.moves += len(self.history) > KEPT and not is_edit
        if self.kind.startswith("sends") and self.chance.random() < 0.3:
            call = {"id": f"c{self.count}", "type": "function", "function": {"name": "look", "arguments": "{}"}}
            await self.send(completion(None, "tool_calls", tool_calls=[call]))
            result = {"role": "tool", "tool_call_id": call["id"], "content": self.words()}
            self.history += [{"role": "assistant", "content": None, "tool_calls": [call]}, result]
        reply = self.words()
        if roll > 0.8:
            upstream.script.append(stopping(reply))
            prompt, request = system(self.words()), self.request()
            await stop(self.gateway, {"model": "gpt-4o", "messages": [prompt, *request]}, **self.options())
            self.check(prompt, request)
        else:
            await self.send(completion(reply), first=self.chance.choice([None, None, error(500), completion("Lost.")]))
        self.history.append(assistant(reply))

    async def send(self, reply, first=None):
        """`first` is what an earlier attempt got. Its answer never reaches the user, and the client retries."""
        options, request = self.options(), self.request()
        # Each prompt is new, as one that holds retrieved text is.
        prompt = system(self.words())
        if first is not None and request[-1]["role"] == "user":
            self.gateway.upstream.script.append(first)
            await self.gateway.send([prompt, *request], **options)
            options["headers"]["x-stainless-retry-count"] = "1"
        self.gateway.upstream.script.append(reply)
        await self.gateway.chat([prompt, *request], **options)
        self.check(prompt, request)


@pytest.mark.parametrize("seed", range(4))
async def test_no_client_gets_a_foreign_or_withdrawn_turn_or_misses_one(serve, seed):
    gateway, chance = await serve(), random.Random(seed)
    clients = [Client(kind, f"{kind}-{n}", gateway, chance) for kind in KINDS for n in range(2)]
    for _ in range(12):
        for client in chance.sample(clients, len(clients)):
            await client.turn()
