import pytest

from tests.rig import SUMMARISER, completion, error
from tests.talk import chatter, user

REFUSAL = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."


async def summarise(gateway, session="s"):
    await gateway.chat([*chatter(30), user("a")], session=session)
    await gateway.runtime.summaries.finish()


async def test_a_model_that_refuses_max_tokens_is_asked_with_the_other_name_from_then_on(serve, upstream):
    upstream.summarise = lambda got: error(400, REFUSAL) if "max_tokens" in got.body else completion('{"add": []}')
    gateway = await serve(budget=1500, summary={"method": "model", "model": SUMMARISER})
    for session in "st":
        await summarise(gateway, session)
    first, *later = ("max_completion_tokens" in received.body for received in upstream.summaries)
    assert (first, set(later), await gateway.sql("SELECT DISTINCT error FROM model_calls")) == (
        False,
        {True},
        [(None,)],
    )


@pytest.mark.parametrize(("model", "thinks"), [("gpt-4o", False), ("o3", True), ("my-thinker", True)])
async def test_a_model_that_may_think_gets_room_for_it(serve, upstream, model, thinks):
    upstream.reply = '{"add": []}'
    await summarise(await serve(budget=1500, summary={"method": "model", "model": model}))
    name = "max_completion_tokens" if model == "o3" else "max_tokens"
    assert (upstream.chats[1].body[name] > 4000) is thinks
