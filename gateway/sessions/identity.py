"""Whose session it is. Every stored and cached thing is keyed by this."""

from functools import cached_property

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

    @cached_property
    def key(self) -> str:
        return digest(self.tenant, self.user, self.session, self.agent, self.opening)

    @property
    def pin_scopes(self) -> list[str]:
        """The user's, then the session's. The agent is no part of them: pins are what agents share."""
        sessions = [*([""] if self.user else ()), *([self.session] if self.session else ())]
        return [digest("pins", self.tenant, self.user, session) for session in sessions]
