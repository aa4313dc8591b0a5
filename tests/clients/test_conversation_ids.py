import re

import pytest

from gateway.core.identity import Identity
from gateway.core.session_ids import CLIENT_SESSION_HEADERS, identity_of, session_among
from policies.dialects.known import CHAT
from tests.rig import ROOT
from tests.talk import chatter, turn, user


def test_the_docs_list_the_headers_in_the_order_in_which_they_are_believed():
    table = (ROOT / "docs" / "clients.md").read_text(encoding="utf-8").partition("| Header |")[2].partition("\n\n")[0]
    names = [name.lower() for name in re.findall(r"`([\w-]+)`", table)]

    assert names == ["x-session-id", *CLIENT_SESSION_HEADERS]
    for n, name in enumerate(names):
        assert identity_of("t", {later: later for later in names[n:]})[0].session == name


@pytest.mark.parametrize(
    "request_",
    [
        pytest.param({"headers": {"X-OpenWebUI-Chat-Id": "c1"}}, id="Open WebUI"),
        pytest.param({"headers": {"X-LibreChat-Conversation-Id": "c1"}}, id="LibreChat"),
        pytest.param(
            {"headers": {"x-session-affinity": "c1", "X-Session-Id": "c1", "x-parent-session-id": "p"}}, id="opencode"
        ),
        pytest.param({"headers": {"session-id": "shared", "thread-id": "c1"}}, id="Codex"),
        pytest.param({"headers": {"X-Ticket": "c1"}}, id="named in the config"),
        pytest.param({"session_id": "c1"}, id="OpenRouter's field"),
        pytest.param({"litellm_session_id": "c1"}, id="Cline"),
        pytest.param({"metadata": {"session_id": "c1"}}, id="LiteLLM's metadata"),
    ],
)
async def test_a_clients_id_names_the_session_and_adds_nothing_to_its_requests(serve, request_):
    gateway = await serve({"server": {"session_headers": ["X-Ticket"]}})
    await gateway.chat([user("My PIN is 4417.")], session=None, **request_)
    sent = await gateway.chat([user("Hello")], session=None, **request_)

    assert sent.messages == [user("Hello")]
    assert await gateway.sql("SELECT session_id FROM sessions") == [("c1",)]
    assert all(sent.body[name] == value for name, value in request_.items() if name != "headers")


async def test_chats_that_share_a_routing_header_share_no_summary_or_retrieval(serve):
    gateway, shared = await serve(budget=2000), {"session": None, "headers": {"x-session-affinity": "pool-1"}}
    rest = [*chatter(40), user("What is my order number?")]

    assert "ZX-99817" in (await gateway.chat([*turn("My order number is ZX-99817."), *rest], **shared)).text
    assert "ZX-99817" not in (await gateway.chat([*turn("Good morning."), *rest], **shared)).text


async def test_an_id_in_the_body_does_not_take_the_history_from_a_session_named_by_header(serve):
    gateway = await serve()
    await gateway.chat([user("a")], metadata={"session_id": "label"})

    assert (await gateway.chat([user("b")], metadata={"session_id": "label"})).messages == [*turn("a"), user("b")]


@pytest.mark.parametrize("value", ["", " ", "undefined", "null", "None", "{{LIBRECHAT_BODY_CONVERSATIONID}}"])
def test_a_value_that_was_never_filled_in_names_nobody(value):
    names = ("x-session-id", "x-user-id", "x-agent-id", "x-openwebui-chat-id")
    assert identity_of("t", dict.fromkeys(names, value))[0] == Identity("t")


@pytest.mark.parametrize("value", ["new", "local", "local:socket-1"])
def test_an_unsaved_chat_has_no_id_though_a_session_of_yours_may_have_that_name(value):
    assert identity_of("t", {"x-openwebui-chat-id": value, "x-openwebui-user-id": "ann"})[0] == Identity("t", "ann")
    assert identity_of("t", {"x-session-id": value})[0].session == value


@pytest.mark.parametrize(
    "body",
    [
        {"user": "ann", "prompt_cache_key": "app"},
        {"session_id": 7, "metadata": "text"},
        {"session_id": "a" * 257},
        {"session_id": "a\x00\ud83d"},
    ],
)
def test_other_fields_and_unusable_values_are_no_id(body):
    assert session_among(CHAT.requests.ids(body)[1]) == ("", "")
