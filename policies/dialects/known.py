"""The dialects that the gateway speaks, by the names under which sessions and snapshots record them."""

from policies.dialects.anthropic import messages as anthropic_messages
from policies.dialects.anthropic import replies as anthropic_replies
from policies.dialects.anthropic import requests as anthropic_requests
from policies.dialects.anthropic import threads
from policies.dialects.anthropic.splicing import MessageSplicer
from policies.dialects.chat import messages, replies, requests
from policies.dialects.chat.splicing import ChatSplicer
from policies.dialects.dialect import Dialect
from policies.dialects.fields import objects
from policies.dialects.responses import chains, items
from policies.dialects.responses import replies as responses_replies
from policies.dialects.responses import requests as responses_requests
from policies.dialects.responses.splicing import ResponseSplicer
from policies.dialects.splicing import Splicer
from policies.text.jsontext import Json

CHAT = Dialect("chat", messages, requests, replies)
RESPONSES = Dialect("responses", items, responses_requests, responses_replies, chains)
MESSAGES = Dialect("messages", anthropic_messages, anthropic_requests, anthropic_replies, threads)

DIALECTS = {dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES)}
SPLICERS: dict[Dialect, type[Splicer]] = {CHAT: ChatSplicer, RESPONSES: ResponseSplicer, MESSAGES: MessageSplicer}


def dialect_written_in(body: Json) -> Dialect:
    """For a body that came with no path. Chat completions and Messages can be alike, and then either will do."""
    if "messages" not in body and body.keys() & {"input", "previous_response_id"}:
        return RESPONSES
    blocks = (block for message in objects(body.get("messages")) for block in objects(message.get("content")))
    is_anthropics = "system" in body or any(block.get("type") in ("tool_use", "tool_result") for block in blocks)
    return MESSAGES if is_anthropics else CHAT
