"""What an agent needs in order to go on outlives every cut."""

import json
from itertools import pairwise

import pytest

from gateway.evaluation.translation import messages_in
from policies.dialects.content import ToolCall, ToolResult
from policies.dialects.known import MESSAGES
from policies.layers.base import Context
from policies.layers.plan_input import PlanInput
from policies.layers.registry import layers_of
from policies.layers.working_state import WorkingState
from policies.thread.adaptation import Shown
from policies.thread.messages import extend
from tests.planner import played, policy, refusals, size
from tests.talk import assistant, count, noise, system, user

TASK = "Port the billing export to CSV, and keep the header row."
BUDGET = 5000


def step(name, result, /, **arguments):
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [assistant(None) | {"tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": result}]


def busy(steps=50, seed=0, words=150):
    return [message for n in range(steps) for message in step("search", noise((seed, n), words), n=n, why=noise(n, 30))]


def source(name, lines=25):
    return "\n".join(f"{n:4}\t{name}_{n} = {noise((name, n), 3)!r}" for n in range(lines))


def sent(messages, **settings):
    """The text of each request, all of which are valid and within the budget."""
    plans = played([system(), *messages], policy("agent", budget=BUDGET, **settings))
    assert all(size(plan.messages) <= BUDGET and not refusals(plan.messages[1:]) for plan in plans)
    assert plans[-1].checkpoint.reach
    return ["\n".join(f"{m['content']}{m.get('tool_calls', '')}" for m in plan.messages) for plan in plans]


def test_the_task_outlives_results_that_come_as_user_messages():
    steps = [m for n in range(60) for m in (assistant(f"<open>{n}</open>"), user(f"Result {n}: {noise(n, 200)}"))]
    assert all(TASK in text for text in sent([user(TASK), *steps]))


def test_the_task_and_later_instructions_outlive_nudges():
    nudged = [m for n in range(12) for m in (*busy(5, n), assistant("Go on?"), user("continue"))]
    texts = sent([user(TASK), *busy(3), assistant("Which quoting?"), user("Quote every field."), *nudged])
    assert all(TASK in text for text in texts) and "Quote every field." in texts[-1]


def test_an_opening_that_is_too_long_keeps_its_start_and_the_task_at_its_end():
    opening = user(f"Use tabs. {noise('rules', 2500)} {TASK}")
    last = sent([opening, *busy(3), assistant("Go on?"), user("continue"), *busy()])[-1]
    assert "Use tabs." in last and TASK in last


def test_a_system_message_within_the_thread_stays_once():
    note = {"role": "developer", "content": "Never show prices."}
    assert sent([user(TASK), *busy(2), note, *busy(2), note, *busy()])[-1].count("Never show prices.") == 1


@pytest.mark.parametrize("tool", ["TodoWrite", "todowrite", "update_plan", "write_todos"])
def test_only_the_newest_plan_stays(tool):
    plans = [*step(tool, "Saved.", todos=["old item"]), *busy(3), *step(tool, "Saved.", todos=["new item"])]
    texts = sent([user(TASK), *plans, *busy()], actions=False)
    assert all("new item" in text for text in texts[5:]) and "old item" not in texts[-1]


def test_every_skill_stays_and_so_does_what_an_operator_marks():
    loaded = [*step("Skill", f"Sign each tag. {noise(1, 80)}", name="a"), *step("skill", "Lint first.", name="b")]
    marked = [*step("rates", "The rate is four."), *step("rates", "The rate is five."), *step("law", "No refunds.")]
    tools = {"rates": {"keep": "latest"}, "law": {"keep": "always"}}
    last = sent([user(TASK), *loaded, *marked, *busy()], tool_results={"tools": tools})[-1]
    kept = ["Sign each tag.", "Lint first.", "rate is five", "No refunds.", "rate is four"]
    assert [text in last for text in kept] == [True, True, True, True, False]


