"""Whose session it is. Every stored and cached thing is keyed by this."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from policies.text.jsontext import digest, dumps

_BY_PROMPT = "#prompt-"


class Identity(Struct, frozen=True, dict=True):
    tenant: str
    user: str = ""
    session: str = ""
    """Empty for a request without a session id."""
    agent: str = ""
    opening: str = ""
    """Without a session id, the name that the gateway has given the chat. With one, its API, unless that is chat."""
    body_user: str = ""
    """The body's name for its user, if no header gave one. It may span many people.

    It says whose chat to delete, and gives no pins or profile. In a chat without an id, `user` repeats it.
    """

    @classmethod
    def of_row(cls, session: Mapping[Any, Any]) -> "Identity":
        return cls(*(session[name] for name in ("tenant", "user_id", "session_id", "agent_id", "opening")))

    @cached_property
    def key(self) -> str:
        return digest(self.tenant, self.user, self.session, self.agent, self.opening)

    @property
    def header_user(self) -> str:
        return "" if self.body_user else self.user

    def may_continue(self, other: "Identity") -> bool:
        """Whether this caller may use the other's replies. Clients often leave the body's `user` out of a request."""
        ours, theirs = self.user or self.body_user, other.user or other.body_user
        is_unknown = not (self.header_user or other.header_user or (ours and theirs))
        return self.tenant == other.tenant and (ours == theirs or is_unknown)

    @property
    def deletion_keys(self) -> list[str]:
        """The keys under which a deletion of this thread, its session, its user or its tenant is noted."""
        keys = [self.key, deletion_key(self.tenant, None, None), deletion_key(self.tenant, self.user, None)]
        return [*keys, deletion_key(self.tenant, self.user, self.session)] if self.session else keys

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
        sessions = [*([""] if self.header_user else ()), *([self.session] if self.session else ())]
        return [digest("pins", self.tenant, self.user, session) for session in sessions]


def deletion_key(tenant: str | None, user: str | None, session: str | None) -> str:
    return digest("deleted", dumps([tenant, user, session]))


def pin_id(scope: str, text: str) -> str:
    """The same text has the same id, so an application may pin it before every request."""
    return digest(scope, text)[:16]
