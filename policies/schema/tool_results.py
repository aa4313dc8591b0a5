"""Settings of the `tool_results` layer."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Literal

from pydantic import Field, field_validator

from policies.schema.values import Auto, LayerSettings, Settings, Share, Texts, Tokens

PLACEHOLDER = re.compile(r"\{([\w*@$-][\w*@$. -]*)\}")


class ToolRule(Settings):
    fields: Texts = ()
    """The JSON fields to keep, as dotted paths; `*` is any field. Applies on arrival, under the budget too."""
    template: str | None = None
    """One line that replaces a JSON result, with `{field}` for its values. Applies on arrival too."""
    shorten: bool = True
    """`false`: the result is sent whole for as long as its step is in the window."""
    keep: Literal["latest", "always"] | None = None
    """What stays in the working state after a cut: the tool's `latest` call and result, or `always` every one."""
    by: Texts = ()
    """The arguments that tell results apart, for a `latest` of each. The first that is given names the subject."""
    writes: bool = False
    """The call holds a file's new text, which is kept in place of a shorter result."""
    refers_back: bool = False
    """A brief result of a repeated call, such as "unchanged", stands for the earlier one, which is brought back."""

    @property
    def sets_form(self) -> bool:
        return bool(self.fields or self.template or not self.shorten or not self.keep)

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


class ToolResultsSettings(LayerSettings):
    share: Auto[Share] = 0.15
    priority: int = 45
    keep: int = Field(default=3, ge=1)
    """How many of the newest steps keep their results whole at a cut, where there is room."""
    max_tokens: Tokens = 2000
    """The most that the paths, ids and symbols of dropped steps may take, whatever the share."""
    tools: dict[str, ToolRule] = Field(default_factory=dict)
    """Rules by tool name or glob."""

    @cached_property
    def forming(self) -> Callable[[str], ToolRule | None]:
        """Gives the rule for the form of a tool's results. One that only says what to keep hides no other."""
        return _finder({name: rule for name, rule in self.tools.items() if rule.sets_form})

    @cached_property
    def keeping(self) -> Callable[[str], ToolRule | None]:
        return _finder({name: rule for name, rule in self.tools.items() if "keep" in rule.model_fields_set})

    @cached_property
    def keeps(self) -> bool:
        """Whether any tool has a rule that keeps its steps."""
        return any(rule.keep for rule in self.tools.values())

    @cached_property
    def sets_forms(self) -> bool:
        return any(rule.sets_form for rule in self.tools.values())

    @cached_property
    def rewrites(self) -> bool:
        return any(rule.fields or rule.template for rule in self.tools.values())


def _finder(rules: dict[str, ToolRule]) -> Callable[[str], ToolRule | None]:
    """The rule under the tool's own name, else the first glob that matches."""

    @lru_cache(maxsize=512)
    def find(tool: str) -> ToolRule | None:
        return rules.get(tool) or next((rule for glob, rule in rules.items() if fnmatchcase(tool, glob)), None)

    return find
