import json

import pytest

from tests.planner import size
from tests.talk import assistant, chatter, tool_step, turn, user

TOOLS = [{"type": "function", "function": {"name": "lookup"}}]
DEEP = {"extends": "test", "request": {"model": "deep"}}


def routed(*conditions, deep=None, **top):
    return {
        "policies": {"deep": DEEP | (deep or {})},
        "routes": [{"when": c, "use": "deep"} for c in conditions],
        **top,
    }


def asking(text, before=(), **options):
    return {"messages": [*before, user(text)], **options}


CONDITIONS = [
    ({"model": "gpt-4*"}, asking("a"), asking("a", model="o3"), "model = gpt-4o"),
    ({"tenant": "gold"}, asking("a"), asking("a", key="key-b"), "tenant = gold"),
    (
        {"header": {"X-Level": ["vip", "expert"]}},
        asking("a", headers={"x-level": "Expert"}),
        asking("a"),
        "x-level = Expert",
    ),
    ({"header": {"x-beta": True}}, asking("a", headers={"x-beta": "true"}), asking("a"), "x-beta = true"),
    ({"header": {"x-level": "专家"}}, asking("a", headers={"x-level": "专家"}), asking("a"), "x-level = 专家"),
    ({"keywords": "in depth"}, asking("in\n depth"), asking("indepth"), "keywords found"),
    ({"turns": {"min": 3}}, asking("a", chatter(2)), asking("a", chatter(1)), "turns = 3"),
    ({"history_tokens": {"min": "1k"}}, asking("a", chatter(20)), asking("word " * 2000), "history_tokens = "),
    ({"question_length": {"max": 4}}, asking("你好吗？"), asking("hello"), "question_length = 4"),
    ({"question_tokens": {"min": 50}}, asking("word " * 60), asking("a", chatter(5)), "question_tokens = "),
    ({"keywords": ["why", "c++"]}, asking("WHY not?"), asking("anywhy", turn("why")), 'keywords found "WHY"'),
    ({"keywords": ["分析", "SQL"]}, asking("写个sql查询"), asking("分开析出 mysqld"), 'keywords found "sql"'),
    ({"question_matches": r"A\d{4}"}, asking("and a2001?"), asking("and A20?"), 'found "a2001"'),
    ({"tools": True}, asking("a", tools=TOOLS), asking("a", tools=[]), "tools = true"),
    (
        {"repeated_question": True},
        asking("Where is my parcel now?", turn("Where is my parcel now?")),
        asking("Where is my refund?", turn("Where is my parcel now?")),
        "the question repeats turn 1",
    ),
    ({"all": [{"keywords": "x"}, {"keywords": "y"}]}, asking("x y"), asking("x"), 'found "y"'),
    ({"any": [{"keywords": "x"}, {"keywords": "y"}]}, asking("y"), asking("z"), 'found "y"'),
    (
        {"not": {"model": "o3"}, "turns": {"max": 1}},
        asking("a"),
        asking("a", model="o3"),
        "not matched: model = gpt-4o",
    ),
]


@pytest.mark.parametrize(("condition", "hit", "miss", "value"), CONDITIONS, ids=[str(case[0]) for case in CONDITIONS])
async def test_each_condition_chooses_the_policy_and_the_snapshot_says_why(serve, condition, hit, miss, value):
    gateway = await serve(routed({"model": "none"}, condition, keys={"gold": "key-a", "plain": "key-b"}))
    matched = await gateway.chat(**hit)
    assert matched.body["model"] == "deep"
    assert (await gateway.chat(**miss, session="other")).body["model"] != "deep"
    route = (await gateway.snapshot(matched))["route"]
    assert (route["reason"], value in "; ".join(route["matched"])) == ("route 2", True)


async def test_a_route_on_a_credential_does_not_put_it_in_the_log(serve):
    gateway = await serve(routed({"header": {"authorization": "*key-a"}}))
    assert (await gateway.snapshot(await gateway.chat([user("a")])))["route"]["matched"] == ["authorization = (hidden)"]


