"""A policy: a budget, its layers, and optional request settings."""

from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from policies.schema.search import KnowledgeSettings, RetrievalSettings
from policies.schema.summary import ProfileSettings, SummarySettings
from policies.schema.tool_results import ToolResultsSettings
from policies.schema.values import Layer, Seconds, Settings, Share, Switch, Tokens
from policies.text.jsontext import digest

History = Literal["auto", "client", "gateway"]


class WindowSettings(Layer):
    share: Share = 0.25
    priority: int = 40
    turns: int | None = Field(default=None, ge=1)
    """Keep exactly this many turns, counting the newest: 1 sends no history."""
    slack: int = Field(default=0, ge=0)
    """Let the window grow by this many turns before it is cut back, so that the provider's cache holds meanwhile."""
    tokens: Tokens | None = None
    """Cut when the window has grown past this many tokens, even under the budget."""
    low_water: Share = 0.5
    """How full the window is just after a cut by tokens. Lower means rarer cuts. Left out, it adapts."""


class TranscriptSettings(Layer):
    share: Share = 0.0
    """The part of the budget that it may take. Left out, it grows with the budget and with the length of replies."""
    priority: int = 35
    max_tokens: Tokens | None = None
    """The most that it may take, whatever its share."""
    replies: bool = True
    """Add the opening of each reply, where the user's messages leave room."""


class WorkingStateSettings(Layer):
    share: Share = 0.0
    """The part of the budget that it may take. Left out: up to 35%, and less where cuts would come too often."""
    priority: int = 55
    max_tokens: Tokens = 20_000
    """The most that it may take, whatever its share."""


class RecallToolSettings(Settings):
    rounds: int = Field(default=3, ge=1, le=10)
    """How many times the model may ask before it must answer."""
    share: Share = 0.3
    """The part of the budget that is kept free for its calls and their answers, once something has been cut."""
    max_tokens: Tokens = 6000
    """The most that those may take in one request, whatever the share."""


class Instructions(Settings):
    text: str = Field(min_length=1)
    """Sent with every request, and never cut."""
    repeat: bool = False
    """Say it again just before the newest message."""


class RequestSettings(Settings):
    model: str | None = None
    """The model to ask instead of the client's. The budget follows this model's window."""
    temperature: float | None = None
    """Replaces the client's."""
    max_tokens: Tokens | None = None
    """The output limit. Replaces the client's, under the name that the client or the model uses for it."""
    timeout: Seconds | None = None
    """How long the upstream may stay silent. Left out: the upstream's `timeout`."""
    extra: dict[str, Any] = Field(default_factory=dict)
    """Further request fields to set, such as `logprobs: true`. A null removes a field."""


class Fallback(Settings):
    policy: str
    """The policy to run the request with again, once."""
    on_error: bool = True
    """On an upstream error or timeout before the first byte."""
    on_empty: bool = True
    """On a reply, not streamed, that has neither text nor a tool call."""
    min_logprob: float | None = Field(default=None, le=0)
    """On a reply, not streamed, whose mean log probability is lower. The request must ask for `logprobs`."""


class Policy(Settings):
    extends: str | None = None
    """The policy to start from. Mappings are merged, except `fields`. Left out: `window`."""
    history_budget: Tokens = 32_000
    """The budget for history, when `budget` is left out. The prompt, tools and the user's documents come on top."""
    budget: Tokens = Field(default_factory=lambda written: written.get("history_budget", 1))
    """The most tokens to send, all told. A small model window lowers it. Left out: see `history_budget`."""
    history: History = "auto"
    """Who holds the conversation: the `client`, the `gateway`, or `auto` to tell from the requests."""
    idle_timeout: Seconds | None = None
    """A conversation that the gateway holds starts afresh after a pause this long."""
    placement: Literal["question", "system"] = "question"
    """Where retrieved material goes: beside the `question`, which keeps the cache, or after the `system` prompt."""
    instructions: Switch[Instructions] = None
    """Fixed instructions."""
    request: RequestSettings = Field(default_factory=RequestSettings)
    """Changes to the request."""
    fallback: Switch[Fallback] = None
    """A second attempt under another policy."""
    window: Switch[WindowSettings] = None
    """The newest messages, word for word. Without it, nothing is ever cut."""
    transcript: Switch[TranscriptSettings] = None
    """The user's messages that have left the window, word for word."""
    summary: Switch[SummarySettings] = None
    """Notes on what has left the window."""
    retrieval: Switch[RetrievalSettings] = None
    """Old messages that the new turn is about."""
    tool_results: Switch[ToolResultsSettings] = None
    """Stubs for old tool results and images, and rules by tool."""
    working_state: Switch[WorkingStateSettings] = None
    """From the steps that have left: the plan, loaded skills, instructions given on the way, and the newest views."""
    recall_tool: Switch[RecallToolSettings] = None
    """A tool with which the model asks for what was cut. The gateway answers it, and the client sees one reply."""
    knowledge: Switch[KnowledgeSettings] = None
    """Passages from your documents."""
    profile: Switch[ProfileSettings] = None
    """What follows a user, or a project, into new sessions."""

    @property
    def has_ceiling(self) -> bool:
        return "budget" in self.model_fields_set

    @cached_property
    def layers(self) -> dict[str, Layer]:
        """The layers that are on, highest priority first."""
        on = {name: value for name in type(self).model_fields if isinstance(value := getattr(self, name), Layer)}
        return dict(sorted(on.items(), key=lambda pair: -pair[1].priority))

    @cached_property
    def shares(self) -> dict[str, float]:
        """Shares that were written hold as they are. Default ones shrink, in proportion, to fit what those leave."""
        written = {name: layer.share for name, layer in self.layers.items() if "share" in layer.model_fields_set}
        defaults = {name: layer.share for name, layer in self.layers.items() if name not in written}
        scale = min(1.0, max(0.0, 1 - sum(written.values())) / (sum(defaults.values()) or 1))
        return written | {name: share * scale for name, share in defaults.items()}

    @cached_property
    def shape(self) -> str:
        """Names the settings that shape a cut. A checkpoint made under others is not used."""
        return digest(
            self.model_dump_json(include={"budget", "recall_tool", *self.layers}),
            str(self.shares),
            str(self.has_ceiling),
        )


def merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A policy's settings with further ones laid over them, as `extends` does."""
    result = dict(base)
    for key, value in own.items():
        inherited = base.get(key)
        # `fields` is an ordered whole: merged, its order could not be changed nor a field removed.
        if isinstance(inherited, dict) and isinstance(value, dict) and key != "fields":
            result[key] = merged(inherited, value)
        elif not (isinstance(inherited, dict) and value is True and key in Policy.model_fields):
            result[key] = value
    return result
