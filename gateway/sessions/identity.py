"""Whose session a request belongs to. Every stored and cached thing is keyed by what is worked out here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gateway.refusals import bad_request
from policies.jsontext import digest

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
    "x-task-id",
    "helicone-session-id",
    "x-litellm-session-id",
)
"""What clients that resend their whole history call a conversation, in the order in which they are believed."""


@dataclass(frozen=True, slots=True)
class Identity:
    tenant: str
    user: str = ""
    session: str = ""
    """Empty for a request without a session id."""
    agent: str = ""
    opening: str = ""
    """Without a session id, a hash of the first message. It keeps such conversations apart in the store."""

    @property
    def key(self) -> str:
        return digest(self.tenant, self.user, self.session, self.agent, self.opening)

    @property
    def pin_scopes(self) -> list[str]:
        """The user's, then the session's. The agent is no part of them: pins are what agents share."""
        sessions = [*([""] if self.user else ()), *([self.session] if self.session else ())]
        return [digest("pins", self.tenant, self.user, session) for session in sessions]


def identity_of(tenant: str, headers: Mapping[str, str], more_headers: Sequence[str] = ()) -> tuple[Identity, str]:
    """The identity, and the header, if any, that marks the client as one that keeps its own history."""
    known = (*map(str.lower, more_headers), *CLIENT_SESSION_HEADERS)
    marker = next((name for name in known if name != "x-session-id" and header_id(headers, name)), "")
    session = header_id(headers, "x-session-id") or header_id(headers, marker)
    user = header_id(headers, "x-user-id") or header_id(headers, "x-openwebui-user-id")
    agent = header_id(headers, "x-agent-id") or header_id(headers, "x-claude-code-agent-id")
    return Identity(tenant, user, session, agent), marker


def header_id(headers: Mapping[str, str], name: str) -> str:
    """The header's value as text; empty if it is absent or blank."""
    try:
        value = headers.get(name, "").encode("latin-1").decode().strip()
    except UnicodeDecodeError:
        raise bad_request(f"The {name} header is not UTF-8.") from None
    if len(value) > LONGEST_ID:
        raise bad_request(f"The {name} header is longer than {LONGEST_ID} characters.")
    if not value.isprintable():
        raise bad_request(f"The {name} header holds a character that is not printable.")
    return value