async def test_the_header_overrides_routes_unless_the_config_forbids_it(serve):
    header = {"x-context-policy": "test"}
    assert (await (await serve(routed({}))).chat([user("a")], headers=header)).body["model"] == "gpt-4o"
    refused = await (await serve(routed({}, routing={"allow_header": False}))).send([user("a")], headers=header)
    assert (refused.status, "allow_header" in refused.problem) == (400, True)


@pytest.mark.parametrize(("default", "with_tools", "without"), [(None, "agent", "hybrid"), ("test", "test", "test")])
async def test_tools_go_to_agent_unless_a_default_policy_is_set(serve, default, with_tools, without):
    gateway = await serve({"default_policy": default})
    answers = [await gateway.send([user("a")], tools=TOOLS), await gateway.send([user("b")])]
    assert [answer.headers["x-context-policy"] for answer in answers] == [with_tools, without]


async def test_a_policy_sets_the_request_and_its_model_sets_the_budget(serve):
    request = {"model": "small", "temperature": 0, "max_tokens": 100, "extra": {"top_k": 5, "seed": None}}
    gateway = await serve({"models": {"small": {"context_window": 1000, "name": "tiny-1"}}}, request=request)
    sent = await gateway.chat([*chatter(30), user("a")], max_completion_tokens=900, temperature=1, seed=1)
    assert sent.body == {"model": "tiny-1", "messages": sent.messages, "temperature": 0, "max_tokens": 100, "top_k": 5}
    snapshot = await gateway.snapshot(sent)
    assert size(sent.messages) <= snapshot["budget"] == 800
    assert (snapshot["received"]["model"], snapshot["sent"]) == ("gpt-4o", sent.body)


async def models_for(gateway, texts):
    return [(await gateway.chat([user(text)])).body["model"] for text in texts]


async def test_the_cooldown_holds_a_session_for_five_turns_after_a_switch(serve):
    gateway = await serve(routed({"keywords": "think"}))
    assert await models_for(gateway, ["a", "think", *"bcde"]) == ["gpt-4o", *["deep"] * 5]
    assert "the cooldown since turn 2 holds" in (await gateway.snapshot())["route"]["reason"]
    assert await models_for(gateway, ["f"]) == ["gpt-4o"]
    snapshot = await gateway.snapshot()
    assert (snapshot["route"]["switched_from"], "switched" in snapshot["flags"]) == ("deep", True)
    assert await models_for(gateway, ["think"]) == ["gpt-4o"]


async def test_the_cooldown_never_holds_a_session_in_a_mode_that_would_drop_its_history(serve):
    gateway = await serve(
        routed({"keywords": "quick"}, deep={"window": {"turns": 1}, "summary": False, "retrieval": False})
    )
    assert await models_for(gateway, ["a", "quick", "b"]) == ["gpt-4o", "deep", "gpt-4o"]
    assert gateway.upstream.last.messages == [*turn("a"), *turn("quick"), user("b")]


async def test_moving_on_up_is_not_flapping_but_going_back_up_is(serve):
    policies = {
        name: {"budget": budget, "request": {"model": name}} for name, budget in [("mid", "40k"), ("top", "50k")]
    }
    routes = [{"when": {"keywords": name}, "use": name} for name in policies]
    gateway = await serve({"policies": policies, "routes": routes, "routing": {"cooldown": 2}})
    assert await models_for(gateway, ["a", "mid", "top", "mid", "mid", "top"]) == [
        "gpt-4o",
        "mid",
        "top",
        "top",
        "mid",
        "mid",
    ]


async def test_there_is_no_switch_inside_a_tool_loop(serve):
    gateway = await serve(routed({"header": {"x-level": "high"}}, routing={"cooldown": 0}))
    loop, high = [user("go"), *tool_step("a")], {"x-level": "high"}
    await gateway.chat(loop[:1])
    assert (await gateway.chat(loop, headers=high)).body["model"] == "gpt-4o"
    assert (await gateway.chat([*loop, assistant("Done."), user("more")], headers=high)).body["model"] == "deep"


