"""Whose session it is. Every stored and cached thing is keyed by this."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from policies.text.jsontext import digest

_BY_PROMPT = "#prompt-"


class Identity(Struct, frozen=True, dict=True):
    tenant: str
    user: str = ""
    session: str = ""
    """Empty for a request without a session id."""
    agent: str = ""
    opening: str = ""
    """Without a session id, the name that the gateway has given the chat. With one, its API, unless that is chat."""
    user_in_body: bool = False
    """`user` is the body's, which may span many people. It says whose chat to delete, and gives no pins or profile."""

    @classmethod
    def of_row(cls, session: Mapping[Any, Any]) -> "Identity":
        return cls(*(session[name] for name in ("tenant", "user_id", "session_id", "agent_id", "opening")))

    @cached_property
    def key(self) -> str:
        return digest(self.tenant, self.user, self.session, self.agent, self.opening)

    @property
    def named_agent(self) -> str:
        """`agent` as the client gave it."""
        return self.agent.partition(_BY_PROMPT)[0].rstrip()

    def under_prompt(self, name: str) -> "Identity":
        """Of another agent in the same session, which is told apart only by its system prompt."""
        return replace(self, agent=f"{self.agent} {_BY_PROMPT}{name}".lstrip())

    @property
    def pin_scopes(self) -> list[str]:
        """The user's, then the session's. The agent is no part of them: pins are what agents share."""
        sessions = [*([""] if self.user and not self.user_in_body else ()), *([self.session] if self.session else ())]
        return [digest("pins", self.tenant, self.user, session) for session in sessions]


def pin_id(scope: str, text: str) -> str:
    """The same text has the same id, so an application may pin it before every request."""
    return digest(scope, text)[:16]
