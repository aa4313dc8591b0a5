"""What must be known of a recorded request before it is sent again, for an answer that no user will get."""

from policies.dialects.dialect import Dialect
from policies.dialects.fields import objects, within
from policies.dialects.known import CHAT
from policies.text.jsontext import Json, with_fields

_REMOTE_FIELDS = ("mcp_servers", "container", "prompt")
"""A prompt that the provider has stored may declare any tool."""


def has_remote_tools(dialect: Dialect, body: Json) -> bool:
    """Whether the provider itself might call the client's MCP servers, or run code in a container of the client's."""
    holders = [body, *objects(body.get(dialect.requests.MESSAGES))]
    tools = [tool for holder in holders for tool in objects(holder.get("tools"))]
    return any(body.get(name) for name in _REMOTE_FIELDS) or any(map(_is_remote, tools))


def for_one_answer(dialect: Dialect, body: Json) -> Json:
    """Without further choices, and without joining the completions that the client has the provider collect."""
    if dialect is not CHAT:
        return body
    return with_fields(body, {"n": None} | ({"store": None, "metadata": None} if body.get("store") else {}))


def _is_remote(tool: Json) -> bool:
    in_container = isinstance(tool.get("container"), str) or within(tool, "environment", "container_id")
    return str(tool.get("type")).startswith("mcp") or bool(in_container)