async def test_a_session_that_moves_up_catches_up_from_the_stored_originals(serve):
    top = routed({"turns": {"min": 8}}, deep={"summary": {"method": "rules", "patterns": {"order": r"A\d+"}}})
    gateway = await serve(top, window={"turns": 2}, transcript=False, summary=False, retrieval=False)
    await models_for(gateway, ["My order number is A2001.", *"bcdefg"])
    assert "A2001" not in gateway.upstream.last.text
    assert "A2001" in (await gateway.chat([user("h")])).text


async def test_the_routed_policy_says_who_holds_the_history(serve):
    gateway = await serve(routed({"keywords": "alone"}, deep={"history": "client"}))
    await gateway.chat([user("a")])
    assert (await gateway.chat([user("alone")])).messages == [user("alone")]


async def test_a_repeated_question_widens_retrieval(serve):
    gateway = await serve(budget=3000, summary=False)
    question = "Which walnut did the glacier have?"
    history = [*turn("The walnut was a black one."), *chatter(80)]
    first = await gateway.snapshot(await gateway.chat([*history, user(question)]))
    again = await gateway.snapshot(await gateway.chat([*history, *turn(question, "No idea."), user(question)]))
    assert "repeated" in again["flags"]
    assert again["sources"]["retrieval"] > first["sources"].get("retrieval", 0)


async def in_the_trial(gateway, text="a", sessions=60, **options):
    sent = [await gateway.chat([user(text)], session=f"s{n}", **options) for n in range(sessions)]
    return {n for n, request in enumerate(sent) if request.body["model"] == "deep"}


async def test_a_session_keeps_its_side_of_a_percent_on_each_replica_and_as_the_figure_moves(serve):
    def trial(percent):
        return serve(routed({"percent": percent}, keys={"shop": "key-a"}))

    first = await in_the_trial(await trial(20))
    assert 6 <= len(first) <= 18
    assert await in_the_trial(await trial("20%"), headers={"x-agent-id": "helper"}) == first
    wider = await in_the_trial(await trial(60), "b")
    assert first < wider and 28 <= len(wider) <= 44
    assert await in_the_trial(await trial(20), "c") == first
    assert await in_the_trial(await trial(0), "d") == set()
    assert len(await in_the_trial(await trial(100), "e")) == 60


async def test_chats_without_an_id_that_open_alike_are_split_and_each_keeps_its_side(serve):
    gateway, sides = await serve(routed({"percent": 50}, routing={"cooldown": 0})), set()
    for n in range(30):
        history = [*turn("Hello"), *turn(f"I am number {n}."), user("Who am I?")]
        models = {(await gateway.chat(history[:end], session=None)).body["model"] for end in (1, 3, 5)}
        assert len(models) == 1
        sides |= models
    assert sides == {"deep", "gpt-4o"}


async def test_a_replay_puts_each_session_on_the_side_that_it_was_served_on(serve):
    gateway = await serve(routed({"percent": 50}))
    for n in range(12):
        await gateway.chat([user("a")], session=f"s{n}" if n % 3 else None, user="ann" if n % 2 else None)
    for key, policy in await gateway.sql("SELECT session, policy FROM snapshots"):
        replayed = json.loads(await gateway.cli("replay", "--session", key, "--json"))["results"][-1]
        assert replayed["policies"] == {policy: 1}


@pytest.mark.parametrize("rest", [[assistant("Done."), user("more")], tool_step("a")], ids=["cooldown", "tool loop"])
@pytest.mark.parametrize(
    ("routes", "model"),
    [
        ([], "gpt-4o"),
        ([{"keywords": "other"}], "gpt-4o"),
        ([{"keywords": "other"}, {"header": {"x-try": "*"}}], "deep"),
    ],
    ids=["removed", "changed", "moved"],
)
async def test_a_session_leaves_at_once_when_its_own_route_goes(serve, rest, routes, model):
    gateway, history = await serve(routed({"header": {"x-try": "*"}})), [*turn("a"), user("go")]
    await gateway.chat(history[:1])
    assert (await gateway.chat(history, headers={"x-try": "1"})).body["model"] == "deep"
    assert (await (await serve(routed(*routes))).chat([*history, *rest])).body["model"] == model
