"""Text that comes as a document or a search result, and the tools that a provider runs itself."""

import pytest

from tests.providers import Call
from tests.talk import assistant, chatter, noise, user

FACT = "The quokka's code is Q-9911."
LONG = f"{noise('a', 3000)}\n{FACT}\n{noise('c', 500)}\nThe wombat sleeps under the shed.\n{noise('b', 3000)}"


def document(text):
    return {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}


def search_result(text):
    return {"type": "search_result", "source": "wiki", "title": "Zoo", "content": [{"type": "text", "text": text}]}


def ran(api, text):
    if api.name == "responses":
        return [{"type": "mcp_call", "id": "mcp_1", "server_label": "zoo", "name": "find", "output": text}, "Found."]
    result = {"type": "mcp_tool_result", "tool_use_id": "m1", "content": [{"type": "text", "text": text}]}
    return [{"type": "mcp_tool_use", "id": "m1", "name": "find", "input": {}}, result, "Found."]


@pytest.mark.parametrize("block", [document, search_result])
async def test_a_result_that_holds_its_text_in_another_block_is_shortened_and_recalled(serve, messages, block):
    gateway, messages.script = await serve(budget=2000), [[Call()]]
    await messages.chat(gateway, history := [user("What is the quokka's code?")])
    history += [*messages.said(), *messages.results([block(LONG)])]
    await messages.chat(gateway, history)
    assert 1000 < messages.size <= 2000 and FACT in messages.text

    await messages.chat(gateway, [*history, assistant("OK."), *chatter(30), user("Where does the wombat sleep?")])
    assert "wombat sleeps under the shed" in messages.text


async def test_what_a_providers_own_tool_gave_is_shortened_recalled_and_found(serve, api):
    gateway, api.script = await serve(budget=2000), [ran(api, LONG)]
    await api.chat(gateway, history := [user("Look it up.")])
    history += api.said()
    await api.chat(gateway, [*history, user("So what is the quokka's code?")])
    assert api.size <= 2000 and FACT in api.text

    await api.chat(gateway, [*history, *chatter(30), user("Which code has the quokka?")])
    assert FACT in api.text
    assert "retrieval" in await gateway.cli("why", "Q-9911", "--session", "s")


@pytest.mark.parametrize("goes_on", [True, False])
async def test_a_paused_call_is_sent_once_or_not_at_all(serve, messages, goes_on):
    gateway = await serve()
    messages.script = [["Searching.", {"type": "server_tool_use", "id": "srv1", "name": "web_search", "input": {}}]]
    await messages.chat(gateway, [user("Look it up.")])
    await messages.chat(gateway, messages.said() if goes_on else [user("Never mind.")])
    assert "Look it up." in messages.text and str(messages.last.body).count("srv1") == goes_on
