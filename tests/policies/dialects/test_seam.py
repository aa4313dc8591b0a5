"""The planner knows no wire format: it serves a made-up one in which results share a message and a reply has items."""

import re
from types import SimpleNamespace

import pytest

from policies.dialects.base import MessageFields
from policies.dialects.content import Opaque, Prepend, SetText, Text, ToolCall, ToolResult
from policies.dialects.dialect import Contents, Dialect
from policies.layers.plan_input import PlanInput
from policies.planner.plan import plan
from policies.thread.history import join
from policies.thread.messages import extend
from tests.planner import policy
from tests.rig import ROOT
from tests.talk import count, noise


def read(raw):
    if "results" in raw:
        return MessageFields("tool", tuple(ToolResult(*pair) for pair in raw["results"]), attached=True)
    if "asks" in raw:
        return MessageFields("assistant", (ToolCall(*raw["asks"], "{}"),), attached=True)
    if "thinks" in raw:
        return MessageFields("assistant", (Opaque("thought", is_reasoning=True),), attached=True)
    return MessageFields(raw["by"], (Text(raw["says"]),), attached=raw["by"] == "assistant")


def apply(raw, edit):
    match edit:
        case SetText(text, None):
            return raw | {"says": text}
        case SetText(text, n):
            return raw | {"results": [[id, text if k == n else old] for k, (id, old) in enumerate(raw["results"])]}
        case Prepend(text):
            return raw | {"says": text + raw["says"]}
    return raw


def tokens_of(raw, count):
    return 4 + sum(count(getattr(part, "text", "call")) for part in read(raw).parts)


FORMAT = SimpleNamespace(
    check=lambda raw: None,
    read=read,
    apply=apply,
    tokens_of=tokens_of,
    merged=lambda first, second: second | {"says": f"{first['says']} {second['says']}"},
)
ITEMS = Dialect("items", FORMAT, None, None)
TASK = {"by": "user", "says": "Audit the modules."}


def step(n, words=150):
    asks = [{"asks": [f"{n}{name}", name]} for name in ("read", "contract")]
    results = [[f"{n}read", f"src/m{n}.py {noise(n, words)}"], [f"{n}contract", f"Clause {n}. {noise(n, 20)}"]]
    return [{"thinks": n}, *asks, {"results": results}]


def planned(raws, budget):
    chosen = policy("agent", budget=budget, tool_results={"tools": {"contract": {"shorten": False}}})
    return plan(PlanInput(chosen, budget, count, extend((), raws, count, ITEMS)))


def test_a_plan_without_edits_sends_the_clients_own_objects():
    made = planned(raws := [TASK, *step(0)], 5000)
    assert not made.edits and all(sent is raw for sent, raw in zip(made.messages, raws, strict=True))


@pytest.mark.parametrize("budget", [900, 1500, 2500])
def test_a_cut_keeps_a_replys_items_together_and_each_result_follows_its_own_rule(budget):
    raws = [TASK, *(item for n in range(20) for item in step(n))]
    task, *sent = planned(raws, budget).messages
    assert task["says"].endswith(TASK["says"]) and 0 < len(sent) < 80 and len(sent) % 4 == 0
    for got, whole in zip(sent, raws[-len(sent) :], strict=True):
        assert got == whole or (got["results"][1] == whole["results"][1] and "removed" in got["results"][0][1])


def test_one_oversized_result_is_shortened_beside_one_that_is_spared():
    raws = [TASK, *step(0, words=5000)]
    made = planned(raws, 800)
    (_, shortened), spared = made.messages[-1]["results"]
    assert (made.total <= 800, shortened.startswith("src/m0.py"), spared) == (True, True, raws[-1]["results"][1])


def test_a_reply_whose_calls_were_never_answered_is_left_out_whole():
    stored = extend((), [TASK, *step(0)[:-1]], count, ITEMS)
    assert join(stored, Contents(ITEMS, [{"by": "user", "says": "Stop."}])).messages == [
        {"by": "user", "says": "Audit the modules. Stop."}
    ]


def test_only_dialects_name_the_keys_of_a_wire_format():
    keys = r'"(content|tool_calls|tool_call_id|function_call|choices|delta|cache_control|reasoning_\w+|thinking\w*)"'
    allowed = (
        "policies/dialects/",
        "gateway/upstreams/litellm/",  # It adapts LiteLLM's Python objects to chat completions.
        "gateway/cli/demo/",  # It plays a client and a provider.
        "gateway/evaluation/chats.py",  # Its files spell messages as chat completions do.
        "gateway/snapshots/format_0001.py",
        "gateway/store/migrations/",  # A view reads stored messages in SQL.
    )
    sources = {
        path.relative_to(ROOT).as_posix(): path
        for name in ("gateway", "policies")
        for path in (ROOT / name).rglob("*.py")
    }
    naming = [name for name, path in sources.items() if re.search(keys, path.read_text("utf-8"))]
    assert naming and [name for name in naming if not name.startswith(allowed)] == []
