"""Whose session it is. Every stored and cached thing is keyed by this."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct

from policies.jsontext import digest


class Identity(Struct, frozen=True, dict=True):
    tenant: str
    user: str = ""
    session: str = ""
    """Empty for a request without a session id."""
    agent: str = ""
    opening: str = ""
    """Without a session id, a hash of the first message. It keeps such conversations apart in the store."""

    @classmethod
    def of_row(cls, session: Mapping[Any, Any]) -> "Identity":
        return cls(*(session[name] for name in ("tenant", "user_id", "session_id", "agent_id", "opening")))

    @cached_property
    def key(self) -> str:
        return digest(self.tenant, self.user, self.session, self.agent, self.opening)

    @property
    def pin_scopes(self) -> list[str]:
        """The user's, then the session's. The agent is no part of them: pins are what agents share."""
        sessions = [*([""] if self.user else ()), *([self.session] if self.session else ())]
        return [digest("pins", self.tenant, self.user, session) for session in sessions]


def pin_id(scope: str, text: str) -> str:
    """The same text has the same id, so an application may pin it before every request."""
    return digest(scope, text)[:16]
