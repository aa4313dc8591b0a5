"""Routes: which policy a request gets."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from policies.schema.values import Amount, Pattern, Settings, Texts


def _percent(written: Any) -> Any:
    if isinstance(written, bool):
        raise ValueError("must be a number from 0 to 100")
    return written.removesuffix("%") if isinstance(written, str) else written


Percent = Annotated[float, Field(ge=0, le=100), BeforeValidator(_percent, json_schema_input_type=float | str)]


class Range(Settings):
    min: Amount = 0
    """At least this."""
    max: Amount | None = None
    """At most this."""

    def holds(self, value: int) -> bool:
        return self.min <= value and (self.max is None or value <= self.max)


class Condition(Settings):
    """Every key that is given must hold."""

    all: tuple["Condition", ...] | None = None
    """Each of these conditions holds."""
    any: tuple["Condition", ...] | None = None
    """At least one of these conditions holds."""
    not_: "Condition | None" = Field(default=None, alias="not")
    """This condition does not hold."""
    model: Texts | None = None
    """The model that the client asked for, by name or glob."""
    tenant: Texts | None = None
    """The name of the caller's gateway key, or a glob."""
    header: dict[str, Texts] | None = None
    """Header names, each with a value, a glob or a list of them. Case does not matter."""
    percent: Percent | None = None
    """Holds for this many sessions in a hundred. Raising it only adds sessions."""
    turns: Range | None = None
    """Turns so far, counting this one."""
    history_tokens: Range | None = None
    """Tokens in the thread before the question."""
    question_length: Range | None = None
    """Characters in the question, which is the newest user message."""
    question_tokens: Range | None = None
    """Tokens in the question. Fairer than characters when users write both English and Chinese."""
    keywords: Texts | None = None
    """The question holds one of these words or phrases, in any case."""
    question_matches: Pattern | None = None
    """A regular expression, searched in the question in any case."""
    tools: bool | None = None
    """Whether the request declares tools."""
    repeated_question: bool | None = None
    """Whether the user is asking an earlier question again."""

    @model_validator(mode="after")
    def _has_plain_keywords(self) -> Self:
        if self.keywords and not min(len(keyword.strip()) for keyword in self.keywords):
            raise ValueError("a keyword is empty, so it would match every question")
        if listed := next((keyword for keyword in self.keywords or () if re.search("[,，、]", keyword)), None):
            raise ValueError(f'"{listed}" would be one keyword. Write a list with ASCII commas: [one, two]')
        return self


class Rule(Settings):
    name: str | None = None
    """What snapshots call it. Left out: its number."""
    when: Condition = Field(default_factory=Condition)
    """Left out: always."""
    use: str
    """The policy."""


class RoutingSettings(Settings):
    cooldown: int = Field(default=5, ge=0)
    """After a switch of policy, a session keeps the new one for this many turns."""
    allow_header: bool = True
    """Whether a client may choose a policy with `X-Context-Policy`. If not, the header is refused."""
