"""Settings of the `tool_results` layer."""

import re

from pydantic import Field, field_validator

from policies.schema.values import Layer, Settings, Share, Texts, Tokens

PLACEHOLDER = re.compile(r"\{([\w*@$-][\w*@$. -]*)\}")


class ToolRule(Settings):
    fields: Texts = ()
    """The JSON fields to keep, as dotted paths; `*` is any field. Applies on arrival, under the budget too."""
    template: str | None = None
    """One line that replaces a JSON result, with `{field}` for its values. Applies on arrival too."""
    shorten: bool = True
    """`false`: the result is sent whole for as long as its step is in the window."""

    @field_validator("fields")
    @classmethod
    def _paths(cls, fields: tuple[str, ...]) -> tuple[str, ...]:
        for path in fields:
            if not all(path.split(".")) or "[" in path:
                raise ValueError(f"{path!r} is not a dotted path, such as items.id. Arrays need no brackets")
        return fields

    @field_validator("template")
    @classmethod
    def _one_line(cls, template: str | None) -> str | None:
        if template is None:
            return None
        if len(template.strip().splitlines()) != 1:
            raise ValueError("a template is one line of text")
        if re.search("[{}]", PLACEHOLDER.sub("", template)):
            raise ValueError("braces must hold a dotted path, such as {customer.name}")
        return template.strip()


class ToolResultsSettings(Layer):
    share: Share = 0.15
    priority: int = 45
    keep: int = Field(default=3, ge=1)
    """How many of the newest steps keep their results whole at a cut, where there is room."""
    max_tokens: Tokens = 2000
    """The most that the paths, ids and symbols of dropped steps may take, whatever the share."""
    tools: dict[str, ToolRule] = Field(default_factory=dict)
    """Rules by tool name or glob."""
