"""Settings of the layers that keep a structured record: `summary` and `profile`."""

from typing import Any, Literal

from pydantic import Field

from policies.schema.values import Auto, LayerSettings, Pattern, Seconds, Share, Tokens

FIELDS = {
    "identity": "who the user is",
    "preferences": "constraints and preferences that the user stated",
    "tasks": "tasks that are still open",
    "goal": "what the user is trying to achieve",
    "decisions": "decisions that were made",
    "facts": "confirmed facts, with their ids, amounts and dates",
}


class Record(LayerSettings):
    method: Literal["model", "rules"] = "model"
    """`model` has a model write it in the background. `rules` calls none, and keeps only what `patterns` match."""
    model: str | None = None
    """The model that writes it. Left out: the request's own."""
    extra: dict[str, Any] = Field(default_factory=dict)
    """Further fields for that model's requests, such as `enable_thinking: false`. A null removes a field."""
    timeout: Seconds = 120
    """How long one call to that model may take."""
    prompt: str | None = None
    """What the model is told about its task. The fields and the form of the reply are added to it."""
    fields: dict[str, str] = Field(default=FIELDS, min_length=1)
    """Each field's name and what belongs in it. When space is short, the first are the last to go."""
    patterns: dict[str, Pattern] = Field(default_factory=dict)
    """Named regular expressions. What they match is kept word for word."""
    max_tokens: Tokens = 3000
    """The most that the record may take, whatever its share."""


class SummarySettings(Record):
    share: Auto[Share] = 0.15
    priority: int = 50
    method: Auto[Literal["model", "rules"]] = "model"
    """`model` has a model write notes. `rules` calls none. `auto` calls one only for chats that cannot recall."""

    @property
    def is_optional(self) -> bool:
        """Whether the policy leaves it to the gateway to say if a model writes the notes."""
        return self.is_auto("method") and not (self.model or self.prompt) and self.fields == FIELDS


class ProfileSettings(Record):
    share: Auto[Share] = 0.1
    priority: int = 60
    method: Literal["model", "rules"] = "model"
    """`model` writes it in the background. `rules` quotes messages that open like "My name is" or "From now on"."""
    every: int = Field(default=8, ge=1)
    """The model reads a session after its first turn, and then after this many more."""
    pause: Seconds = 300
    """It reads the remaining turns once the session has been quiet for this long, or its user opens another."""
    scope: str = "x-user-id"
    """The request header whose value the profile follows, within a tenant."""
    fields: dict[str, str] = Field(default={name: FIELDS[name] for name in ("identity", "preferences")}, min_length=1)
    """Each field's name and what belongs in it. When space is short, the first are the last to go."""
    max_tokens: Tokens = 500
    """The most that the profile may take, whatever its share."""

    def shape(self) -> str:
        """The profile is chosen for each request, so only the room that it claims shapes a cut."""
        return f"{self.share} {self.max_tokens}"
