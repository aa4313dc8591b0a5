import json
from xml.etree import ElementTree

import pytest
import yaml
from msgspec.structs import replace

from gateway.evaluation.tuning.checks import taken_from
from gateway.evaluation.tuning.search import Point, is_climbing, ladder, neighbours, ranked
from gateway.evaluation.tuning.tuner import Tuning
from policies.dialects.known import CHAT
from policies.schema.policy import Policy
from tests.talk import assistant, chatter, noise, system, thread, tool_step, turn, user


def point(budget, recall, cost, over_budget=0.0):
    return Point(recall, cost, cost, 1, over_budget, 100, {"budget": budget})


def conversation(n, turns=14):
    fact = f"My kestrel is called Nimbus{n}."
    messages = [*chatter(1, n), *turn(fact), *chatter(turns, n + 100, words=250)]
    return {"messages": messages, "questions": [{"question": "What is my kestrel called?", "evidence": fact}]}


def saved(gateway, conversations):
    (path := gateway.folder / "chats.jsonl").write_text("\n".join(map(json.dumps, conversations)))
    return path


def test_a_check_is_what_a_reply_took_from_before_the_last_exchange():
    history = [user("Fix src/app/cart.py, since the red tent has a torn flap today."), *tool_step("id: ORD-77120")]
    history += [assistant("I made up ZED-99999."), *turn("And NEW-12345?"), user("Go on.")]
    reply = assistant("src/app/cart.py ORD-77120 ZED-99999 NEW-12345 SYS-55555 as the red tent has a torn")
    checks = taken_from(thread(history), thread([system("SYS-55555")]), [CHAT.read(reply)])
    assert checks == ["src/app/cart.py", "ORD-77120", "the red tent has a"]


def test_a_chinese_phrase_is_a_check():
    history = [*turn("请把货物寄到上海市浦东新区世纪大道。"), *turn("谢谢"), user("地址呢？")]
    assert taken_from(thread(history), (), [CHAT.read(assistant("是上海市浦东新区世纪大道。"))]) == [
        "上海市浦东新区世纪大"
    ]


def test_the_cheapest_that_is_enough_ranks_first_and_one_that_overruns_its_budget_is_not_enough():
    points = [point(1, 95, 10, over_budget=0.5), point(2, 80, 20), point(3, 91, 60), point(4, 99, 50)]
    assert [p.setting["budget"] for p in ranked(points, 90)] == [4, 3, 1, 2]


def test_the_ladder_leaves_room_beside_the_prompt_and_is_climbed_while_a_larger_budget_costs_less():
    assert ladder(10_000, 18_000) == [{"budget": budget} for budget in (11_000, 12_000, 14_000)]
    assert is_climbing([point(1, 95, 90), point(2, 95, 70)], 90)
    assert is_climbing([point(1, 50, 70), point(2, 60, 90)], 90)
    assert not is_climbing([point(1, 95, 70), point(2, 95, 90)], 90)


def test_the_search_tries_shares_and_depth_of_cut_only_for_layers_that_sent_something():
    best = replace(point(4000, 95, 50), layers=("transcript",))
    tried = neighbours([best], 90, Policy(transcript={}, window={}, tool_results={}), 0)
    assert {name for setting in tried for name in setting} >= {"budget", "transcript", "window"}
    assert not any("retrieval" in setting or "tool_results" in setting for setting in tried)


def test_a_budget_that_crowds_out_the_recall_tool_is_not_chosen():
    crowded, roomy = replace(point(1000, 99, 20), without_tool=0.5), point(4000, 92, 50)
    assert ranked([crowded, roomy], 90)[0] is roomy


async def test_the_tuned_policy_still_offers_the_recall_tool(serve):
    gateway = await serve(recall_tool={})
    path = saved(gateway, [conversation(0)])
    tuned = json.loads(await gateway.cli("tune", path, "--time-limit", 600, "--json"))
    assert tuned["choice"]["has_tool"] and any("recall tool stays on" in note for note in tuned["notes"])
    gateway = await serve(recall_tool={}, **{k: v for k, v in tuned["policy"].items() if k != "extends"})
    assert "context_recall" in str((await gateway.chat([*conversation(0)["messages"], user("Well?")])).body["tools"])


