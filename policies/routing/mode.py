"""What routing remembers of a session from one request to the next."""

from msgspec import Struct


class Mode(Struct, frozen=True):
    """The policy that a session is in."""

    policy: str
    model: str
    tools: bool
    turn_id: str
    """The id of the user message that began the latest turn."""
    switched_at: int | None = None
    """The turn of the latest switch."""
    left: str = ""
    """The policy before that switch."""
    rule: str = ""
    """A hash of the route that last chose the policy. Once the config lacks it, nothing holds the session."""
