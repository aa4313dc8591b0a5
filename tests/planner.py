"""Drives the planner with values, as the gateway does between requests."""

import os

import tiktoken
from msgspec.structs import replace

from gateway.config.document import YamlFile
from gateway.config.inheritance import resolve_policies
from gateway.core.bundled import vocabulary_folder
from policies.dialects.chat.messages import calls_of, tokens_of
from policies.dialects.known import CHAT
from policies.layers.base import Context
from policies.layers.packer import Packer
from policies.layers.plan_input import PlanInput
from policies.layers.registry import layers_of
from policies.planner.plan import plan
from policies.retrieval.index import HistoryIndex
from policies.text.tokens import REQUEST_FRAMING
from tests.talk import count, thread


def policy(extends="hybrid", **settings):
    return resolve_policies(YamlFile("test", {"policies": {"test": {"extends": extends, **settings}}}))["test"]


def planned(messages, chosen, checkpoint=None, **given):
    system, rest = CHAT.requests.split({"messages": messages})
    held = thread(rest)
    found = {"retrieval": HistoryIndex().search(held)} if chosen.retrieval else {}
    given["gathered"] = found | given.get("gathered", {})
    return plan(PlanInput(chosen, chosen.budget, count, held, thread(system), 0, checkpoint, **given))


def items(made, layer):
    """The texts that a layer has in a plan, in the order in which the model reads them."""
    return [text for section in made.sections if section.layer == layer for text in texts_of(section)]


def section(made, layer):
    """The layer's first."""
    return next(section for section in made.sections if section.layer == layer)


def requests(messages):
    """What a client would have sent to get each reply, and last the whole."""
    ends = [n for n, message in enumerate(messages) if message["role"] == "assistant" and n]
    return [messages[:n] for n in ends] + ([] if messages[-1]["role"] == "assistant" else [messages])


def played(messages, chosen, **gathered):
    plans, checkpoint = [], None
    for request in requests(messages):
        plans.append(planned(request, chosen, checkpoint, **gathered))
        checkpoint = plans[-1].checkpoint or checkpoint
    return plans


def reference_encoding():
    os.environ["TIKTOKEN_CACHE_DIR"] = str(vocabulary_folder())
    return tiktoken.get_encoding("o200k_base")


def size(messages):
    """Counted afresh from what is sent, not from the plan's own sums."""
    encode = reference_encoding().encode_ordinary
    return REQUEST_FRAMING + sum(tokens_of(message, lambda text: len(encode(text))) for message in messages)


def refusals(messages):
    """Why a strict provider would refuse these messages."""
    _, rest = CHAT.requests.split({"messages": messages})
    found, unanswered = [], []
    if rest[0]["role"] != "user":
        found.append("the first message is not the user's")
    for before, message in zip([{"role": None}, *rest], rest, strict=False):
        if message["role"] == "tool":
            if unanswered[:1] != [message["tool_call_id"]]:
                found.append("a result has no call")
            del unanswered[:1]
            continue
        if unanswered:
            found.append("a call has no result")
        if message["role"] in (before["role"], "system"):
            found.append(f"a {message['role']} message is out of turn")
        unanswered = [call.id for call in calls_of(message)]
    return found + ["a call has no result"] * bool(unanswered)


def context(inputs, **fields):
    """What a layer is given, with all of the thread cut unless `fields` say otherwise."""
    return Context(inputs, layers_of(inputs.policy).wording, inputs.budget, **{"cut": len(inputs.thread), **fields})


def packed(name, given, room):
    """The section that one layer makes within `room` tokens."""
    [layer] = (layer for layer in layers_of(given.request.policy).all if layer.name == name)
    return Packer(given.wording, count).pack(name, layer.block, layer.offer(replace(given, room=room)), room)


def texts_of(made):
    """Those of a section's items, in the order in which the model reads them."""
    return [made.text[slice(*item.span)] for item in sorted(made.items, key=lambda item: item.span)]
