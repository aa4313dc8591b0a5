"""Builders for conversations."""

import json
import random

from gateway.core.bundled import load_counter
from policies.thread.messages import extend

count = load_counter()

_NOUNS = "lamp orchard pebble violin canyon ladder meadow saddle lantern walnut glacier teapot compass blanket"


def system(text="You help the customers of a shop."):
    return {"role": "system", "content": text}


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def turn(text, reply="OK."):
    return [user(text), assistant(reply)]


def noise(seed, words=40):
    """Text that holds no fact."""
    return " ".join(random.Random(str(seed)).choices(_NOUNS.split(), k=words)) + "."


def chatter(turns, seed=0, words=40):
    return [m for n in range(turns) for m in turn(noise((seed, n, "asks"), words), noise((seed, n, "says"), words))]


def tool_step(*results, arguments=None, **fields):
    """An assistant message with one call for each result, then the results."""
    function = {"name": "lookup", "arguments": json.dumps(arguments or {})}
    calls = [{"id": f"call_{n}", "type": "function", "function": function} for n in range(len(results))]
    answers = [{"role": "tool", "tool_call_id": f"call_{n}", "content": text} for n, text in enumerate(results)]
    return [{"role": "assistant", "content": None, "tool_calls": calls, **fields}, *answers]


def thread(raws):
    return extend((), raws, count)
