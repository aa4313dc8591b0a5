"""The tool with which a model asks for what was cut: when it is offered, and what it is told."""

from policies.dialects.base import RequestOptions
from policies.dialects.dialect import Dialect
from policies.dialects.fields import tool_names
from policies.schema.policy import Policy
from policies.text.jsontext import Json
from policies.text.reasons import Explanation, because
from policies.thread.messages import Thread

NAME = "context_recall"
LEAST_ROOM = 250
"""With fewer tokens than this, a call and its answer do not fit."""

_DESCRIPTION = (
    "Reads earlier messages and tool results that are no longer shown. Your reply to the user's message N is message "
    "N+1. Call it, with no comment, before you quote, change, build on or sum up something that you cannot see, "
    "and never guess at it. If what is shown is enough, just answer."
)
_ON_DOCUMENTS = " It also searches and reads the reference documents."
_PARAMETERS = {
    "messages": {"type": "array", "items": {"type": "integer"}, "description": "Their numbers. Many come as outlines."},
    "query": {"type": "string", "description": "Words to search for, if you know no number."},
    "start": {"type": "integer", "description": "For a next page."},
}
_DOCUMENT = {"type": "string", "description": "Instead of a query: a document's name, or `name > heading`, to read."}
_WITH_CHATS = (
    "You are shown only a little of this user's other conversations, and the start of this one may have been cut. "
    "Use this to search them all, or to read messages whole, before you count or sum up what was said, or say that you "
    "do not know. Make several calls at once if need be, with no other tool and no comment."
)
_CHAT = {
    "type": "string",
    "description": "Instead of a query: another chat's id, to read it, or its turns in `messages`.",
}


def definition(dialect: Dialect, policy: Policy) -> Json:
    properties = _PARAMETERS | ({"document": _DOCUMENT} if policy.knowledge else {})
    properties |= {"chat": _CHAT} if policy.past_chats else {}
    description = (_WITH_CHATS if policy.past_chats else _DESCRIPTION) + _ON_DOCUMENTS * bool(policy.knowledge)
    return dialect.requests.tool(NAME, description, {"type": "object", "properties": properties})


def obstacle(options: RequestOptions, thread: Thread, *, is_conversation: bool) -> Explanation:
    """Why the tool cannot be offered in this request; empty if it can."""
    if not (is_conversation and thread):
        return because("recall.side_request")
    if options.choices > 1:
        return because("recall.choices")
    if options.constraint:
        return because("recall.constrained", options.constraint)
    if NAME in tool_names(options.tools):
        return because("recall.name_taken", NAME)
    return because("recall.prefill") if thread[-1].role == "assistant" else ""