async def test_its_yaml_is_a_policy_under_which_eval_remembers_enough_for_less(unstarted, upstream):
    gateway = unstarted()
    path, before = saved(gateway, [conversation(n) for n in range(3)]), gateway.config.read_text()
    said = await gateway.cli("tune", path, "--time-limit", 600, "--plot", gateway.folder / "plot.svg")
    assert "On 1 other conversation" in said and "too few to rely on" in said and "(full history)" in said
    assert (gateway.config.read_text(), upstream.chats, upstream.others) == (before, [], [])
    assert "tuned" in "".join(ElementTree.parse(gateway.folder / "plot.svg").getroot().itertext())

    gateway.configure(yaml.safe_load(said[said.index("policies:") :]))
    (recall,) = json.loads(await gateway.cli("eval", path, "-p", "tuned", "--json"))["results"]
    replayed = json.loads(await gateway.cli("replay", path, "-p", "tuned", "--json"))["results"][-1]
    assert (recall["recall"], replayed["cost_percent"] < 100) == (100, True)

    again = await gateway.cli("tune", path, "--policy", "tuned", "--limit", 1, "--time-limit", 600)
    assert yaml.safe_load(again[again.index("policies:") :])["policies"]["tuned-2"]["extends"] == "tuned"


async def test_short_recorded_sessions_are_told_that_the_full_history_is_cheapest(serve):
    gateway = await serve()
    await gateway.play([*turn("My order is ORD-77120."), *turn(noise(1)), *turn("Which order?", "It is ORD-77120.")])
    tuned = json.loads(await gateway.cli("tune", "--json"))
    assert (tuned["labelled"], tuned["choice"]["checks"], tuned["choice"]["cuts"]) == (False, 1, 0)
    assert tuned["policy"]["extends"] == "test" and isinstance(tuned["policy"]["budget"], int)
    assert "full history is the cheapest" in tuned["notes"][0] and "too few" in tuned["notes"][-1]


async def test_todays_policy_gets_no_credit_for_what_was_recorded_under_another(serve, upstream):
    gateway, upstream.reply = await serve(extends="window", summary=False, budget=1100), "It is ORD-77120."
    history = [*turn("My order is ORD-77120."), *chatter(8, words=150)]
    for end in (1, 3, 17):
        await gateway.chat(history[:end], headers={"x-context-policy": "full"})
    await gateway.chat([*history[:-2], user("Hello")])
    tuned = json.loads(await gateway.cli("tune", "--json"))
    assert (tuned["policy"]["extends"], tuned["today"]["recall"], tuned["keep_today"]) == ("test", 0, False)
    assert "--policy hybrid" in tuned["notes"][1] and "several policies" in tuned["notes"][-1]


@pytest.mark.parametrize(
    ("today", "held_out", "keep"),
    [((95, 50), None, True), ((95, 60), (95, 40), True), ((80, 40), (95, 40), False), ((95, 40), (80, 40), False)],
)
def test_todays_policy_is_kept_only_if_it_remembers_enough_on_all_conversations_for_no_more(today, held_out, keep):
    choice = point(2, 95, 50)
    checked = {"choice": choice, "today": point(1, *held_out)} if held_out else {}
    assert Tuning("test", 90, 2, 1, [choice], point(3, 100, 100), point(1, *today), choice, checked).keep_today is keep


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (("--plot", "plot.png"), "ends in .svg"),
        (("--min-recall", "0.9"), "is a percentage"),
        (("--policy", "full"), "cuts nothing"),
        (("--limit", "1"), "nothing to measure"),
    ],
)
async def test_what_cannot_be_tuned_is_refused_with_its_cause(unstarted, words, problem):
    gateway = unstarted()
    path = saved(gateway, [{"messages": chatter(3)}] if "--limit" in words else [conversation(0, 2)])
    assert problem in await gateway.cli("tune", path, *words, status=1)