def test_the_newest_view_of_a_file_stays_and_an_earlier_run_of_a_command_does_not():
    views = [*step("Read", source("old"), file_path="a.py"), *step("Read", source("new"), file_path="a.py")]
    runs = [*step("Bash", f"It broke. {noise(1, 60)}", command="make"), *step("Bash", "It is fine.", command="make")]
    last = sent([user(TASK), *views, *runs, *busy(25)])[-1]
    assert source("new") in last and source("old")[:60] not in last
    assert "It broke." not in last and "Bash(make) ×2" in last


@pytest.mark.parametrize("steps_after", [0, 20])
def test_a_result_that_points_at_one_that_has_gone_brings_it_back(steps_after):
    again = step("Read", "File unchanged since last read. Use the earlier result.", file_path="a.py")
    first = step("Read", source("a"), file_path="a.py")
    texts = sent([user(TASK), *first, *busy(60), *again, *busy(steps_after, 1)], working_state={"share": 0.3})
    assert source("a") not in texts[61] and all(source("a") in text for text in texts[62:])


def test_parallel_results_of_one_length_are_each_brought_back_with_their_own_text():
    def reads(*results):
        calls = [ToolCall(name, "Read", json.dumps({"file_path": f"{name}.py"})) for name in "ab"]
        answers = [ToolResult(call.id, text) for call, text in zip(calls, results, strict=True)]
        return [*MESSAGES.messages.composed("assistant", calls), *MESSAGES.messages.composed("tool", answers)]

    files = ["\n".join(f"{n:4}\t{name}_{n} = {n * n}" for n in range(600)) for name in ("apple", "lemon")]
    raws = [user(TASK), *reads(*files), *messages_in(MESSAGES, busy(2)), *reads(*["File unchanged."] * 2)]
    messages, chosen = extend((), raws, count, MESSAGES), policy("agent", budget=BUDGET)
    context = Context(PlanInput(chosen, BUDGET, count, messages), layers_of(chosen).wording, BUDGET, cut=3)
    form = WorkingState("working_state", chosen.working_state).form(context, messages[-1], Shown.of(messages[-1]), None)
    assert [("apple_0" in r.text, "lemon_0" in r.text) for r in form.content.results] == [(True, False), (False, True)]


def test_the_state_is_bounded_and_changes_only_at_a_cut():
    skills = [m for n in range(40) for m in step("Skill", noise(n, 200), name=noise(n, 100))]
    plans = played([user(TASK), *skills], policy("agent", budget=BUDGET))
    assert 0 < max(plan.tokens.get("working_state", 0) for plan in plans) <= 0.35 * BUDGET
    assert all(b.messages[: len(a.messages)] == a.messages for a, b in pairwise(plans) if not b.made_cut)


def test_what_failed_does_not_replace_what_holds_and_an_edit_shows_its_new_text():
    plans = [
        *step("TodoWrite", "Saved.", todos=["good item"]),
        *step("TodoWrite", "Error: not a list", todos="bad item"),
    ]
    write = step("Write", "Error: permission denied", file_path="a.py", content="never written")
    edit = step("Edit", "The file has been updated.", file_path="a.py", old_string="x", new_string="changed")
    last = sent([user(TASK), *plans, *write, *edit, *busy(39)])[-1]
    assert "'name': 'TodoWrite', 'arguments': '{\"todos\": [\"good item" in last and "new_string: changed" in last
    assert "bad item) [failed]" in last and "never written) [failed]" in last


@pytest.mark.parametrize("newer", ["1\tx = 2", "Error: no such file", "File does not exist."])
def test_a_short_second_read_is_never_lost_to_the_first(newer):
    reads = [*step("Read", source("a"), file_path="a.py"), *step("Read", newer, file_path="a.py")]
    last = sent([user(TASK), *reads, *busy(8, words=600)], working_state={"share": 0.3})[-1]
    assert source("a") not in last or last.find(newer) > last.find(source("a"))
