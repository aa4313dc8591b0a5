"""Reads whose session a request belongs to, in each of the ways that clients name one."""

from collections.abc import Iterable, Mapping, Sequence

from gateway.core.api_errors import bad_request
from gateway.core.identity import Identity
from policies.text.jsontext import dumps

LONGEST_ID = 256
CLIENT_SESSION_HEADERS = (
    "x-claude-code-session-id",
    "thread-id",
    "thread_id",
    "session-id",
    "session_id",
    "x-session-affinity",
    "x-opencode-session",
    "x-openwebui-chat-id",
    "x-librechat-conversation-id",
    "x-conversation-id",
    "chatui-conversation-id",
    "x-task-id",
    "helicone-session-id",
    "x-litellm-session-id",
)
"""What clients that resend their whole history call a conversation, in the order in which they are believed."""
_USER_HEADERS, _AGENT_HEADERS = ("x-user-id", "x-openwebui-user-id"), ("x-agent-id", "x-claude-code-agent-id")
_PARENT_HEADERS = ("x-codex-parent-thread-id", "x-parent-session-id", "session-id", "session_id")
"""Codex names each agent in `thread-id`, and the first of them in `session-id`."""
ID_HEADERS = ("x-session-id", *CLIENT_SESSION_HEADERS, *_USER_HEADERS, *_AGENT_HEADERS)
_NO_VALUE = ("undefined", "null", "none")
_NOT_YET_A_CHAT = ("new", "local", "00000000-0000-0000-0000-000000000000")
"""What chat UIs send for every chat that they have not saved."""


def identity_of(tenant: str, headers: Mapping[str, str], more_headers: Sequence[str] = ()) -> tuple[Identity, str]:
    """The identity, and the header, if any, that marks the client as one that keeps its own history."""
    known = [name for name in (*map(str.lower, more_headers), *CLIENT_SESSION_HEADERS) if name in headers]
    marker = next((name for name in known if name != "x-session-id" and header_id(headers, name)), "")
    session = _first_id(headers, "x-session-id")
    if marker and not session:
        session = next((id for name in known if _names_a_chat(id := header_id(headers, name))), "")
    return Identity(tenant, _first_id(headers, *_USER_HEADERS), session, _first_id(headers, *_AGENT_HEADERS)), marker


def parent_ids(headers: Mapping[str, str]) -> list[str]:
    """The sessions that a sub-agent's request says it was started from. It may hold a copy of their history."""
    return [id for name in _PARENT_HEADERS if name in headers and _names_a_chat(id := as_id(headers[name]))]


def session_among(fields: Mapping[str, object]) -> tuple[str, str]:
    """The first of a body's fields that holds a session id: its value and its name. Both are empty if none does."""
    return next(((id, name) for name, value in fields.items() if _names_a_chat(id := as_id(value))), ("", ""))


def as_id(value: object) -> str:
    """Empty if a body's value cannot be an id."""
    id = value.strip() if isinstance(value, str) else ""
    return id if len(id) <= LONGEST_ID and id.isprintable() and _is_filled_in(id) else ""


def header_id(headers: Mapping[str, str], name: str) -> str:
    """The header's value as text; empty if it is absent or blank."""
    if name not in headers:
        return ""
    try:
        value = headers[name].encode("latin-1").decode().strip()
    except UnicodeDecodeError:
        raise bad_request(f"The {name} header is not UTF-8.") from None
    if len(value) > LONGEST_ID:
        raise bad_request(f"The {name} header is longer than {LONGEST_ID} characters.")
    if not value.isprintable():
        raise bad_request(f"The {name} header holds a character that is not printable.")
    return value


def _first_id(headers: Mapping[str, str], *names: str) -> str:
    return next((id for name in names if _is_filled_in(id := header_id(headers, name))), "")


def _is_filled_in(id: str) -> bool:
    """A template that was not filled in, or a variable that was not set, reads the same for everybody."""
    return bool(id) and id.lower() not in _NO_VALUE and not (id.startswith("{{") and id.endswith("}}"))


def _names_a_chat(id: str) -> bool:
    return _is_filled_in(id) and id not in _NOT_YET_A_CHAT and not id.startswith("local:")


def is_sub_agent(headers: Mapping[str, str], who: Identity) -> bool:
    """Whether another agent, and not a person, writes its messages."""
    has_parent = any(id != who.session for id in parent_ids(headers))
    return has_parent or who.agent != who.named_agent or bool(as_id(headers.get(_AGENT_HEADERS[1])))


def is_temporary(ids: Iterable[object]) -> bool:
    """Open WebUI gives such an id to a chat that its user wants no record of."""
    return any(as_id(id).partition(":")[0] == "local" for id in ids)


def scope_of(header: str, who: Identity, headers: Mapping[str, str]) -> str | None:
    """Whose profile or chats a request gets, by the header that a policy names. None if it does not say."""
    header = header.lower()
    value = who.header_user if header == "x-user-id" else header_id(headers, header)
    return dumps([header, value, who.named_agent]).decode() if value else None
