"""Writes a conversation from a file as a client of another API would send it."""

from itertools import groupby

from policies.dialects.content import RemoveMedia, Text, ToolCall, ToolResult
from policies.dialects.dialect import Content, Dialect
from policies.dialects.fields import SYSTEM_ROLES, mapping, objects
from policies.dialects.known import CHAT
from policies.text.jsontext import Json

_OUTPUT_LIMIT = 1024
"""The Messages API needs one. This is the room that the gateway leaves for a reply without it."""


def messages_in(dialect: Dialect, messages: list[Json]) -> list[Json]:
    """Media become markers, and reasoning is left out."""
    if dialect is CHAT:
        return messages
    contents = [CHAT.read(raw).edited(RemoveMedia()) for raw in messages]
    lead = next((n for n, content in enumerate(contents) if content.role not in SYSTEM_ROLES), len(contents))
    written = [dialect.messages.new("system", "\n\n".join(c.text for c in contents[:lead]))] if lead else []
    for are_results, run in groupby(contents[lead:], lambda content: bool(content.results)):
        for step in [list(run)] if are_results else ([content] for content in run):
            written += dialect.messages.composed(step[0].role, [part for content in step for part in _parts(content)])
    return written


def body_in(dialect: Dialect, fields: Json, messages: list[Json]) -> Json:
    if dialect is CHAT:
        return fields | {"messages": messages}
    functions = [mapping(tool.get("function")) for tool in objects(fields.get("tools"))]
    tools = [
        dialect.requests.tool(f.get("name", ""), f.get("description", ""), f.get("parameters", {})) for f in functions
    ]
    body = dialect.requests.with_messages(fields | ({"tools": tools} if tools else {}), messages_in(dialect, messages))
    return dialect.requests.with_options(body, output_limit=_OUTPUT_LIMIT)


def _parts(content: Content) -> list[Text | ToolCall | ToolResult]:
    said = [Text(content.text)] if not content.results and (content.text or not content.calls) else []
    return [*said, *content.calls, *content.results]
