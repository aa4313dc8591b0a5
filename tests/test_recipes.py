import json
from itertools import product

import pytest
import yaml

from tests.documents import embeddings
from tests.rig import ROOT, completion, eventually
from tests.talk import assistant, chatter, noise, turn, user

RECIPES = ROOT / "docs" / "recipes"
MANUAL = "# Kettles\n\n## Descaling\n\nDescale the kettle with citric acid once a month.\n"
QUESTION = "How do I descale the kettle?"


@pytest.fixture
async def cook(unstarted, upstream):
    """The recipe as it is written, with this test's upstream, embedder and store, and with its collections filled."""

    async def prepared(name):
        gateway, upstream.paths["/v1/embeddings"] = unstarted(), embeddings
        gateway.config.write_text(
            (RECIPES / f"{name}.yaml").read_text(encoding="utf-8").replace("embeddings: {}", "embeddings: {model: e}")
            + yaml.safe_dump({"upstream": {"base_url": upstream.url}, "store": gateway.store}),
            encoding="utf-8",
        )
        (gateway.folder / "kettles.md").write_text(MANUAL)
        policies = yaml.safe_load(gateway.config.read_bytes())["policies"].values()
        for collection in {name for policy in policies for name in policy.get("knowledge", {}).get("collections", ())}:
            await gateway.cli("kb", "add", "kettles.md", "--collection", collection)
        return gateway

    return prepared


def test_every_recipe_has_a_test_and_a_paragraph():
    for path in RECIPES.glob("*.yaml"):
        assert f"test_{path.stem.replace('-', '_')}" in "".join(globals())
        assert f"(recipes/{path.name})" in (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")


async def test_short_long_deep_keeps_a_fact_from_the_first_of_forty_turns(cook):
    async with (await cook("short-long-deep")).in_process() as gateway:
        history, policies = [], []
        for n, text in enumerate(
            ["My order number is A2001.", QUESTION, *(noise(n, 900) for n in range(37)), "Thanks!"]
        ):
            history.append(user(text))
            gateway.upstream.reply = noise(-n, 900 if n > 1 else 5)
            answer = await gateway.send(history)
            sent = next(chat for chat in reversed(gateway.upstream.chats) if chat.text.endswith(f'{text}"}}]'))
            history.append(assistant(gateway.upstream.reply))
            policies.append(answer.headers["x-context-policy"])
            if text == QUESTION:
                assert (len(sent.messages), "citric acid" in sent.text) == (1, True)
                history += [m for k in range(2) for m in turn(f"Small question {k}")]
                await gateway.chat(history[:-1])
                policies.append(gateway.upstream.last.answer.headers["x-context-policy"])
        assert list(dict.fromkeys(policies)) == ["short", "long", "deep"]
        assert ("A2001" in sent.text, len(sent.messages) < len(history) - 10, sent.body["max_tokens"]) == (
            True,
            True,
            8000,
        )


async def test_customer_support_keeps_an_order_number_in_any_sentence(cook):
    async with (await cook("customer-support")).in_process() as gateway:
        answer = await gateway.send(
            [*turn("那个K77123还没到"), *turn("see RMA-9"), *chatter(30), user("Hello?")], model="m"
        )
        sent = (await gateway.snapshot(answer))["sent"]["messages"]
        assert (len(sent), "K77123" in sent[0]["content"], "RMA-9" in sent[0]["content"]) == (11, True, True)


async def test_code_assistant_sends_two_turns_with_source_and_recall(cook):
    async with (await cook("code-assistant")).in_process() as gateway:
        history = [*turn("Our kettle class lives in appliances.py."), *chatter(5)]
        sent = await gateway.chat([*history, user(QUESTION)])
        assert len(sent.messages) == 3 and sent.messages[0]["content"].endswith(history[-2]["content"])
        assert "citric acid" in sent.text and "appliances.py" in sent.text


async def test_project_assistant_carries_a_decision_into_another_chat(cook, upstream):
    async with (await cook("project-assistant")).in_process() as gateway:
        added = {"add": [{"field": "decisions", "text": "Decided to use copper pipes", "quote": "use copper pipes"}]}
        upstream.script += [completion(), completion(json.dumps(added))]
        await gateway.send([user("We decided to use copper pipes.")], headers={"x-project-id": "house"})
        await eventually(lambda: gateway.sql("SELECT 1 FROM profiles"))
        answer = await gateway.send([user(QUESTION)], session="t", headers={"x-project-id": "house"})
        text = json.dumps((await gateway.snapshot(answer))["sent"])
        assert ("copper pipes" in text, "citric acid" in text) == (True, True)


async def test_multi_agent_shares_only_the_pinned_brief(cook):
    async with (await cook("multi-agent")).in_process() as gateway:
        await gateway.request("POST", "/context/pins", headers={"x-session-id": "s"}, json={"text": "Ship by Friday."})
        seen = {}
        for task, agent in product(("begin", "what is left to do?"), ("planner", "coder", "reviewer-1")):
            sent = await gateway.chat([user(f"For {agent}: {task}")], headers={"x-agent-id": agent})
            assert ("Ship by Friday." in sent.text, sent.text.count("For ") == sent.text.count(f"For {agent}")) == (
                True,
                True,
            )
            seen[sent.answer.headers["x-context-policy"]] = len(sent.messages)
        assert seen == {"planner": 3, "worker": 3, "reviewer": 1}


async def test_ask_when_needed_lets_the_model_read_an_old_reply(cook, upstream):
    async with (await cook("ask-when-needed")).in_process() as gateway:
        call = {"id": "r", "type": "function", "function": {"name": "context_recall", "arguments": '{"message": 2}'}}
        upstream.script.append(completion(None, "tool_calls", tool_calls=[call]))
        history = [*turn("Name it.", f"{noise(0, 200)} Call it Heron."), *chatter(150), user("Again?")]
        assert (await gateway.send(history)).status == 200
        assert ["Heron" in chat.text for chat in upstream.chats[:2]] == [False, True]


async def test_personal_assistant_knows_what_was_said_in_another_chat(cook):
    async with (await cook("personal-assistant")).in_process() as gateway:
        await gateway.chat([user("I am allergic to peanuts.")], user="ada")
        assert "peanuts" in (await gateway.chat([user("Suggest a dinner.")], session="t", user="ada")).text
