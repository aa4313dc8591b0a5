"""A policy: a budget, its layers, and optional request settings."""

from functools import cached_property
from typing import Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator

from policies.schema.search import KnowledgeSettings, PastChatsSettings, RetrievalSettings
from policies.schema.summary import ProfileSettings, SummarySettings
from policies.schema.tool_results import ToolResultsSettings
from policies.schema.values import Auto, LayerSettings, OwnLayer, Seconds, Settings, Share, Switch, Tokens
from policies.text.jsontext import digest

History = Literal["auto", "client", "gateway"]


class WindowSettings(LayerSettings):
    share: Auto[Share] = 0.25
    priority: int = 40
    turns: int | None = Field(default=None, ge=1)
    """Keep exactly this many turns, counting the newest: 1 sends no history."""
    slack: int = Field(default=0, ge=0)
    """Let the window grow by this many turns before it is cut back, so that the provider's cache holds meanwhile."""
    tokens: Tokens | None = None
    """Cut when the window has grown past this many tokens, even under the budget."""
    low_water: Auto[Share] = 0.5
    """How full the window is just after a cut. Lower means rarer cuts. With `auto`, the gateway cuts when that pays."""

    def shape(self) -> str:
        return super().shape() + str(self.is_auto("low_water"))


class TranscriptSettings(LayerSettings):
    share: Auto[Share] = 0.0
    """The part of the budget that it may take. With `auto`, it grows with the budget and with the length of replies."""
    priority: int = 35
    max_tokens: Tokens | None = None
    """The most that it may take, whatever its share."""
    replies: Auto[bool] = True
    """Add the opening of each reply, where the user's messages leave room. With `auto`, unless the model can recall."""

    def shape(self) -> str:
        return super().shape() + str(self.is_auto("replies"))


class WorkingStateSettings(LayerSettings):
    share: Auto[Share] = 0.0
    """The part of the budget that it may take. With `auto`, it takes less where cuts would come too often."""
    priority: int = 55
    max_tokens: Tokens = 20_000
    """The most that it may take, whatever its share."""


class ActionsSettings(LayerSettings):
    priority: int = 57
    max_tokens: Tokens = 3000
    """The most that it may take, whatever its share."""


class RecallToolSettings(Settings):
    models: Literal["any", "capable"] = "any"
    """Which models are offered the tool. `capable` means those known to use tools well, in requests without tools."""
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
    budget: Auto[Tokens] = Field(default_factory=lambda written: written.get("history_budget", 1))
    """The most tokens to send, all told. A small model window lowers it. With `auto`, see `history_budget`."""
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
    """The steps that stay through a cut: the plan, loaded skills, what the user said on the way, the newest views."""
    actions: Switch[ActionsSettings] = None
    """A line for each tool call that has left the window."""
    recall_tool: Switch[RecallToolSettings] = None
    """A tool with which the model asks for what was cut. The gateway answers it, and the client sees one reply."""
    knowledge: Switch[KnowledgeSettings] = None
    """Passages from your documents."""
    past_chats: Switch[PastChatsSettings] = None
    """What was said in the user's other chats."""
    profile: Switch[ProfileSettings] = None
    """What follows a user, or a project, into new sessions."""
    layers: dict[str, Switch[OwnLayer]] = Field(default_factory=dict)
    """Layers of your own, each under a name that you choose."""
    wording: dict[str, str] = Field(default_factory=dict)
    """What the model is told about each block, by the block's tag, and the other sentences that the gateway writes."""
    timezone: str = "UTC"
    """The time zone of the dates in blocks, such as `Asia/Shanghai`."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("is not a time zone. Write one such as Europe/Berlin") from None

    @property
    def has_ceiling(self) -> bool:
        return not self.is_auto("budget")

    @cached_property
    def layer_settings(self) -> dict[str, LayerSettings]:
        """Those of the window and of each layer that is on, highest priority first."""
        values = {**{name: getattr(self, name) for name in type(self).model_fields}, **self.layers}
        on = {name: value for name, value in values.items() if isinstance(value, LayerSettings)}
        return dict(sorted(on.items(), key=lambda pair: -pair[1].priority))

    @cached_property
    def shares(self) -> dict[str, float]:
        """Shares that were written hold as they are. Those that are `auto` shrink, in proportion, to fit the rest."""
        written = {name: layer.share for name, layer in self.layer_settings.items() if not layer.is_auto("share")}
        auto = {name: layer.share for name, layer in self.layer_settings.items() if name not in written}
        scale = min(1.0, max(0.0, 1 - sum(written.values())) / (sum(auto.values()) or 1))
        return written | {name: share * scale for name, share in auto.items()}

    @cached_property
    def shape(self) -> str:
        """Names the settings that shape a cut. A checkpoint that was made under others is not used."""
        layers = (f"{name} {layer.shape()}" for name, layer in self.layer_settings.items())
        own = self.model_dump_json(include={"budget", "wording", "timezone"})
        return digest(own, *layers, str((self.has_ceiling, self.recall_tool is None)))


def merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A policy's settings with further ones laid over them, as `extends` does."""
    result = dict(base)
    for key, value in own.items():
        inherited = base.get(key)
        if key == "recall_tool" and value in (True, "true", "on", "yes"):
            value = {}
        if key == "recall_tool" and isinstance(value, dict):
            # A policy that asks for the tool wants it for its own models, whatever the preset allows.
            value = {"models": "any"} | value
        # `fields` is an ordered whole: merged, its order could not be changed nor a field removed.
        if isinstance(inherited, dict) and isinstance(value, dict) and key != "fields":
            result[key] = merged(inherited, value)
        elif not (isinstance(inherited, dict) and value is True and key in Policy.model_fields):
            result[key] = value
    return result
