from tests.providers import Call
from tests.rig import SUMMARISER, completion
from tests.talk import noise, system, tool_step, user


async def test_the_plan_and_what_the_user_says_in_a_loop_outlive_cuts(serve, api):
    gateway, history = await serve(extends="agent", budget=3000), [user("Port the export.")]
    api.script = [[Call("TodoWrite", {"todos": ["Rename the columns"]})], *([Call()] for _ in range(30))]
    for n in range(30):
        await api.chat(gateway, history, tools=api.tools)
        history += [*api.said(), *api.results(noise(n, 200))]
        if n == 2 and api.name == "messages":
            history[-1]["content"].append({"type": "text", "text": "Leave the tests alone."})
        elif n == 2:
            history.append(user("Leave the tests alone."))
    assert all(text in api.text for text in ("Port the export.", "Rename the columns", "Leave the tests alone."))
    assert api.refusals == [] and "through the working state" in await gateway.cli("why", "Rename the columns")


async def test_a_budget_that_leaves_little_is_named_and_the_summariser_reads_each_message_once(serve, upstream):
    gateway = await serve(extends="agent", budget=16_000, summary={"method": "model", "model": SUMMARISER})
    upstream.summarise = lambda _: completion('{"add": []}')
    steps = [m for n in range(40) for m in tool_step(f"printed {noise(n, 500)}", arguments={"n": f"call-{n}-x"})]
    await gateway.play([system(noise("prompt", 10_500)), user("Port the export."), *steps])
    await gateway.runtime.summaries.finish()

    cuts = await gateway.sql("SELECT id FROM snapshots WHERE flags LIKE '%cramped%'")
    read = "".join(summary.text for summary in upstream.summaries)
    assert 0 < len(upstream.summaries) < len(cuts)
    assert {read.count(f"call-{n}-x") for n in range(20)} == {1} and "printed" not in read
    assert "Raise `budget`" in str((await gateway.snapshot(cuts[0][0]))["notes"])
    assert "left little of the budget" in " ".join((await gateway.cli("stats")).split())
    assert "leaves little" in await gateway.cli("check")
